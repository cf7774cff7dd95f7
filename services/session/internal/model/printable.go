package model

import (
	"slices"
	"strings"
	"unicode"

	"github.com/reins/reins/services/internal/clip"
)

const hidden = "[key]"

// printable makes one short line of a server's words, without the secrets.
func printable(text string, secrets ...string) string {
	const (
		longest  = 500
		shortest = 4 // a shorter secret is a placeholder, and would match everywhere
	)
	var pieces []string
	for _, secret := range secrets {
		// A header's value may be a scheme and then the token, which is quoted alone.
		for _, piece := range []string{secret, secret[strings.LastIndexByte(secret, ' ')+1:]} {
			if len(piece) >= shortest {
				text, pieces = strings.ReplaceAll(text, piece, hidden), append(pieces, piece)
			}
		}
	}
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	for i, word := range words {
		if slices.ContainsFunc(pieces, func(secret string) bool { return quotesPartOf(secret, word) }) {
			words[i] = hidden
		}
	}
	if text = strings.Join(words, " "); len(text) > longest {
		text = clip.Head(text, longest) + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// quotesPartOf reports whether word holds an end of the secret: a long one, as
// when it is cut or escaped, or a short one beside a mask, as in sk-ab***wxyz.
func quotesPartOf(secret, word string) bool {
	n := 10
	if mentions(word, "**", "...", "…", "xxx") {
		n = 3
	}
	return len(secret) > n && (strings.Contains(word, secret[:n]) || strings.Contains(word, secret[len(secret)-n:]))
}
