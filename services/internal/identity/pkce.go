package identity

import (
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"
	"google.golang.org/protobuf/types/known/timestamppb"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
)

// OIDCOptions returns what a page needs to send its user to the issuer, or nil if that is not offered.
func (g *Gate) OIDCOptions() (*reinsv1.OidcOptions, error) {
	settings := g.config.Current().Auth.OIDC
	if settings == nil || settings.ClientID == "" {
		return nil, nil
	}
	client, err := g.tokens.client(*settings)
	if err != nil {
		return nil, err
	}
	return &reinsv1.OidcOptions{Issuer: settings.Issuer, AuthorizationEndpoint: client.Endpoint.AuthURL, ClientId: settings.ClientID, Scopes: settings.Scopes}, nil
}

// ExchangeOIDC asks the issuer for tokens, and returns the one that the gate accepts.
func (g *Gate) ExchangeOIDC(ctx context.Context, req *reinsv1.ExchangeOidcCodeRequest) (*reinsv1.Credential, error) {
	cfg := g.config.Current()
	if cfg.Auth.OIDC == nil || cfg.Auth.OIDC.ClientID == "" {
		return nil, fault.New(fault.Unauthenticated, "this server offers no sign-in with OIDC; its operator can set auth.oidc.client_id")
	}
	issued, err := g.tokens.exchange(ctx, *cfg.Auth.OIDC, req)
	if err != nil {
		return nil, err
	}
	idToken, _ := issued.Extra("id_token").(string)
	var refusals []error
	for _, token := range []string{issued.AccessToken, idToken} {
		c, err := g.tokens.verify(ctx, *cfg.Auth.OIDC, token)
		if err == nil {
			err = checkTenant(cfg, c.Principal)
		}
		if err == nil {
			return &reinsv1.Credential{Token: token, ExpiresAt: timestamppb.New(c.Expires), RefreshToken: issued.RefreshToken}, nil
		}
		// What is wrong with the claims says more than that the other token is meant for someone else.
		if !errors.As(err, new(unverified)) {
			refusals = append(refusals, err)
		}
	}
	if len(refusals) > 0 {
		return nil, refusals[0]
	}
	return nil, fault.New(fault.Unauthenticated, "the issuer gave no signed and current token for the audience %q; the operator must have it put that in the access token, or set auth.oidc.audience to the client id", cfg.Auth.OIDC.Audience)
}

// unverified is the error for a token whose signature, audience or time is wrong.
type unverified struct{ error }

func (u unverified) Unwrap() error { return u.error }

func (v *tokenVerifier) client(settings config.OIDC) (*oauth2.Config, error) {
	if settings.ClientSecretEnv != "" && settings.ClientSecret.Reveal() == "" {
		return nil, fault.New(fault.ServiceUnavailable, "the variable that auth.oidc.client_secret_env names is not set on this server; ask its operator, or sign in with a key")
	}
	provider, err := v.discover(settings.Issuer)
	if err != nil {
		return nil, issuerSilent(settings)
	}
	endpoint := provider.Endpoint()
	for _, address := range []string{endpoint.AuthURL, endpoint.TokenURL} {
		if u, err := url.Parse(address); err != nil || u.Scheme != "https" && (u.Scheme != "http" || !config.IsLoopback(u.Hostname())) {
			return nil, fault.New(fault.ServiceUnavailable, "the OIDC issuer %s must publish an authorization_endpoint and a token_endpoint that use https", settings.Issuer)
		}
	}
	// Left to guess, the library would send a code twice, and an issuer takes that for theft.
	if endpoint.AuthStyle = oauth2.AuthStyleInParams; settings.ClientSecretEnv != "" {
		endpoint.AuthStyle = oauth2.AuthStyleInHeader
	}
	return &oauth2.Config{ClientID: settings.ClientID, ClientSecret: settings.ClientSecret.Reveal(), Endpoint: endpoint}, nil
}

func (v *tokenVerifier) exchange(ctx context.Context, settings config.OIDC, req *reinsv1.ExchangeOidcCodeRequest) (*oauth2.Token, error) {
	client, err := v.client(settings)
	if err != nil {
		return nil, err
	}
	// A redirect would carry the code, and the client's secret, somewhere else.
	ctx = oidc.ClientContext(ctx, &http.Client{Timeout: issuerTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }})
	var issued *oauth2.Token
	if client.RedirectURL = req.GetRedirectUri(); req.GetCode() != "" {
		issued, err = client.Exchange(ctx, req.GetCode(), oauth2.VerifierOption(req.GetCodeVerifier()))
	} else {
		issued, err = client.TokenSource(ctx, &oauth2.Token{RefreshToken: req.GetRefreshToken()}).Token()
	}
	switch refused, answered := errors.AsType[*oauth2.RetrieveError](err); {
	case err == nil:
		return issued, nil
	case answered && refused.ErrorCode != "" && refused.Response.StatusCode < http.StatusInternalServerError && refused.Response.StatusCode != http.StatusTooManyRequests:
		// Its description may quote the code.
		return nil, fault.New(fault.Unauthenticated, "the issuer refused the sign-in with %.40q; sign in again", refused.ErrorCode)
	}
	return nil, issuerSilent(settings)
}

// issuerSilent leaves the cause out, since the caller could be anyone.
func issuerSilent(settings config.OIDC) error {
	return fault.New(fault.ServiceUnavailable, "the OIDC issuer %s did not answer as it should; try again, or sign in with a key", settings.Issuer)
}
