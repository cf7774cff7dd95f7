package model

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/reins/reins/services/internal/config"
)

// errBadReasoning means that the provider would not take back some reasoning.
var errBadReasoning = errors.New("replayed reasoning was refused")

// The kinds of failure that more than telemetry looks at.
const (
	kindAuthentication = "authentication"
	kindConnection     = "connection"
	kindIdle           = "idle_timeout"
	kindPermission     = "permission"
	kindInvalid        = "invalid_request"
	kindNotFound       = "not_found"
)

// failure is why an attempt failed.
type failure struct {
	backend  string
	kind     string
	problem  string // continues "backend NAME"
	detail   string // from the server or the network, and not to be trusted
	said     string // detail in full, to match against and never to show
	fix      string
	attempts int
	cause    error
	// tooManyBytes tells a request that is too large from one with too many tokens.
	tooManyBytes bool

	outlook     outlook
	backoff     time.Duration  // the first wait
	retryAfter  *time.Duration // the wait that the server named
	maxAttempts int            // if fewer than usual are worth making
}

func (f *failure) Error() string {
	text := "backend " + f.summary()
	if f.attempts > 1 {
		text += fmt.Sprintf(" (%d attempts)", f.attempts)
	}
	return strings.TrimSpace(text + ". " + f.fix)
}

func (f *failure) Unwrap() error { return f.cause }

func (f *failure) summary() string {
	if f.detail == "" {
		return f.backend + " " + f.problem
	}
	return f.backend + " " + f.problem + ": " + strings.TrimSuffix(f.detail, ".")
}

func silent(patience time.Duration) *failure {
	return &failure{
		kind: kindIdle, problem: fmt.Sprintf("sent nothing for %v", patience), outlook: doubtful, backoff: connectionBackoff,
		fix: "If the model is only slow, raise the backend's idle_timeout.",
	}
}

func onlyKeptAlive(patience time.Duration) *failure {
	f := silent(patience)
	f.problem, f.maxAttempts = fmt.Sprintf("sent nothing but keep-alives for %v", patience), 2
	return f
}

func noKey(err error) *failure {
	return &failure{
		kind: "key_command", problem: "got no key from its api_key_command", detail: err.Error(),
		fix: "Run the command yourself as the user of Reins: it must print the key and nothing else.",
	}
}

func unreachable(err error) *failure {
	f := disconnected("could not be reached", err)
	if f.outlook == doubtful {
		f.outlook = outage
	}
	if failed, ok := errors.AsType[*url.Error](err); ok && failed.Timeout() {
		f.maxAttempts = 1
	}
	return f
}

func disconnected(problem string, err error) *failure {
	f := &failure{
		kind: kindConnection, problem: problem, outlook: doubtful, backoff: connectionBackoff,
		fix: "Check that its server is running and that base_url is right.",
	}
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err // a URL may hold a credential
	}
	if err != nil {
		f.detail = err.Error()
	}
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		f.outlook, f.fix = hopeless, "Check base_url, or name the server's certificate authority in SSL_CERT_FILE."
	}
	return f
}

// endedEarly is how Ollama ends a reply whose call it cannot parse, with no word of why.
func endedEarly() *failure {
	return &failure{
		kind: kindConnection, problem: "closed the stream before the reply was complete", outlook: doubtful, backoff: connectionBackoff,
		fix: "The server's log may say why. A local model may have written a tool call that its server cannot parse.",
	}
}

func tooLong() *failure {
	return &failure{
		kind: "reply_too_long", problem: fmt.Sprintf("sent a reply of more than %d MiB", maxReplyBytes>>20),
		fix: "Set the backend's max_output_tokens.",
	}
}

func notAStream(contentType string) *failure {
	return &failure{kind: "protocol", problem: "did not answer with an event stream", detail: contentType, fix: "Check the backend's api and base_url."}
}

// streamError is the JSON of an error that a provider reported inside a stream.
type streamError string

func (e streamError) Error() string { return string(e) }

// interrupted describes an error from a dialect's reader.
func interrupted(cfg *config.Backend, err error) *failure {
	reported, ok := errors.AsType[streamError](err)
	if !ok {
		return &failure{
			kind: "protocol", problem: "sent an event that could not be read", detail: err.Error(),
			outlook: doubtful, backoff: connectionBackoff, fix: "Check the backend's api.",
		}
	}
	status := statusIn([]byte(reported))
	switch text := string(reported); {
	case status != 0:
	case mentions(text, "rate_limit", "too_many_requests", "resource_exhausted"):
		status = http.StatusTooManyRequests
	case mentions(text, "authentication_error", "invalid_api_key"):
		status = http.StatusUnauthorized
	case mentions(text, "invalid_", "_policy") || overflows(text):
		status = http.StatusBadRequest
	}
	return classify(cfg, cmp.Or(status, http.StatusInternalServerError), []byte(reported))
}

// refused describes a response whose status is not 200.
func refused(cfg *config.Backend, res *http.Response, body []byte) *failure {
	f := classify(cfg, res.StatusCode, body)
	f.problem += fmt.Sprintf(" (HTTP %d)", res.StatusCode)
	f.retryAfter = longer(retryAfter(res.Header), f.retryAfter)
	switch {
	case res.Header.Get("X-Should-Retry") == "false":
		f.outlook = hopeless
	case f.outlook != hopeless && f.retryAfter != nil && *f.retryAfter > 0:
		f.outlook = overload // it expects to be back
	}
	return f
}

func classify(cfg *config.Backend, status int, body []byte) *failure {
	text, cause := string(body), causeIn(body)
	f := &failure{detail: cause, said: cause, backoff: capacityBackoff, retryAfter: waitNamedIn(text)}
	switch {
	case status < http.StatusInternalServerError && cfg.API == config.Anthropic && mentions(text, "anthropic-workspace-id"):
		f.kind, f.problem = kindPermission, "needs the right workspace for its key"
		f.fix = "Put the workspace's id in ANTHROPIC_WORKSPACE_ID or, for a backend in the config, under anthropic-workspace-id in its headers."
	case status == http.StatusUnauthorized || status == http.StatusForbidden && mentions(cause, "expired") && mentions(cause, "token", "key"):
		f.kind = kindAuthentication
		f.problem, f.fix = keyAdvice(cfg)
	case status == http.StatusPaymentRequired || mentions(text,
		"insufficient_quota", "billing_error", "credit balance", "credit_balance", "spend_limit", "usage_limit", "api usage limits",
		"insufficient balance", "exceeded_current_quota"):
		f.kind, f.problem, f.fix = "quota", "is out of credit or quota", "Add credit or raise the limit with the provider."
	case status == http.StatusTooManyRequests && mentions(text, "request too large"):
		// It is larger than a whole minute's allowance, so no wait can help.
		f.kind, f.problem, f.cause = "context_overflow", "found the conversation too long for the account's rate limit", ErrContextOverflow
		f.fix = "Set the backend's context_window below that limit."
	case status == http.StatusTooManyRequests:
		f.kind, f.problem, f.outlook, f.fix = "rate_limit", "is limiting requests", overload, "Try again later."
	case status == http.StatusRequestEntityTooLarge || overflows(text):
		f.kind, f.problem, f.cause = "context_overflow", "found the conversation too long", ErrContextOverflow
		f.fix = "Set the backend's context_window to the model's, or start a new conversation."
		f.tooManyBytes = status == http.StatusRequestEntityTooLarge && !overflows(text)
	case status == http.StatusInternalServerError && !cfg.AtProvider() && namesParts(cause):
		// So llama.cpp and Ollama say that the model cannot see.
		f.kind, f.problem, f.fix = kindInvalid, "refused the request", "If the model cannot see, set the backend's images to false."
	case status >= http.StatusInternalServerError || status == http.StatusRequestTimeout || status == http.StatusConflict:
		f.kind, f.problem, f.outlook, f.fix = "unavailable", "failed", outlookOf(cfg, status, text), "Try again later."
	case status == http.StatusForbidden:
		f.kind, f.problem, f.fix = kindPermission, "denied access", "Check that the key may use model "+cfg.Model+"."
	case mentions(text, "item with id 'rs_"):
		f.kind, f.problem, f.cause, f.fix = kindInvalid, "refused the request", errBadReasoning, "Start a new conversation."
	case status == http.StatusBadRequest && cfg.API == config.OpenAIChat && mentions(text, "/v1/responses"):
		f.kind, f.problem, f.fix = kindInvalid, "refused the request", `Give the backend api = "openai-responses" in the config, or choose another model.`
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || status < http.StatusBadRequest:
		f.kind, f.problem = kindNotFound, "has no such model or endpoint"
		f.fix = "Check the backend's model (" + cfg.Model + "), api and base_url, which for the OpenAI APIs usually ends in /v1."
	default:
		f.kind, f.problem = kindInvalid, "refused the request"
		f.fix = "Check the backend's settings against that. If the cause is in the conversation, start a new one or choose another backend."
		if mentions(text, "thinking", "signature", "reasoning", "encrypted", "extra_content", "provider_specific_fields") {
			f.cause = errBadReasoning
		}
	}
	return f
}

func keyAdvice(cfg *config.Backend) (problem, fix string) {
	switch {
	case cfg.APIKeyEnv != "":
		return "did not accept the key", "Check the key in " + cfg.APIKeyEnv + "."
	case len(cfg.APIKeyCommand) > 0:
		return "did not accept the key", "It was a new one, so check what the backend's api_key_command prints."
	case len(cfg.Headers)+len(cfg.HeadersFrom) > 0:
		return "did not accept the credentials", "Check the backend's headers, or set its api_key_env to the variable that holds a key."
	}
	return "needs a key", "Set the backend's api_key_env to the variable that holds one or, with OPENAI_BASE_URL, set OPENAI_API_KEY."
}

// outlookOf judges an error on the server's side.
func outlookOf(cfg *config.Backend, status int, text string) outlook {
	const statusOverloaded = 529
	switch {
	case status == http.StatusServiceUnavailable || status == statusOverloaded ||
		mentions(text, "overload", "capacity", "high demand", "insufficient_system_resource"):
		return overload
	case status == http.StatusNotImplemented || status == http.StatusInternalServerError && !cfg.AtProvider():
		// Local servers answer so to a request that they will never manage.
		return doubtful
	}
	return outage
}

// overflows knows the wording of the hosted APIs and the common servers. Few
// of them give this error a code.
func overflows(text string) bool {
	return mentions(text, "context_length_exceeded", "context length", "context window", "context size", "context limit",
		"prompt is too long", "prompt too long", "input is too long", "maximum prompt length", "maximum model length",
		"input token count", "reduce the length of the messages")
}

func mentions(text string, phrases ...string) bool {
	text = strings.ToLower(text)
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
