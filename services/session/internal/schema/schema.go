// Package schema checks JSON against the schemas that clients give, for a turn's
// answer and for the arguments of their tools.
package schema

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/toolspec"
)

// maxMismatchBytes cuts the validator's message, which quotes the value whole.
const maxMismatchBytes = 2000

// maxBytes bounds one schema.
const maxBytes = 64 << 10

// Check says whether a client's schema, which may be empty, can be used. what names it.
func Check(what, schema string) error {
	if len(schema) > maxBytes {
		return fault.New(fault.LimitExceeded, "%s is %d bytes; the limit is %d", what, len(schema), maxBytes)
	}
	if schema == "" {
		return nil
	}
	if _, err := parse(schema); err != nil {
		return fault.New(fault.InvalidArgument, "%s is not a usable JSON Schema: %w", what, err)
	}
	return nil
}

// parse has no loader, so a schema can make the host fetch nothing.
func parse(text string) (*jsonschema.Resolved, error) {
	var schema jsonschema.Schema
	if err := json.Unmarshal([]byte(text), &schema); err != nil {
		return nil, err
	}
	resolved, err := schema.Resolve(nil)
	if err != nil {
		return nil, err
	}
	// An empty schema fails a value only if its dialect is unknown.
	dialect, err := (&jsonschema.Schema{Schema: schema.Schema}).Resolve(nil)
	if err != nil {
		return nil, err
	}
	return resolved, cmp.Or(dialect.Validate(nil), checkReferences(&schema))
}

// Match says how text fails to match a schema, or returns nil.
func Match(schema, text string) error {
	resolved, err := parse(schema)
	if err != nil {
		return err
	}
	var value any
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return fmt.Errorf("it is not JSON: %w", err)
	}
	if err := resolved.Validate(value); err != nil {
		return errors.New(toolspec.Clip(err.Error(), maxMismatchBytes))
	}
	return nil
}

// Unfence removes the Markdown fence that models tend to put around JSON.
func Unfence(text string) string {
	text = strings.TrimSpace(text)
	if inner, closed := strings.CutSuffix(text, "```"); closed && strings.HasPrefix(inner, "```") {
		_, body, _ := strings.Cut(inner, "\n")
		return strings.TrimSpace(body)
	}
	return text
}
