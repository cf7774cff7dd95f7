package model

import (
	"strconv"
	"strings"
)

// claude is a model's name, read for what it says of Claude however a gateway spells it.
type claude string

// named reports whether the model is Claude, under its own name or a usual alias.
func (c claude) named() bool {
	return mentions(string(c), "claude", "anthropic/", "sonnet", "haiku") || strings.HasPrefix(string(c), "opus")
}

// version is 46 for Claude 4.6, and 0 for other models.
func (c claude) version() (version int) {
	_, name, _ := strings.Cut(string(c), "claude-")
	weight := 10
	for word := range strings.FieldsFuncSeq(name, func(r rune) bool { return strings.ContainsRune("-.@:[", r) }) {
		if digit, err := strconv.Atoi(word); err == nil && len(word) == 1 {
			version, weight = version+digit*weight, weight/10
		}
	}
	return version
}

// adaptive reports whether the model decides for itself how long to think.
func (c claude) adaptive() bool { return c.version() >= 46 }

func (c claude) alwaysThinks() bool {
	return c.version() > 50 || mentions(string(c), "fable", "mythos")
}

// writesNotes reports whether what the model tells the human between calls comes
// as thinking, where other models write it as text.
func (c claude) writesNotes() bool {
	return c.version() > 50 && !mentions(string(c), "haiku") || c.version() == 50 && mentions(string(c), "fable")
}

// outputLimit is the most that an adaptive model can write, thinking included.
func (c claude) outputLimit() int {
	if c.version() == 46 {
		return 64_000 // what every platform allows both Opus and Sonnet
	}
	return 128_000
}
