package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/egress"
	"github.com/reins/reins/services/session/internal/store"
)

const postTimeout = 15 * time.Second

var errUnconfigured = errors.New("the webhook is no longer in the config")

// post makes one try under the config as it is now. It also returns the wait that a
// receiver asks for. Its errors quote neither the URL nor the receiver.
func post(ctx context.Context, tenant *config.Tenant, name string, notice store.Notice) (time.Duration, error) {
	hook := tenant.Webhooks[name]
	if hook == nil {
		return 0, errUnconfigured
	}
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	req, err := signed(ctx, hook, notice)
	if err != nil {
		return 0, err
	}
	// The operator named the host, so only its address is in question.
	guard := &egress.Guard{Allow: func(context.Context, string) error { return nil }, Private: tenant.Network.Private}
	if tenant.IsLocal() {
		guard.Private = slices.Concat(guard.Private, hook.Addresses())
	}
	client := guard.Client()
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	resp, err := client.Do(req)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return 0, withURL.Err
	} else if err != nil {
		return 0, err
	}
	defer resp.Body.Close()
	switch resp.StatusCode / 100 {
	case 2:
		return 0, nil
	case 3:
		return 0, fmt.Errorf("the receiver answered %d, and no redirect is followed; put the final URL in the config", resp.StatusCode)
	}
	return retryAfter(resp.Header.Get("Retry-After")), fmt.Errorf("the receiver answered %d", resp.StatusCode)
}

// signed has the time of this try, since receivers refuse an old one.
func signed(ctx context.Context, hook *config.Webhook, notice store.Notice) (*http.Request, error) {
	keys, err := hook.Keys()
	if err != nil {
		return nil, err
	}
	now, signatures := time.Now(), make([]string, len(keys))
	for i, key := range keys {
		signer, err := standardwebhooks.NewWebhookRaw(key)
		if err == nil {
			signatures[i], err = signer.Sign(notice.ID, now, notice.Body)
		}
		if err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, hook.URL, bytes.NewReader(notice.Body))
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("User-Agent", "reins")
	req.Header.Set(standardwebhooks.HeaderWebhookID, notice.ID)
	req.Header.Set(standardwebhooks.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	req.Header.Set(standardwebhooks.HeaderWebhookSignature, strings.Join(signatures, " "))
	return req, nil
}

func retryAfter(header string) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return time.Duration(seconds) * time.Second
	} else if at, err := http.ParseTime(header); err == nil {
		return time.Until(at)
	}
	return 0
}
