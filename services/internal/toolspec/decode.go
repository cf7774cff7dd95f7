package toolspec

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/clip"
)

// remark is an argument that models add from habit, to tell a human what a call
// is for. It changes nothing about the call, so a tool that has none ignores it.
const remark = "description"

// Decode reads a call's arguments into the struct A. Its error tells the model
// which argument is wrong and what is expected. A null counts as absent, and a
// value in the wrong form is accepted if it can mean only one thing.
func Decode[A any](arguments string) (A, error) {
	var args A
	raw := json.RawMessage(cmp.Or(strings.TrimSpace(arguments), "{}"))
	err := decode(raw, reflect.ValueOf(&args).Elem(), "", "")
	return args, err
}

func decode(raw json.RawMessage, v reflect.Value, tag reflect.StructTag, path string) error {
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	want := jsonType(v.Type())
	switch raw = coerce(raw, want); {
	case v.Kind() == reflect.Struct:
		return decodeObject(raw, v, path)
	case want == "array":
		return decodeArray(raw, v, path)
	case isNull(raw) || want == "object" && raw[0] != '{' || json.Unmarshal(raw, v.Addr().Interface()) != nil:
		return mistyped(path, want, raw)
	}
	if choices := enum(tag); choices != nil {
		i := slices.IndexFunc(choices, func(choice string) bool { return strings.EqualFold(choice, v.String()) })
		if i < 0 {
			return fmt.Errorf("argument %q must be one of %s, not %s", path, strings.Join(choices, ", "), sample(raw))
		}
		v.SetString(choices[i])
	}
	if least, ok := minimum(tag); ok && (v.CanInt() && v.Int() < least || v.CanUint() && v.Uint() < uint64(least)) {
		return fmt.Errorf("argument %q must be at least %d, not %s", path, least, raw)
	}
	return nil
}

// coerce returns the value of the wanted type that raw stands for, or else raw.
// Text is never read from another type: a server that took 1.10 for a number
// has already lost the zero.
func coerce(raw json.RawMessage, want string) json.RawMessage {
	if want == "string" {
		return raw
	}
	text := string(raw)
	if json.Unmarshal(raw, &text) == nil {
		text = strings.TrimSpace(text)
	}
	switch whole, fraction, _ := strings.Cut(text, "."); {
	case want == "boolean":
		text = strings.ToLower(text)
	case want == "integer" && strings.Trim(fraction, "0") == "":
		text = whole
	}
	if text == "null" || !json.Valid([]byte(text)) {
		return raw
	}
	return json.RawMessage(text)
}

func decodeObject(raw json.RawMessage, v reflect.Value, path string) error {
	var given map[string]json.RawMessage
	if err := json.Unmarshal(raw, &given); err != nil {
		if _, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("the arguments are not valid JSON: %w", err)
		}
		return mistyped(path, "object", raw)
	}
	if path != "" {
		path += "."
	}
	var first error
	for i := range v.NumField() {
		field := v.Type().Field(i)
		name, optional := key(field)
		if value, ok := given[name]; ok && !isNull(value) {
			first = cmp.Or(first, decode(value, v.Field(i), field.Tag, path+name))
		} else if !optional && first == nil {
			first = fmt.Errorf("argument %q is missing; expected: %s", path+name, expected(v.Type()))
		}
		delete(given, name)
	}
	if json.Unmarshal(given[remark], new(string)) == nil {
		delete(given, remark)
	}
	// A misspelt name also leaves one missing, and is the more useful thing to hear.
	if len(given) > 0 {
		unknown := slices.Min(slices.Collect(maps.Keys(given)))
		return fmt.Errorf("there is no argument %.60q; expected: %s", path+unknown, expected(v.Type()))
	}
	return first
}

func decodeArray(raw json.RawMessage, v reflect.Value, path string) error {
	var items []json.RawMessage
	if json.Unmarshal(raw, &items) != nil {
		return mistyped(path, "array", raw)
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		if err := decode(item, v.Index(i), "", fmt.Sprintf("%s[%d]", path, i)); err != nil {
			return err
		}
	}
	return nil
}

func isNull(raw json.RawMessage) bool { return string(raw) == "null" }

func mistyped(path, want string, raw json.RawMessage) error {
	if path == "" {
		return fmt.Errorf("the arguments must be a JSON object, not %s", sample(raw))
	}
	return fmt.Errorf("argument %q must be a JSON %s, not %s", path, want, sample(raw))
}

func sample(raw json.RawMessage) string {
	const most = 60
	if len(raw) > most {
		return clip.Head(string(raw), most) + "…"
	}
	return string(raw)
}

func expected(t reflect.Type) string {
	var list []string
	for field := range t.Fields() {
		name, optional := key(field)
		if optional {
			name += " (optional)"
		}
		list = append(list, name)
	}
	return cmp.Or(strings.Join(list, ", "), "no arguments")
}
