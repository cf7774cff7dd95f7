package egress

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
	"testing/iotest"
)

const awkwardValue = `t0k/en+<"Va>l?~~ue>>>`

func TestAMaskCoversTheUsualSpellingsOfAValue(t *testing.T) {
	t.Parallel()
	m := newMask(awkwardValue)
	quoted, _ := json.Marshal(awkwardValue)
	texts := []string{awkwardValue, url.QueryEscape(awkwardValue), string(quoted)}
	for _, user := range []string{"", "a", "ab", "abc"} {
		pair := []byte(user + ":" + awkwardValue)
		basic := base64.StdEncoding.EncodeToString(pair)
		texts = append(texts, basic, url.QueryEscape(basic), base64.URLEncoding.EncodeToString(pair))
	}
	for _, text := range texts {
		if got := m.text(text); len(got) != len(text) || strings.Count(got, "*") < len(awkwardValue) {
			t.Errorf("%s became %s", text, got)
		}
	}
	if near := awkwardValue[1:]; m.text(near) != near {
		t.Errorf("other text became %s", m.text(near))
	}
}

// pieces gives its text in reads of random sizes.
type pieces struct {
	text   string
	random *rand.Rand
}

func (p *pieces) Read(to []byte) (int, error) {
	if p.text == "" {
		return 0, io.EOF
	}
	n := copy(to, p.text[:1+p.random.IntN(min(len(p.text), 40))])
	p.text = p.text[n:]
	return n, nil
}

func TestAStreamIsMaskedAlikeHoweverItIsCut(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	m := newMask("abababab", "babacdcd")
	for range 2000 {
		var text strings.Builder
		for range random.IntN(30) {
			text.WriteString([]string{"ab", "abab", "cd", "acdcd", "\n", "YWJhYmFiYWI"}[random.IntN(6)])
		}
		reader := m.reader(&pieces{text.String(), random})
		if random.IntN(2) == 0 {
			reader = iotest.OneByteReader(reader)
		}
		got, err := io.ReadAll(reader)
		if err != nil || string(got) != m.text(text.String()) || strings.Contains(string(got), "abababab") {
			t.Fatalf("%q became %q: %v", &text, got, err)
		}
	}
}

func TestAStreamThatBreaksKeepsBackTheStartOfAValue(t *testing.T) {
	t.Parallel()
	broken := io.MultiReader(strings.NewReader("a whole line\n"+awkwardValue[:15]), iotest.ErrReader(io.ErrUnexpectedEOF))
	if got, err := io.ReadAll(newMask(awkwardValue).reader(broken)); string(got) != "a whole line\n" || !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("got %q and %v", got, err)
	}
}
