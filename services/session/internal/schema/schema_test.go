package schema

import (
	"fmt"
	"strings"
	"testing"
)

func TestASchemaThatCouldNeverBeCheckedIsRefused(t *testing.T) {
	t.Parallel()
	var doubling strings.Builder
	for i := range 60 {
		fmt.Fprintf(&doubling, `"d%d":{"allOf":[{"$ref":"#/$defs/d%d"},{"$ref":"#/$defs/d%[2]d"}]},`, i, i+1)
	}
	for _, schema := range []string{
		`{"$ref":"#"}`,
		`{"$REF":"#"}`,
		`{"anyOf":[{"type":"null"},{"$ref":"#"}]}`,
		`{"properties":{"a":{"$ref":"#/$defs/a~1b"}},"$defs":{"a/b":{"not":{"$ref":"#/properties/%61"}}}}`,
		`{"dependentSchemas":{"a":{"$ref":"#"}}}`,
		`{"$anchor":"a","if":{"$ref":"#a"}}`,
		`{"$dynamicAnchor":"a","$dynamicRef":"#a"}`,
		`{"$defs":{"a":true},"items":{"$id":"http://x/y","$defs":{"a":{"$ref":"#/$defs/a"}}}}`,
		`{"$ref":"#/$defs/d0","$defs":{` + doubling.String() + `"d60":{}}}`,
		`{"$schema":"http://json-schema.org/draft-04/schema#"}`,
	} {
		if Check("it", schema) == nil {
			t.Errorf("accepted %.100s", schema)
		}
	}
}

func TestASchemaMayDescribeATree(t *testing.T) {
	t.Parallel()
	for _, schema := range []string{
		`{"$id":"http://x/y","type":"object","properties":{"next":{"$ref":"#"},"$ref":{"type":"string"},"$id":{}}}`,
		`{"$ref":"#/$defs/node","$defs":{"node":{"type":"object","properties":{"next":{"anyOf":[{"$ref":"#/$defs/node"},{"type":"null"}]}}}}}`,
		`{"$schema":"http://json-schema.org/draft-07/schema#","anyOf":[{"type":"object","properties":{"next":{"$ref":"#/anyOf/0"}}}]}`,
	} {
		if err := Match(schema, `{"next":{"next":{}}}`); err != nil {
			t.Errorf("%s: %v", schema, err)
		}
		if Match(schema, `{"next":{"next":1}}`) == nil {
			t.Errorf("%s accepts a number for a node", schema)
		}
	}
}
