package toolspec_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/services/internal/toolspec"
)

func TestMain(m *testing.M) {
	testkit.SeedProperties()
	m.Run()
}

type step struct {
	Status string `json:"status" enum:"open,done"`
}

type arguments struct {
	Path  string          `json:"path" doc:"A \"file\"."`
	Limit *int            `json:"limit,omitempty" min:"1"`
	All   bool            `json:"all,omitempty"`
	Steps []step          `json:"steps,omitempty"`
	Extra json.RawMessage `json:"extra,omitempty"`
}

func TestTheSchemaFollowsTheStruct(t *testing.T) {
	t.Parallel()
	want := `{"type":"object","properties":{"path":{"type":"string","description":"A \"file\"."},"limit":{"type":"integer","minimum":1},` +
		`"all":{"type":"boolean"},"steps":{"type":"array","items":{"type":"object","properties":{"status":{"type":"string","enum":["open","done"]}},` +
		`"required":["status"],"additionalProperties":false}},"extra":{"type":"object"}},"required":["path"],"additionalProperties":false}`
	if got := toolspec.New[arguments]("x", 0, "").GetInputSchema(); got != want || !json.Valid([]byte(got)) {
		t.Errorf("schema:\n%s\nwant:\n%s", got, want)
	}
}

func TestArgumentsAreDecoded(t *testing.T) {
	t.Parallel()
	got, err := toolspec.Decode[arguments](` {"path": "", "limit": 3, "all": null, "steps": [{"status": "done"}], "extra": {"a": 1}}`)
	want := arguments{Limit: new(3), Steps: []step{{"done"}}, Extra: json.RawMessage(`{"a": 1}`)}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
	if _, err := toolspec.Decode[struct{}](""); err != nil {
		t.Errorf("no text for no arguments: %v", err)
	}
}

func TestAnArgumentWithOneMeaningIsAccepted(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]arguments{
		`{"path":"a","limit":"2","all":"true"}`:          {Path: "a", Limit: new(2), All: true},
		`{"path":"a","limit":" 2.0","all":"True"}`:       {Path: "a", Limit: new(2), All: true},
		`{"path":"a","limit":20.0,"all":"false"}`:        {Path: "a", Limit: new(20)},
		`{"path":"a","steps":"[{\"status\":\"done\"}]"}`: {Path: "a", Steps: []step{{"done"}}},
		`{"path":"a","steps":["{\"status\":\"Done\"}"]}`: {Path: "a", Steps: []step{{"done"}}},
		`{"path":"a","extra":"{\"n\":\"1\"}"}`:           {Path: "a", Extra: json.RawMessage(`{"n":"1"}`)},
		`"{\"path\":\"a\"}"`:                             {Path: "a"},
		`{"path":"a","description":"Look at a"}`:         {Path: "a"},
		`{"path":"\"a\""}`:                               {Path: `"a"`},
	} {
		got, err := toolspec.Decode[arguments](given)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Errorf("%s: error %v, difference:\n%s", given, err, diff)
		}
	}
	own, err := toolspec.Decode[struct {
		Description string `json:"description"`
	}](`{"description":"kept"}`)
	if err != nil || own.Description != "kept" {
		t.Errorf("a tool's own description became %q, %v", own.Description, err)
	}
}

func TestQuotingAValueNeverChangesItsMeaning(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		quoted := func(value string) string {
			if rapid.Bool().Draw(t, "quoted") {
				return strconv.Quote(value)
			}
			return value
		}
		want := arguments{
			Path:  rapid.SampledFrom([]string{"", "2", "true", "null", `"a"`, `{"a":1}`, " é\n"}).Draw(t, "path"),
			Limit: new(rapid.IntMin(1).Draw(t, "limit")),
			All:   rapid.Bool().Draw(t, "all"),
			Steps: []step{{"open"}},
		}
		given := quoted(fmt.Sprintf(`{"path":%q,"limit":%s,"all":%s,"steps":%s}`, want.Path,
			quoted(strconv.Itoa(*want.Limit)), quoted(strconv.FormatBool(want.All)), quoted("["+quoted(`{"status":"open"}`)+"]")))
		got, err := toolspec.Decode[arguments](given)
		if diff := cmp.Diff(want, got); err != nil || diff != "" {
			t.Fatalf("%s: error %v, difference:\n%s", given, err, diff)
		}

		// A number is taken for an integer only if it is exactly that integer.
		number := rapid.StringMatching(`-?[0-9]{1,20}(\.[0-9]{1,2})?(e-?[0-9])?`).Draw(t, "number")
		if got, err := toolspec.Decode[arguments](`{"path":"","limit":` + quoted(number) + `}`); err == nil {
			if exact, _ := new(big.Rat).SetString(number); exact.Cmp(big.NewRat(int64(*got.Limit), 1)) != 0 {
				t.Fatalf("%s was read as %d", number, *got.Limit)
			}
		}
	})
}

func TestABadArgumentIsNamedWithWhatIsExpected(t *testing.T) {
	t.Parallel()
	for given, want := range map[string]string{
		`{}`:                                      `argument "path" is missing; expected: path, limit (optional)`,
		`null`:                                    `argument "path" is missing`,
		`{"file":"a"}`:                            `there is no argument "file"; expected: path,`,
		`{"Path":"a"}`:                            `there is no argument "Path"`,
		`{"path":1}`:                              `"path" must be a JSON string, not 1`,
		`{"path":"a","limit":"3k"}`:               `"limit" must be a JSON integer, not "3k"`,
		`{"path":"a","limit":"010"}`:              `"limit" must be a JSON integer`,
		`{"path":"a","limit":"0"}`:                `"limit" must be at least 1`,
		`{"path":"a","all":"yes"}`:                `"all" must be a JSON boolean`,
		`{"path":"a","all":1}`:                    `"all" must be a JSON boolean`,
		`{"path":"a","cwd":"b"}`:                  `there is no argument "cwd"`,
		`{"path":"a","description":{"cwd":"b"}}`:  `there is no argument "description"`,
		`{"description":"a"}`:                     `argument "path" is missing`,
		`{"path":"a","steps":"null"}`:             `"steps" must be a JSON array`,
		`{"path":"a","limit":1.5}`:                `"limit" must be a JSON integer`,
		`{"path":"a","limit":0}`:                  `"limit" must be at least 1`,
		`{"path":"a","steps":"done"}`:             `"steps" must be a JSON array`,
		`{"path":"a","steps":[{"status":"new"}]}`: `"steps[0].status" must be one of open, done, not "new"`,
		`{"path":"a","steps":[null]}`:             `"steps[0].status" is missing`,
		`{"path":"a","extra":[]}`:                 `"extra" must be a JSON object`,
		`["a"]`:                                   `the arguments must be a JSON object`,
		`{"path":"a`:                              `not valid JSON`,
	} {
		if _, err := toolspec.Decode[arguments](given); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", given, err, want)
		}
	}
}

func TestClippedTextFitsIsValidAndKeepsBothEnds(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		text := "<" + strings.Repeat(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes"))+rapid.String().Draw(t, "text"), 5) + ">"
		limit := rapid.IntRange(0, 300).Draw(t, "limit")
		got := toolspec.Clip(text, limit)
		switch {
		case len(got) > limit || !utf8.ValidString(got):
			t.Fatalf("got %q", got)
		case len(toolspec.Valid(text)) <= limit && got != toolspec.Valid(text):
			t.Fatalf("a text that fits became %q", got)
		case limit > 40 && (got[0] != '<' || got[len(got)-1] != '>'):
			t.Fatalf("an end is lost: %q", got)
		}
	})
}

func TestADenialNamesTheLayerAndTheWayOut(t *testing.T) {
	t.Parallel()
	got := toolspec.Denied(&reinsv1.Verdict{Layer: reinsv1.Layer_LAYER_PLAN_GATE, Reason: "No.", WayOut: "Wait."})
	if got.GetOutput() != "Denied (plan gate): No. Wait." || got.GetStatus() != reinsv1.CallStatus_CALL_STATUS_DENIED {
		t.Errorf("got %v", got)
	}
}
