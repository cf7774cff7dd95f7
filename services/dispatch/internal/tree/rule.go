package tree

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A rule is one line of an ignore file; see gitignore(5). As in git, its wildcards match bytes, not characters.
type rule struct {
	// literals are the texts before, between and after the wildcards. They rule out
	// nearly every name at a small part of the cost of a match.
	literals []string
	// pattern is nil if the literals decide alone: there is no wildcard, or one star in a name.
	pattern func() *regexp.Regexp
	// anchored says that the rule is about the path from its file's folder, and not about the name.
	anchored, negated, folders bool
}

func (r *rule) matches(subject string) bool {
	first, last := r.literals[0], r.literals[len(r.literals)-1]
	if len(r.literals) == 1 {
		return subject == first
	}
	if !strings.HasSuffix(subject, last) || !strings.HasPrefix(subject, first) || len(subject) < len(first)+len(last) {
		return false
	}
	for _, literal := range r.literals[1 : len(r.literals)-1] {
		if !strings.Contains(subject, literal) {
			return false
		}
	}
	if r.pattern == nil {
		return true
	}
	pattern := r.pattern()
	return pattern != nil && pattern.MatchString(widen(subject))
}

// Package regexp reads characters, so it is given one for each byte. The slash gets one that is no byte, and so in no set.
const (
	slash   = "\u0100"
	anyByte = "[^" + slash + "]"
	anyName = anyByte + "*"
)

func widen(text string) string { return strings.ReplaceAll(runePerByte(text), "/", slash) }

func runePerByte(text string) string {
	runes := make([]rune, len(text))
	for i := range runes {
		runes[i] = rune(text[i])
	}
	return string(runes)
}

// parseRule reports false for a line that can match nothing.
func parseRule(line string) (r rule, ok bool) {
	line, _, _ = strings.Cut(strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r"), "\x00")
	end := len(strings.TrimRight(line, " "))
	if escapes := end - len(strings.TrimRight(line[:end], `\`)); escapes%2 == 1 {
		end = min(end+1, len(line))
	}
	if line = line[:end]; strings.HasPrefix(line, "#") {
		return r, false
	}
	line, r.negated = strings.CutPrefix(line, "!")
	line, r.folders = strings.CutSuffix(line, "/")
	r.anchored = strings.Contains(line, "/")

	var wildcards []string
	if r.literals, wildcards, ok = splitGlob(strings.TrimPrefix(line, "/")); !ok {
		return r, false
	}
	if literals := r.literals; len(wildcards) > 1 || len(wildcards) == 1 && (r.anchored || wildcards[0] != anyName) {
		r.pattern = sync.OnceValue(func() *regexp.Regexp {
			expr := "(?s)^"
			for i, wildcard := range append(wildcards, "$") {
				expr += regexp.QuoteMeta(widen(literals[i])) + wildcard
			}
			pattern, _ := regexp.Compile(expr) // One that is too large matches nothing.
			return pattern
		})
	}
	return r, true
}

// splitGlob returns each wildcard as a regular expression, and the literals around them.
func splitGlob(glob string) (literals, wildcards []string, ok bool) {
	var literal []byte
	for rest := glob; rest != ""; {
		startsName := len(rest) == len(glob) || glob[len(glob)-len(rest)-1] == '/'
		c, wildcard := rest[0], ""
		switch rest = rest[1:]; c {
		case '?':
			wildcard = anyByte
		case '[':
			if wildcard, rest, ok = cutSet(rest); !ok {
				return nil, nil, false
			}
		case '*':
			crosses := startsName && strings.HasPrefix(rest, "*")
			switch rest = strings.TrimLeft(rest, "*"); {
			case crosses && strings.HasPrefix(rest, "/"):
				wildcard, rest = "(?:.*"+slash+")?", rest[1:]
			case crosses && (rest == "" || strings.HasPrefix(rest, `\/`)):
				wildcard = ".*"
			default:
				wildcard = anyName
			}
		case '\\':
			if rest == "" {
				return nil, nil, false
			}
			c, rest = rest[0], rest[1:]
		}
		if wildcard == "" {
			literal = append(literal, c)
		} else {
			literals, wildcards, literal = append(literals, string(literal)), append(wildcards, wildcard), nil
		}
	}
	return append(literals, string(literal)), wildcards, glob != ""
}

var (
	// setMember matches a named class, or a byte and perhaps the end of its range.
	setMember = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?s)^(?:\[:([^\]]*):\]|(?:\\(.)|(.))(?:-(?:\\(.)|([^\]])))?)`)
	})
	setClasses = strings.Fields("alnum alpha blank cntrl digit graph lower print punct space upper xdigit")
)

// cutSet reads what follows a "[", up to its "]".
func cutSet(text string) (expr, rest string, ok bool) {
	opening := "["
	if strings.HasPrefix(text, "!") || strings.HasPrefix(text, "^") {
		opening, text = "[^"+slash, text[1:]
	}
	var members strings.Builder
	wide := runePerByte(text)
	for members.Len() == 0 || !strings.HasPrefix(wide, "]") {
		found := setMember().FindStringSubmatch(wide)
		if found == nil {
			return "", "", false
		}
		from, to := []rune(found[2]+found[3]), []rune(found[4]+found[5])
		switch wide = wide[len(found[0]):]; {
		case len(from) > 0:
			fmt.Fprintf(&members, `\x%02x-\x%02x`, from[0], slices.Max(append(to, from[0])))
		case slices.Contains(setClasses, found[1]):
			members.WriteString(found[0])
		default:
			return "", "", false
		}
	}
	return opening + members.String() + "]", text[len(text)-len([]rune(wide))+1:], true
}
