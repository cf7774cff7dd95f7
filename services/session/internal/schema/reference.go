package schema

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"
)

// maxExpansion is several times what a schema of the largest size comes to.
const maxExpansion = 50_000

// checkReferences refuses a schema whose references lead back to themselves, or
// multiply, without going deeper into the value. The validator would follow them
// until the stack overflowed, which ends the process.
func checkReferences(schema *jsonschema.Schema) error {
	// Encoding it again spells each keyword as the validator understood it.
	encoded, err := json.Marshal(schema)
	if err != nil {
		return err
	}
	var root any
	if err := json.Unmarshal(encoded, &root); err != nil {
		return err
	}
	if top, ok := root.(map[string]any); ok {
		delete(top, "$id")
	}
	budget := maxExpansion
	for unseen := []any{root}; len(unseen) > 0; unseen = append(unseen[1:], members(unseen[0])...) {
		for same := []any{unseen[0]}; len(same) > 0; {
			next, err := appliedInPlace(root, same[0])
			if err != nil {
				return err
			}
			if budget -= len(next); budget < 0 {
				return errors.New("a $ref leads back to itself, or to too many others, with no property or item in between")
			}
			same = append(same[1:], next...)
		}
	}
	return nil
}

// appliedInPlace returns the schemas that node applies to the very value that it judges.
func appliedInPlace(root, node any) (applied []any, err error) {
	keywords, _ := node.(map[string]any)
	for keyword, value := range keywords {
		text, isText := value.(string)
		switch keyword {
		case "not", "if", "then", "else":
			applied = append(applied, value)
		case "allOf", "anyOf", "oneOf", "dependentSchemas", "dependencies":
			applied = append(applied, members(value)...)
		case "$id", "$dynamicRef":
			if isText {
				return nil, fmt.Errorf("%s %q is not supported; use $ref with a path such as #/$defs/name", keyword, text)
			}
		case "$ref":
			if isText {
				target := follow(root, text)
				if target == nil {
					return nil, fmt.Errorf("$ref %q is not a path within the schema, such as #/$defs/name", text)
				}
				applied = append(applied, target)
			}
		}
	}
	return applied, nil
}

func members(node any) []any {
	if object, ok := node.(map[string]any); ok {
		return slices.Collect(maps.Values(object))
	}
	list, _ := node.([]any)
	return list
}

// follow returns what a JSON Pointer in a URL's fragment names, or nil.
func follow(node any, ref string) any {
	pointer, err := url.PathUnescape(ref)
	path := strings.Split(pointer, "/")
	if err != nil || path[0] != "#" {
		return nil
	}
	for _, name := range path[1:] {
		object, _ := node.(map[string]any)
		list, _ := node.([]any)
		node = object[strings.ReplaceAll(strings.ReplaceAll(name, "~1", "/"), "~0", "~")]
		if i, err := strconv.Atoi(name); err == nil && i >= 0 && i < len(list) {
			node = list[i]
		}
	}
	return node
}
