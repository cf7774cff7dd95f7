package config

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
)

// azureDeployments starts the path of Azure's older addresses, which name a model.
const azureDeployments = "/openai/deployments/"

// AtProvider reports whether the API is served by its maker, and not by a
// gateway or a server that imitates it.
func (b *Backend) AtProvider() bool {
	u, err := url.Parse(b.BaseURL)
	if err != nil {
		return false
	}
	host := strings.ToLower(u.Hostname())
	if b.API == Anthropic {
		return host == "" || host == "api.anthropic.com"
	}
	return host == "" || strings.HasSuffix(host, ".openai.com") || strings.HasSuffix(host, ".openai.azure.com")
}

// Endpoint returns the URL at which the backend's server speaks api.
func (b *Backend) Endpoint(api API) string {
	root, path := "https://api.openai.com/v1", "/chat/completions"
	switch api {
	case OpenAIResponses:
		path = "/responses"
	case Anthropic:
		root, path = "https://api.anthropic.com", "/v1/messages"
	}
	base, query, _ := strings.Cut(b.BaseURL, "?")
	// Azure's portal gives a bare host, or a deployment, which has no Responses API.
	if u := b.azure(); u != nil && api != Anthropic {
		if u.Path == "" || u.Path == "/openai" && query == "" || api == OpenAIResponses && strings.HasPrefix(u.Path, azureDeployments) {
			base, query = u.Scheme+"://"+u.Host+"/openai/v1", ""
		}
	}
	return strings.TrimSuffix(cmp.Or(base, root)+path+"?"+query, "?")
}

// azure returns BaseURL if it is that of an Azure resource, and otherwise nil.
func (b *Backend) azure() *url.URL {
	u, err := url.Parse(b.BaseURL)
	domains := []string{".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"}
	if err != nil || !slices.ContainsFunc(domains, func(domain string) bool { return strings.HasSuffix(strings.ToLower(u.Hostname()), domain) }) {
		return nil
	}
	return u
}

// azureDeployment returns the deployment that BaseURL names, or "".
func (b *Backend) azureDeployment() string {
	u := b.azure()
	if u == nil {
		return ""
	}
	_, rest, _ := strings.Cut(u.Path, azureDeployments)
	name, _, _ := strings.Cut(rest, "/")
	return name
}

// trimEndpoint lets base_url be the whole endpoint, as providers' pages give it.
func (b *Backend) trimEndpoint() {
	base, query, hasQuery := strings.Cut(b.BaseURL, "?")
	base = strings.TrimRight(base, "/")
	switch b.API {
	case OpenAIChat, OpenAIResponses:
		base = strings.TrimSuffix(strings.TrimSuffix(base, "/chat/completions"), "/responses")
	case Anthropic:
		base = strings.TrimSuffix(strings.TrimSuffix(base, "/messages"), "/v1")
	}
	if b.BaseURL = base; hasQuery {
		b.BaseURL += "?" + query
	}
}
