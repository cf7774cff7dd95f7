package config

import (
	"slices"
	"time"
)

// Retention says at what age a tenant's data is deleted. Zero keeps it for good.
type Retention struct {
	// Sessions and Workspaces count from the last use.
	Sessions   Duration `toml:"sessions"`
	Workspaces Duration `toml:"workspaces"`
	// Audit and Usage count from each record's time.
	Audit Duration `toml:"audit"`
	Usage Duration `toml:"usage"`
}

func (r *Retention) resolve(s section, shared Retention) {
	atLeast(s, "sessions", &r.Sessions.Duration, 0, shared.Sessions.Duration)
	atLeast(s, "workspaces", &r.Workspaces.Duration, 0, shared.Workspaces.Duration)
	atLeast(s, "audit", &r.Audit.Duration, 0, shared.Audit.Duration)
	atLeast(s, "usage", &r.Usage.Duration, 0, shared.Usage.Duration)
	for i, age := range r.ages() {
		// "6m" is easily written for six months.
		if key := [...]string{"sessions", "workspaces", "audit", "usage"}[i]; s.has(key) && age > 0 && age < time.Hour {
			s.in(key).warn("deletes after only %v; a month is written \"30d\"", age)
		}
	}
}

func (r Retention) ages() []time.Duration {
	return []time.Duration{r.Sessions.Duration, r.Workspaces.Duration, r.Audit.Duration, r.Usage.Duration}
}

// Shortest returns the least age that is set, or 0 if nothing expires.
func (r Retention) Shortest() time.Duration {
	set := slices.DeleteFunc(r.ages(), func(age time.Duration) bool { return age == 0 })
	if len(set) == 0 {
		return 0
	}
	return slices.Min(set)
}
