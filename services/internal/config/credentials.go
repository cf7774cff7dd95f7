package config

import (
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"

	"golang.org/x/net/http/httpguts"
)

// Credentials are what a backend's requests carry to be let in.
type Credentials struct {
	APIKeyEnv string `toml:"api_key_env"`
	// APIKeyCommand prints a short-lived key. It runs in CommandDir, the config's folder.
	APIKeyCommand []string `toml:"api_key_command"`
	CommandDir    string   `toml:"-"`
	// Bearer marks a key that is a bearer token, whatever the API.
	Bearer bool `toml:"-"`
	// Headers go with every request. HeadersFrom maps a header to the variable
	// that holds its value.
	Headers     map[string]string `toml:"headers"`
	HeadersFrom map[string]string `toml:"headers_from"`

	key    Secret
	search *searchPath
	// secretHeaders are the headers whose values came from the environment.
	secretHeaders map[string]Secret
}

// APIKey returns the key in the backend's variable, or "" if it has none. A missing
// key is not a fault of the file, because only the session service needs it.
func (b *Backend) APIKey() (string, error) {
	if b.APIKeyEnv == "" {
		return "", nil
	}
	return b.reveal(b.key, "a key", b.APIKeyEnv)
}

// Header returns the headers that the backend adds to each request.
func (b *Backend) Header() (http.Header, error) {
	header := http.Header{}
	for name, value := range b.Headers {
		header.Set(name, value)
	}
	for _, name := range Names(b.secretHeaders) {
		value, err := b.reveal(b.secretHeaders[name], "its "+name+" header", b.HeadersFrom[name])
		if err != nil {
			return nil, err
		}
		header.Set(name, value)
	}
	return header, nil
}

func (b *Backend) reveal(secret Secret, what, variable string) (string, error) {
	switch value := secret.Reveal(); {
	case value == "":
		return "", fmt.Errorf("backend %s needs %s: set %s in the environment of Reins and start it again", b.Name, what, variable)
	case !httpguts.ValidHeaderFieldValue(value):
		return "", fmt.Errorf("backend %s cannot send %s, because %s holds a line break or a control character; correct it and start Reins again", b.Name, what, variable)
	default:
		return value, nil
	}
}

// Secrets lists the backend's values that must never be shown. That includes a
// credential written into a header or the URL, where none belongs.
func (b *Backend) Secrets() []string {
	isCredential := regexp.MustCompile(`(?i)auth|key|token|secret|cookie|password|^sig|^code$`).MatchString
	secrets := []string{b.key.Reveal()}
	for _, value := range b.secretHeaders {
		secrets = append(secrets, value.Reveal())
	}
	for name, value := range b.Headers {
		if isCredential(name) {
			secrets = append(secrets, value)
		}
	}
	if u, err := url.Parse(b.BaseURL); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password)
		for name, values := range u.Query() {
			if isCredential(name) {
				secrets = append(secrets, values...)
			}
		}
	}
	return secrets
}

func (c *Credentials) resolve(s section) {
	c.key = s.secret("api_key_env", c.APIKeyEnv)
	if s.has("api_key_command") {
		c.resolveCommand(s.in("api_key_command"))
	}
	seen := map[string]bool{}
	checkName := func(s section, name string) {
		canonical := http.CanonicalHeaderKey(name)
		if fault := headerNameFault(name); fault != "" {
			s.fail("%s", fault)
		} else if seen[canonical] {
			s.fail("the header is given twice; remove one")
		}
		seen[canonical] = true
	}
	for _, name := range Names(c.Headers) {
		if checkName(s.in("headers", name), name); !httpguts.ValidHeaderFieldValue(c.Headers[name]) {
			s.in("headers", name).fail("a header's value is one line, with no control characters")
		}
	}
	c.secretHeaders = map[string]Secret{}
	for _, name := range Names(c.HeadersFrom) {
		if checkName(s.in("headers_from", name), name); c.HeadersFrom[name] == "" {
			s.in("headers_from", name).fail("needs the name of the environment variable that holds the value")
		}
		c.secretHeaders[name] = s.in("headers_from").secret(name, c.HeadersFrom[name])
	}
}

// headerNameFault says why a backend cannot have the header, or returns "".
func headerNameFault(name string) string {
	framing := []string{"Accept-Encoding", "Connection", "Content-Encoding", "Content-Length", "Content-Type", "Host", "Transfer-Encoding"}
	switch {
	case !httpguts.ValidHeaderFieldName(name):
		return "a header's name is letters, digits and dashes, such as X-Team"
	case slices.Contains(framing, http.CanonicalHeaderKey(name)):
		return "Reins sets this header itself; remove it"
	}
	return ""
}
