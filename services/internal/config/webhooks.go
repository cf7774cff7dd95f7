package config

import (
	"encoding/base64"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/reins/reins/services/internal/textfile"
)

// The events that a webhook can ask for.
const (
	TurnEnded     = "turn.ended"
	GoalEnded     = "goal.ended"
	HumanNeeded   = "human.needed"
	InputReturned = "input.returned"
)

// minWebhookKeyBytes refuses a key that could be guessed.
const minWebhookKeyBytes = 16

// Webhook is an address that hears of a tenant's work. It is never inherited.
type Webhook struct {
	Name string `toml:"-"`
	// URL may hold a token, so it belongs in no log line.
	URL        string   `toml:"url"`
	SecretEnv  string   `toml:"secret_env"`
	SecretFile string   `toml:"secret_file"`
	Events     []string `toml:"events"`
	// Private lets it hear of private sessions too.
	Private bool `toml:"private"`

	fromEnv Secret
}

// Addresses returns the addresses that URL spells out. Of names, only localhost is one.
func (w *Webhook) Addresses() []netip.Prefix {
	u, _ := url.Parse(w.URL) // resolve has checked it
	return parseRanges(u.Hostname())
}

// Keys returns the signing keys as they are now. There are several while one replaces another.
func (w *Webhook) Keys() (keys [][]byte, err error) {
	text, source := w.fromEnv.Reveal(), "the variable "+w.SecretEnv
	if w.SecretFile != "" {
		if text, err = textfile.Read(w.SecretFile); err != nil {
			return nil, fmt.Errorf("webhook %s has no secret: %w", w.Name, err)
		}
		source = w.SecretFile
	}
	for secret := range strings.FieldsSeq(text) {
		key, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(strings.TrimPrefix(secret, "whsec_"), "="))
		if err != nil || len(key) < minWebhookKeyBytes {
			return nil, fmt.Errorf("the secret of webhook %s cannot be used: %s must hold whsec_ and at least %d bytes in base64, "+
				"as from: echo whsec_$(openssl rand -base64 32)", w.Name, source, minWebhookKeyBytes)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("webhook %s has no secret: Reins finds nothing in %s", w.Name, source)
	}
	return keys, nil
}

func (w *Webhook) resolve(s section, name string) {
	w.Name = name
	s.httpURL("url", &w.URL)
	if (w.SecretEnv == "") == (w.SecretFile == "") {
		s.fail("needs either secret_env or secret_file, to sign what it sends")
	}
	w.fromEnv = s.secret("secret_env", w.SecretEnv)
	s.secretPath(&w.SecretFile)
	all := []string{TurnEnded, GoalEnded, HumanNeeded, InputReturned}
	s.words("events", w.Events)
	for i := range w.Events {
		oneOf(s, "events", &w.Events[i], all...)
	}
	if inherit(s, "events", &w.Events, all); len(w.Events) == 0 {
		s.in("events").fail("is empty, so nothing would be sent; leave it out for all of %s", strings.Join(all, ", "))
	}
}

// WebhooksFor names the tenant's webhooks that ask for an event of a session.
func (t *Tenant) WebhooksFor(event string, private bool) (names []string) {
	for _, name := range Names(t.Webhooks) {
		if w := t.Webhooks[name]; slices.Contains(w.Events, event) && (w.Private || !private) {
			names = append(names, name)
		}
	}
	return names
}
