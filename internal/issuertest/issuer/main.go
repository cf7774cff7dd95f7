// Command issuer runs the test issuer for tests that are not written in Go. It
// prints its URL, and ends at SIGINT or SIGTERM.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/reins/reins/internal/issuertest"
)

func main() {
	var opts issuertest.Options
	flag.StringVar(&opts.Tenant, "tenant", "acme", "the tenant of every user")
	flag.DurationVar(&opts.Life, "ttl", time.Hour, "how long a token lasts")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	issuer := issuertest.Start(opts)
	defer issuer.Close()
	fmt.Println(issuer.URL)
	<-ctx.Done()
}
