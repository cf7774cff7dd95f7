package config

import (
	"strconv"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Duration is a length of time, written like "90s", "1h30m" or "30d".
type Duration struct{ time.Duration }

const durationHint = `a time with its unit, in quotes, such as "90s" or "10m"`

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	written := strings.ToLower(strings.ReplaceAll(string(text), " ", ""))
	if count, inDays := strings.CutSuffix(written, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 32); err == nil {
			written = strconv.FormatUint(24*days, 10) + "h"
		}
	}
	if d.Duration, err = time.ParseDuration(written); err != nil {
		return unstable.NewParserError(text, "must be %s", durationHint)
	}
	return nil
}

// Secret holds a credential out of the reach of fmt, slog and encoders.
type Secret struct{ value *string }

// NewSecret wraps value.
func NewSecret(value string) Secret { return Secret{&value} }

// Reveal returns the credential, or "" if there is none.
func (s Secret) Reveal() string {
	if s.value == nil {
		return ""
	}
	return *s.value
}

func (Secret) String() string { return "[secret]" }
