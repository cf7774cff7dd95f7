package testkit

import "flag"

// SeedProperties makes the package's property tests draw the same cases in every
// run. Call it from TestMain; -rapid.seed on the command line still wins.
func SeedProperties() {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
}
