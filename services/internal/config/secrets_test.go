package config_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reins/reins/services/internal/config"
)

func TestAFaultInASecretNamesItAndNeverAValue(t *testing.T) {
	for text, want := range map[string]string{
		`T = { hosts = ["a.test"] }`:                                        "secrets.T: needs either from_env or from_file",
		`T = { from_env = "A", from_file = "a", hosts = ["a.test"] }`:       "secrets.T: needs either",
		`T = { from_env = "A" }`:                                            "secrets.T: needs hosts",
		`T = { from_env = "pasted-value", hosts = ["a.test"] }`:             "secrets.T.from_env: must be the name",
		`T = { from_env = "A", hosts = ["https://u:pasted-value@a.test"] }`: "secrets.T.hosts: entry 1 is not a host",
		`T = { from_env = "A", hosts = ["a.test", "a.test:70000"] }`:        "secrets.T.hosts: entry 2 is not a host",
		`T = { from_env = "A", hosts = ["*"] }`:                             "would send the secret to anyone",
		`T = { from_env = "A", hosts = ["*.com:443"] }`:                     "would send the secret to anyone",
		`npm-token = { from_env = "A", hosts = ["a.test"] }`:                "named after the variable",
		`PATH = { from_env = "A", hosts = ["a.test"] }`:                     "needs that variable",
	} {
		_, err := config.Parse("[secrets]\n"+text, options(nil))
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "pasted-value") {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestASecretIsReadAsItIsNowAndIsOnlyForItsHosts(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token")
	cfg, err := config.Parse(fmt.Sprintf("secrets.T = { from_file = %q, hosts = ['A.test.', '*.b.test', 'C.test:08080', '[::1]:81'] }\n[tenants.other]", file), options(nil))
	if err != nil {
		t.Fatal(err)
	}
	secret := cfg.Local().Secrets["T"]
	for content, want := range map[string]string{"\ufeffthe-value\r\n": "the-value<nil>", "": "T is missing", "short": "one line", "two-long\nlong-lines": "one line"} {
		write(t, file, content)
		if value, err := secret.Value(); !strings.Contains(value.Reveal()+fmt.Sprint(err), want) {
			t.Errorf("%q gave %q and %v", content, value.Reveal(), err)
		}
	}
	for host, want := range map[string]bool{"a.test": true, "x.y.b.test": true, "x.a.test": false, "b.test": false, "ab.test": false, "a.test.c.test": false} {
		equal(t, host, secret.IsFor(host), want)
	}
	type target struct {
		host, port string
		encrypted  bool
	}
	for to, want := range map[target]bool{
		{"a.test", "443", true}: true, {"a.test", "8443", true}: true, {"a.test", "80", false}: true, {"a.test", "8080", false}: false,
		{"c.test", "8080", false}: true, {"c.test", "443", true}: false, {"c.test", "80", false}: false, {"::1", "81", false}: true,
	} {
		equal(t, fmt.Sprint(to), secret.MayGoTo(to.host, to.port, to.encrypted), want)
	}
	equal(t, "another tenant's secrets", len(cfg.For("other").Secrets), 0)
	equal(t, "the file is private", slices.Contains(cfg.PrivatePaths(), file), true)
}
