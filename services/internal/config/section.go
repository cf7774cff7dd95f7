package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
)

// checker gathers what is wrong with one file, so that all of it is reported at once.
type checker struct {
	file     string
	lines    map[string]int
	getenv   func(string) string
	faults   []error
	warnings []string
	private  []string
	secrets  []string

	dataDir     string
	keySearch   *searchPath // nil while no backend has a key command
	keyPrograms []string
}

// section is a checker positioned at one key or table.
type section struct {
	*checker
	key []string
}

func (s section) in(key ...string) section {
	return section{s.checker, slices.Concat(s.key, key)}
}

// has reports whether the file spells out key, which tells zero from omitted.
func (s section) has(key string) bool { return s.lines[keyID(s.in(key).key)] > 0 }

func (s section) describe(format string, args ...any) string {
	text := strings.Join(s.key, ".") + ": " + fmt.Sprintf(format, args...)
	for key := s.key; len(key) > 0; key = key[:len(key)-1] {
		if line := s.lines[keyID(key)]; line > 0 {
			return fmt.Sprintf("%s:%d: %s", s.file, line, text)
		}
	}
	return text
}

func (s section) fail(format string, args ...any) {
	s.faults = append(s.faults, errors.New(s.describe(format, args...)))
}

func (s section) warn(format string, args ...any) {
	s.warnings = append(s.warnings, s.describe(format, args...))
}

type number interface{ ~int | ~int64 | ~float64 }

// atLeast gives an omitted key its default, and checks one that is there.
func atLeast[N number](s section, key string, value *N, least, fallback N) {
	if !s.has(key) {
		*value = fallback
	} else if cmp.Less(*value, least) { // unlike <, true of NaN
		s.in(key).fail("is %v, and must be at least %v", *value, least)
	}
}

// inherit gives an omitted key the value that the top level has.
func inherit[V any](s section, key string, value *V, shared V) {
	if !s.has(key) {
		*value = shared
	}
}

func (s section) duration(key string, value *Duration, fallback time.Duration) {
	atLeast(s, key, &value.Duration, time.Millisecond, fallback)
}

// oneOf accepts any letter case. The first choice is the default.
func oneOf[S ~string](s section, key string, value *S, choices ...S) {
	*value = cmp.Or(S(strings.ToLower(strings.TrimSpace(string(*value)))), choices[0])
	if !slices.Contains(choices, *value) {
		var names []string
		for _, choice := range choices {
			if choice != "" {
				names = append(names, string(choice))
			}
		}
		s.in(key).fail("%q is not valid; choose from %s", *value, strings.Join(names, ", "))
	}
}

// name checks the last part of the section's own key.
func (s section) name() {
	if name := s.key[len(s.key)-1]; !isName(name, isAlphanumeric, "._-") {
		s.fail("a name is up to 64 letters, digits, dots, dashes and underscores, and starts with a letter or digit")
	}
}

// isName reports whether text is a letter and then up to 63 more letters and marks.
func isName(text string, isLetter func(rune) bool, marks string) bool {
	runes := []rune(text)
	return len(runes) > 0 && len(runes) <= 64 && isLetter(runes[0]) &&
		!slices.ContainsFunc(runes, func(r rune) bool { return !isLetter(r) && !strings.ContainsRune(marks, r) })
}

func isAlphanumeric(r rune) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }

func isLowerAlphanumeric(r rune) bool { return 'a' <= r && r <= 'z' || '0' <= r && r <= '9' }

// words trims each entry of a list, and refuses blank ones.
func (s section) words(key string, list []string) {
	for i := range list {
		if list[i] = strings.TrimSpace(list[i]); list[i] == "" {
			s.in(key).fail("entry %d is blank; remove it", i+1)
		}
	}
}

// path makes a path absolute: ~ is the home folder, and the rest is relative to the file.
func (s section) path(path *string) {
	switch {
	case *path == "":
	case *path == "~" || strings.HasPrefix(*path, "~/"):
		*path = filepath.Join(s.getenv("HOME"), (*path)[1:])
	case filepath.IsAbs(*path):
		*path = filepath.Clean(*path)
	default:
		*path = filepath.Join(filepath.Dir(s.file), *path)
	}
}

func (s section) paths(key string, list []string) {
	s.words(key, list)
	for i := range list {
		s.path(&list[i])
	}
}

// secretPath is path for a file that agents must never see.
func (s section) secretPath(path *string) {
	if s.path(path); *path != "" {
		s.private = append(s.private, *path)
	}
}

// secret reads the variable that key names. The error leaves the value out,
// since the usual mistake is to paste the secret itself.
func (s section) secret(key, variable string) Secret {
	if variable == "" {
		return Secret{}
	}
	if !isName(variable, func(r rune) bool { return isAlphanumeric(r) || r == '_' }, "") {
		s.in(key).fail("must be the name of an environment variable, such as MODEL_KEY, and not its value")
		return Secret{}
	}
	s.secrets = append(s.secrets, variable)
	return NewSecret(strings.TrimSpace(s.getenv(variable)))
}

func (s section) httpURL(key string, value *string) {
	if *value = strings.TrimSpace(*value); !isHTTPURL(*value) {
		s.in(key).fail("must be a URL that starts with http:// or https://")
	}
}

func isHTTPURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && u.Host != "" && (u.Scheme == "http" || u.Scheme == "https")
}

func (s section) address(key, value string) {
	_, port, err := net.SplitHostPort(value)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		s.in(key).fail("%q is not HOST:PORT, such as 127.0.0.1:7070", value)
	}
}
