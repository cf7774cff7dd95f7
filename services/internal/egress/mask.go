package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"html"
	"io"
	"net/url"
	"slices"
	"strings"
)

// A mask overwrites credentials with asterisks. Lengths stay as they were, so framed
// formats stay readable.
type mask struct {
	// forms are the ways in which a server may spell the values. None has a control character.
	forms   [][]byte
	longest int
}

// newMask needs each value to hold a whole credential. Covering any other text that a
// command has chosen would tell it whether that text overlaps one.
func newMask(values ...string) *mask {
	var forms []string
	for _, value := range values {
		if value != "" {
			forms = append(forms, spellings(value)...)
		}
	}
	slices.Sort(forms)
	m := &mask{}
	for _, form := range slices.Compact(forms) {
		if form != "" {
			m.forms, m.longest = append(m.forms, []byte(form)), max(m.longest, len(form))
		}
	}
	return m
}

// passwordIn unpacks a value that is itself a Basic credential, which a server may repeat
// decoded. Of any other value it returns "".
func passwordIn(value string) string {
	const shortest = 8 // or it would be found in text that has nothing to do with it
	pair, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(value, "Basic "))
	_, password, _ := strings.Cut(string(pair), ":")
	if err != nil || len(password) < shortest || strings.ContainsFunc(password, func(r rune) bool { return r < ' ' || r > '~' }) {
		return ""
	}
	return password
}

func spellings(value string) []string {
	quoted, _ := json.Marshal(value) // a string, which cannot fail
	inJSON, inHex := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value), hex.EncodeToString([]byte(value))
	inQuery := url.QueryEscape(value)
	inComponent := strings.ReplaceAll(inQuery, "+", "%20")
	forms := []string{
		value, strings.ToLower(value), strings.ToUpper(value), inHex, strings.ToUpper(inHex), html.EscapeString(value),
		inQuery, inComponent, strings.ReplaceAll(inComponent, "%2F", "/"), url.PathEscape(value),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), string(quoted[1 : len(quoted)-1]),
	}
	// Inside longer base64, as in Basic authentication, a value starts at one of three places
	// in a group. These are the characters that its neighbours have no part in.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			encoded := encoding.EncodeToString(append(make([]byte, offset), value...))
			end := (offset + len(value)) * 8 / 6
			forms = append(forms, encoded[min((offset*8+5)/6, end):end])
		}
	}
	// Servers that add to the escapes do so one step at a time: base64 in a URL, or in PHP's JSON.
	for _, encoded := range forms[len(forms)-6:] {
		forms = append(forms, url.QueryEscape(encoded), strings.ReplaceAll(encoded, "/", `\/`))
	}
	return forms
}

// cover overwrites in out, which is as long as text, each place where text has a credential.
func (m *mask) cover(out, text []byte) {
	for _, form := range m.forms {
		for from := 0; ; from++ {
			i := bytes.Index(text[from:], form)
			if i < 0 {
				break
			}
			from += i
			for j := range form {
				out[from+j] = '*'
			}
		}
	}
}

func (m *mask) text(text string) string {
	out := []byte(text)
	m.cover(out, []byte(text))
	return string(out)
}

// reader masks a stream, however it is cut into reads.
func (m *mask) reader(from io.Reader) io.Reader { return &maskReader{mask: m, from: from} }

type maskReader struct {
	*mask
	from io.Reader
	// raw is what has been read and not passed on, and out the same with credentials covered.
	raw, out []byte
	// ready is how much of out no later read can change.
	ready int
	err   error
}

func (r *maskReader) Read(p []byte) (int, error) {
	for r.ready == 0 && r.err == nil && len(p) > 0 {
		r.fill(p)
	}
	if r.ready == 0 {
		return 0, r.err
	}
	n := copy(p, r.out[:r.ready])
	r.raw, r.out, r.ready = slices.Delete(r.raw, 0, n), slices.Delete(r.out, 0, n), r.ready-n
	return n, nil
}

// fill holds back the end of a line that is not complete. Holding back only what looks like
// the start of a credential would tell whoever can have text echoed that a guess is right.
func (r *maskReader) fill(scratch []byte) {
	var n int
	n, r.err = r.from.Read(scratch)
	r.raw, r.out = append(r.raw, scratch[:n]...), append(r.out, scratch[:n]...)
	clear(scratch[:n])
	r.cover(r.out, r.raw)
	r.ready = len(r.raw)
	for r.err != io.EOF && r.ready > 0 && len(r.raw)-r.ready < r.longest-1 && r.raw[r.ready-1] >= ' ' { //nolint:errorlint // Only a bare EOF is a clean end.
		r.ready--
	}
}
