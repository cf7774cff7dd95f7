package config_test

import (
	"strings"
	"testing"
	"time"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/config/configtest"
)

const hook = "[webhooks.bot]\nurl = \"https://bot.example.com\"\n"

func TestAWebhookBelongsToOneTenantAndTakesTheEventsThatItNames(t *testing.T) {
	cfg := configtest.Parse(t, hook+`secret_env = "HOOK"
[tenants.a]
[tenants.b.webhooks.goals]
url = "https://b.example.com"
secret_env = "HOOK"
events = [" Goal.Ended "]
private = true`)
	equal(t, "local's private sessions", len(cfg.Local().WebhooksFor(config.GoalEnded, true)), 0)
	equal(t, "b's private sessions", cfg.For("b").WebhooksFor(config.GoalEnded, true), []string{"goals"})
	equal(t, "local", cfg.Local().WebhooksFor(config.TurnEnded, false), []string{"bot"})
	equal(t, "a", len(cfg.For("a").Webhooks), 0)
	equal(t, "b's turns", len(cfg.For("b").WebhooksFor(config.TurnEnded, false)), 0)
	equal(t, "b's Goals", cfg.For("b").WebhooksFor(config.GoalEnded, false), []string{"goals"})

	for text, want := range map[string]string{
		"":                                       "needs either secret_env or secret_file",
		`secret_env = "whsec_ab+/"`:              "and not its value",
		"secret_env = \"A\"\nevents = []":        "nothing would be sent",
		"secret_env = \"A\"\nevents = [\"all\"]": "choose from turn.ended, goal.ended",
	} {
		if _, err := config.Parse(hook+text, options(nil)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAWebhooksSecretIsOneOrMoreKeysInBase64(t *testing.T) {
	const encoded, key = "MDEyMzQ1Njc4OWFiY2RlZg==", "0123456789abcdef"
	for value, want := range map[string]int{
		"whsec_" + encoded: 1, encoded: 1, "whsec_" + strings.TrimRight(encoded, "=") + " whsec_" + encoded + "\r\n": 2,
		"": 0, "whsec_c2hvcnQ=": 0, "a-password-that-is-no-base64": 0,
	} {
		keys, err := configtest.Parse(t, hook+`secret_env = "HOOK"`, "HOOK", value).Local().Webhooks["bot"].Keys()
		if len(keys) != want || want > 0 && string(keys[0]) != key || want == 0 && (!strings.Contains(err.Error(), "HOOK") || value != "" && strings.Contains(err.Error(), value)) {
			t.Errorf("%q: got %q, %v", value, keys, err)
		}
	}
}

func TestAPeriodIsADayOrMonthOfUTC(t *testing.T) {
	cfg := configtest.Parse(t, "quotas.period = \"Monthly\"\n[tenants.a]\n[tenants.b]\nquotas.period = \"day\"\n[tenants.c]\nquotas.period = \"total\"")
	at := time.Date(2028, time.March, 1, 0, 30, 0, 0, time.FixedZone("east", 3600))
	for tenant, want := range map[string]string{"a": "2028-02-01 2028-03-01", "b": "2028-02-29 2028-03-01", "c": "0001-01-01 0001-01-01"} {
		start, end := cfg.For(tenant).Quotas.Period.Around(at)
		equal(t, tenant, start.Format(time.DateOnly)+" "+end.Format(time.DateOnly), want)
	}
}
