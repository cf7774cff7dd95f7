// Package toolspec holds what the tools of every service share: their
// definitions, the decoding of their arguments, and the wording of results.
//
// A tool's arguments are a struct whose tags say all there is to say:
//
//	type arguments struct {
//		Path  string `json:"path" doc:"The file to read."`
//		Limit int    `json:"limit,omitempty" doc:"How many lines." min:"1"`
//		Order string `json:"order,omitempty" enum:"name,size"`
//	}
//
// A field without omitempty is required. Fields may be strings, booleans,
// integers, slices, structs, pointers to those, or json.RawMessage for an
// object of any shape.
package toolspec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// New defines a tool whose arguments are the struct A. The same inputs always
// give the same bytes, which providers' caches rely on.
func New[A any](name string, kind reinsv1.ToolKind, description string) *reinsv1.ToolSpec {
	return &reinsv1.ToolSpec{
		Name:        name,
		Kind:        kind,
		Description: strings.TrimSpace(description),
		InputSchema: string(appendSchema(nil, reflect.TypeFor[A](), "")),
	}
}

// appendSchema keeps to the part of JSON Schema that every provider and local
// server accepts: one type for each value, and no references.
func appendSchema(b []byte, t reflect.Type, tag reflect.StructTag) []byte {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	b = fmt.Appendf(b, `{"type":%q`, jsonType(t))
	if doc := tag.Get("doc"); doc != "" {
		b = appendJSON(append(b, `,"description":`...), doc)
	}
	if choices := enum(tag); choices != nil {
		b = appendJSON(append(b, `,"enum":`...), choices)
	}
	// That a count is not negative goes without saying.
	if least, ok := minimum(tag); ok && least != 0 {
		b = fmt.Appendf(b, `,"minimum":%d`, least)
	}
	switch {
	case t.Kind() == reflect.Struct:
		b = appendProperties(b, t)
	case jsonType(t) == "array":
		b = appendSchema(append(b, `,"items":`...), t.Elem(), "")
	}
	return append(b, '}')
}

func appendProperties(b []byte, t reflect.Type) []byte {
	var required []string
	b = append(b, `,"properties":{`...)
	for i := range t.NumField() {
		name, optional := key(t.Field(i))
		if !optional {
			required = append(required, name)
		}
		if i > 0 {
			b = append(b, ',')
		}
		b = appendSchema(fmt.Appendf(b, "%q:", name), t.Field(i).Type, t.Field(i).Tag)
	}
	b = append(b, '}')
	if required != nil {
		b = appendJSON(append(b, `,"required":`...), required)
	}
	return append(b, `,"additionalProperties":false`...)
}

func appendJSON[T string | []string](b []byte, v T) []byte {
	text, _ := json.Marshal(v) // Strings always encode.
	return append(b, text...)
}

func jsonType(t reflect.Type) string {
	switch kind := t.Kind(); {
	case kind == reflect.Struct || t == reflect.TypeFor[json.RawMessage]():
		return "object"
	case kind == reflect.Slice:
		return "array"
	case kind == reflect.String:
		return "string"
	case kind == reflect.Bool:
		return "boolean"
	case kind >= reflect.Int && kind <= reflect.Uint64:
		return "integer"
	}
	panic(fmt.Sprintf("toolspec: %v cannot be an argument", t))
}

func key(field reflect.StructField) (name string, optional bool) {
	name, option, _ := strings.Cut(field.Tag.Get("json"), ",")
	return name, option == "omitempty"
}

func enum(tag reflect.StructTag) []string {
	if list, ok := tag.Lookup("enum"); ok {
		return strings.Split(list, ",")
	}
	return nil
}

func minimum(tag reflect.StructTag) (least int64, ok bool) {
	if text, ok := tag.Lookup("min"); ok {
		least, err := strconv.ParseInt(text, 10, 64)
		return least, err == nil
	}
	return 0, false
}
