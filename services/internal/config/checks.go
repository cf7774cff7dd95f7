package config

// Checks lists commands, by their leading words, that count as checks.
type Checks struct {
	Test  []string `toml:"test"`
	Lint  []string `toml:"lint"`
	Build []string `toml:"build"`
	// Replace makes these lists the only ones. Otherwise they add to the built-in ones.
	Replace bool `toml:"replace"`
}

func (c *Checks) resolve(s section, shared Checks) {
	s.words("test", c.Test)
	s.words("lint", c.Lint)
	s.words("build", c.Build)
	inherit(s, "test", &c.Test, shared.Test)
	inherit(s, "lint", &c.Lint, shared.Lint)
	inherit(s, "build", &c.Build, shared.Build)
	inherit(s, "replace", &c.Replace, shared.Replace)
}
