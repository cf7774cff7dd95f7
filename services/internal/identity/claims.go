package identity

import (
	"encoding/json"
	"slices"
	"strings"
)

// claims are those of a token, or an object within them.
type claims map[string]json.RawMessage

// find returns the claim at a path such as "realm_access.roles". A name may have dots
// of its own, as "https://example.com/roles" has, and the longest that leads somewhere wins.
func (c claims) find(path string) json.RawMessage {
	if whole, ok := c[path]; ok {
		return whole
	}
	for dot := strings.LastIndexByte(path, '.'); dot >= 0; dot = strings.LastIndexByte(path[:dot], '.') {
		var inner claims
		if json.Unmarshal(c[path[:dot]], &inner) == nil {
			if found := inner.find(path[dot+1:]); found != nil {
				return found
			}
		}
	}
	return nil
}

// values reads a claim that is a string or a list of them, and drops repeats. With
// a table, it returns what the table makes of them, and nothing for any other.
func (c claims) values(path string, table map[string]string) (values []string) {
	var list []string
	var one string
	if raw := c.find(path); json.Unmarshal(raw, &list) != nil {
		_ = json.Unmarshal(raw, &one) // Any other type has no value.
		list = []string{one}
	}
	for _, value := range list {
		if table != nil {
			value = table[value]
		}
		if value != "" && !slices.Contains(values, value) {
			values = append(values, value)
		}
	}
	return values
}
