package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// errorBody is an error in any of the shapes that servers give one.
type errorBody struct {
	Error, Errors, Message, Msg, Detail json.RawMessage
	Code, Status, Param, Loc            json.RawMessage
	// Metadata is where a gateway puts what the provider behind it said.
	Metadata struct {
		Raw      json.RawMessage
		Provider string `json:"provider_name"`
	}
}

// maxErrorDepth is several gateways' worth of nesting.
const maxErrorDepth = 12

// causeIn finds the sentence in an error body, which servers nest variously: in
// objects, in lists, and in strings that hold JSON.
func causeIn(body []byte) string { return cmp.Or(nestedCause(body, maxErrorDepth), string(body)) }

func nestedCause(body []byte, depth int) string {
	var text string
	var list []json.RawMessage
	var e errorBody
	switch body = bytes.TrimSpace(body); {
	case depth == 0 || len(body) == 0:
		return ""
	case json.Unmarshal(body, &text) == nil:
		return cmp.Or(nestedCause([]byte(text), depth-1), text)
	case json.Unmarshal(body, &list) == nil:
		var causes []string
		for _, item := range list {
			if cause := nestedCause(item, depth-1); cause != "" {
				causes = append(causes, cause)
			}
		}
		return strings.Join(causes, "; ")
	}
	_ = json.Unmarshal(body, &e) // a field of another type is skipped
	if present(e.Metadata.Raw) {
		cause := cmp.Or(nestedCause(e.Metadata.Raw, depth-1), string(e.Metadata.Raw))
		return cmp.Or(e.Metadata.Provider, "the provider behind it") + " said: " + cause
	}
	for _, inner := range []json.RawMessage{e.Message, e.Msg, e.Error, e.Errors, e.Detail} {
		if text = nestedCause(inner, depth-1); text != "" {
			break
		}
	}
	// Which field is at fault is often said only beside the sentence.
	field := strings.ReplaceAll(cmp.Or(nestedCause(e.Param, depth-1), nestedCause(e.Loc, depth-1)), "; ", ".")
	if text != "" && !strings.Contains(text, "'"+field+"'") && field != "" {
		text = strings.TrimSuffix(text, ".") + " (" + field + ")"
	}
	return text
}

// statusIn returns the HTTP status that an error inside a stream gives itself, or 0.
func statusIn(body []byte) int {
	var e errorBody
	_ = json.Unmarshal(body, &e) // a field of another type is skipped
	for _, field := range []json.RawMessage{e.Code, e.Status} {
		if status, err := strconv.Atoi(strings.Trim(string(field), `"`)); err == nil && 400 <= status && status < 600 {
			return status
		}
	}
	if bytes.HasPrefix(e.Error, []byte("{")) {
		return statusIn(e.Error)
	}
	return 0
}

// namedWait matches a wait in a field or a sentence, even inside escaped JSON.
var namedWait = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:retry_?(?:delay|after)(_?ms)?(?:_seconds)?[\\"]+\s*:[\s\\"]*|(try again|retry) (?:in|after) )` +
		`((?:\d+[hm])*\d+(?:\.\d+)?) ?(ms|milli|s|m|h)?`)
})

// waitNamedIn returns the longest wait that an error's body asks for, or nil.
func waitNamedIn(body string) (longest *time.Duration) {
	for _, match := range namedWait().FindAllStringSubmatch(body, -1) {
		inMillis, inSentence, amount, unit := match[1] != "", match[2] != "", match[3], strings.ToLower(match[4])
		switch {
		case inMillis || unit == "milli":
			unit = "ms"
		case unit == "" && !inSentence: // in a sentence, a bare number may begin a date
			unit = "s"
		}
		if wait, err := time.ParseDuration(amount + unit); err == nil {
			// The figure leaves out what other sessions use meanwhile.
			longest = longer(longest, new(max(wait, capacityBackoff)))
		}
	}
	return longest
}

// retryAfter returns the wait that a response's headers ask for, or nil.
func retryAfter(h http.Header) *time.Duration {
	if wait, err := time.ParseDuration(h.Get("Retry-After-Ms") + "ms"); err == nil {
		return new(max(0, wait))
	}
	value := h.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(value, 64); err == nil && seconds >= 0 {
		const year = 365 * 24 * 60 * 60 // far past any wait, and far from overflow
		return new(time.Duration(min(seconds, year) * float64(time.Second)))
	}
	if at, err := http.ParseTime(value); err == nil {
		return new(max(0, time.Until(at)))
	}
	return nil
}

func longer(a, b *time.Duration) *time.Duration {
	if a == nil || b != nil && *b > *a {
		return b
	}
	return a
}
