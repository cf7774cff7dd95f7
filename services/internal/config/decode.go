package config

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// decode fills doc from text, and words the decoder's errors for the person
// who wrote the file.
func decode(text, file string, doc *document) error {
	if strings.ContainsRune(text, 0) {
		return fmt.Errorf("%s holds NUL bytes; save it as UTF-8", file)
	}
	err := toml.NewDecoder(strings.NewReader(text)).DisallowUnknownFields().EnableUnmarshalerInterface().Decode(doc)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		faults, keys := make([]error, len(unknown.Errors)), writtenKeys(text)
		for i, e := range unknown.Errors {
			line, _ := e.Position()
			faults[i] = fmt.Errorf("%s:%d: %s", file, line, describeUnknown(inFull(keys, line, e.Key())))
		}
		return errors.Join(faults...)
	}
	if e, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := e.Position()
		message := describeInvalid(e)
		if strings.ContainsAny(strings.Split(text, "\n")[line-1], "\u00a0“”‘’") {
			message += "; the line has a no-break space or curly quotes, so type it again with plain ones"
		}
		return fmt.Errorf("%s:%d: %s", file, line, message)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

// inFull restores the parts that the decoder leaves out of a key inside an inline table.
func inFull(keys []writtenKey, line int, reported []string) []string {
	for _, key := range keys {
		if key.line == line && key.parts[len(key.parts)-1] == reported[len(reported)-1] {
			if _, depth := follow(key.parts); depth < len(key.parts) {
				return key.parts
			}
		}
	}
	return reported
}

func describeUnknown(key []string) string {
	table, depth := follow(key)
	if depth == len(key) || table.Kind() != reflect.Struct {
		return fmt.Sprintf("unknown key %q", strings.Join(key, "."))
	}
	where := "at the top level"
	if depth > 0 {
		where = "in [" + strings.Join(key[:depth], ".") + "]"
	}
	text := fmt.Sprintf("unknown key %q %s; choose from %s", key[depth], where, strings.Join(Names(keysOf(table)), ", "))
	if _, top := keysOf(reflect.TypeFor[document]())[key[depth]]; top {
		text += fmt.Sprintf(". The top-level key %s goes above the first [table]", key[depth])
	}
	return text
}

func describeInvalid(e *toml.DecodeError) string {
	message, key := strings.TrimPrefix(e.Error(), "toml: "), e.Key()
	if len(key) == 0 {
		return message
	}
	if t, depth := follow(key); depth == len(key) && (strings.HasPrefix(message, "cannot ") || strings.Contains(message, "cannot be stored")) {
		message = "must be " + describeType(t)
	}
	return strings.Join(key, ".") + ": " + message
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "text in quotes"
	case reflect.Bool:
		return "true or false, without quotes"
	case reflect.Int, reflect.Int64:
		return "a whole number, without quotes"
	case reflect.Float64:
		return "a number, without quotes"
	case reflect.Slice:
		if t.Elem().Kind() == reflect.Uint16 {
			return "a list of ports from 1 to 65535, without quotes, such as [5432]"
		}
		return `a list such as ["a", "b"]`
	case reflect.Map:
		return "a table of named entries"
	}
	if t == reflect.TypeFor[Duration]() {
		return durationHint
	}
	return "a table"
}

// follow walks key through the document's type as far as it leads, and returns
// the type there and the number of parts used.
func follow(key []string) (reflect.Type, int) {
	t := reflect.TypeFor[document]()
	for depth, part := range key {
		var next reflect.Type
		switch t.Kind() {
		case reflect.Map:
			next = t.Elem()
		case reflect.Struct:
			next = keysOf(t)[strings.ToLower(part)]
		}
		if next == nil {
			return t, depth
		}
		if t = next; t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
	}
	return t, len(key)
}

func keysOf(table reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for field := range table.Fields() {
		switch name := field.Tag.Get("toml"); {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			maps.Copy(keys, keysOf(field.Type))
		case name != "" && name != "-":
			keys[name] = field.Type
		}
	}
	return keys
}

type writtenKey struct {
	parts []string
	line  int
}

// keyLines maps every key and table of a valid document to its first line.
func keyLines(text string) map[string]int {
	lines := map[string]int{}
	for _, key := range slices.Backward(writtenKeys(text)) {
		lines[keyID(key.parts)] = key.line
	}
	return lines
}

// writtenKeys lists the keys and tables of a valid document, each from the root.
func writtenKeys(text string) (keys []writtenKey) {
	var parser unstable.Parser
	parser.Reset([]byte(text))
	line, counted := 1, 0
	var visit func(table []string, node *unstable.Node) []string
	visit = func(table []string, node *unstable.Node) []string {
		key := slices.Clip(table)
		for parts := node.Key(); parts.Next(); {
			offset := int(parts.Node().Raw.Offset)
			line, counted = line+strings.Count(text[counted:offset], "\n"), offset
			key = append(key, string(parts.Node().Data))
			keys = append(keys, writtenKey{key, line})
		}
		if node.Kind == unstable.KeyValue && node.Value().Kind == unstable.InlineTable {
			for entries := node.Value().Children(); entries.Next(); {
				visit(key, entries.Node())
			}
		}
		return key
	}
	var table []string
	for parser.NextExpression() {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			visit(table, node)
		} else {
			table = visit(nil, node)
		}
	}
	return keys
}

// keyID folds case because the decoder does.
func keyID(key []string) string { return strings.ToLower(strings.Join(key, "\x00")) }
