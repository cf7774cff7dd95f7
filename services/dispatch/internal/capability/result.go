package capability

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/media"
)

// A callResult is a server's answer to tools/call. Its blocks are read one by
// one, so that an odd one does not cost the others.
type callResult struct {
	Content    []json.RawMessage `json:"content"`
	Structured json.RawMessage   `json:"structuredContent"`
	IsError    bool              `json:"isError"`
	ResultType string            `json:"resultType"`
}

// A block is one part of a result.
type block struct {
	Type        string `json:"type"`
	Text        string `json:"text"`
	MIMEType    string `json:"mimeType"`
	Data        []byte `json:"data"`
	Name        string `json:"name"`
	URI         string `json:"uri"`
	Description string `json:"description"`
	Resource    struct {
		URI  string `json:"uri"`
		Text string `json:"text"`
		Blob []byte `json:"blob"`
	} `json:"resource"`
}

func parseResult(raw json.RawMessage) (result callResult, err error) {
	if err := json.Unmarshal(raw, &result); err != nil {
		return result, fmt.Errorf("its answer is not a tool's result: %s", canonical(raw))
	}
	if result.ResultType != "" && result.ResultType != "complete" {
		return result, errors.New("the tool did not finish, and asks for something that Reins cannot give: " + result.ResultType)
	}
	return result, nil
}

// text gives the blocks, and then the structured content unless they have said the same.
func (r callResult) text(files *gallery) string {
	var parts []string
	for _, raw := range r.Content {
		parts = append(parts, render(raw, files))
	}
	if data := files.elide(canonical(r.Structured)); data != "" && !slices.ContainsFunc(parts, func(part string) bool { return repeats(data, part) }) {
		parts = append(parts, data)
	}
	return strings.Join(parts, "\n")
}

// render gives a block as text. An image or a PDF goes to files, and anything else is named and left out.
func render(raw json.RawMessage, files *gallery) string {
	var b block
	if json.Unmarshal(raw, &b) != nil {
		return omitted("a malformed block", raw)
	}
	switch b.Type {
	case "text":
		return b.Text
	case "image":
		return files.add("", b.Data)
	case "audio":
		return omitted(b.MIMEType, b.Data)
	case "resource_link":
		return strings.TrimSpace(fmt.Sprintf("[%s: %s] %s", b.Name, b.URI, b.Description))
	case "resource":
		if media.Recognizes(b.Resource.Blob) {
			return files.add(b.Resource.URI, b.Resource.Blob)
		}
		if b.Resource.Blob != nil {
			return omitted(b.Resource.URI, b.Resource.Blob)
		}
		return fmt.Sprintf("[%s]\n%s", b.Resource.URI, b.Resource.Text)
	}
	return omitted(fmt.Sprintf("a block of type %q", b.Type), raw)
}

func omitted(what string, data []byte) string {
	return fmt.Sprintf("[%s, %d bytes, not shown]", what, len(data))
}

// repeats reports whether data, which is canonical, says no more than text. The
// protocol asks servers to repeat their data as text, and their libraries wrap
// a plain value in an object under one of two names.
func repeats(data, text string) bool {
	for _, value := range []string{canonical([]byte(text)), encode(text)} {
		if data == value || data == `{"result":`+value+`}` || data == `{"content":`+value+`}` {
			return true
		}
	}
	return false
}

// canonical gives a JSON value on one line, with sorted keys, no needless escapes
// and every digit of its numbers. It gives "" for null, and for what is not JSON.
func canonical(raw []byte) string {
	var value any
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if !json.Valid(raw) || decoder.Decode(&value) != nil || value == nil {
		return ""
	}
	return encode(value)
}

func encode(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // It came from JSON.
	return strings.TrimSuffix(text.String(), "\n")
}
