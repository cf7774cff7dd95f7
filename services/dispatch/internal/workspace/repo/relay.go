package repo

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/reins/reins/services/dispatch/internal/workspace/budget"
	"github.com/reins/reins/services/internal/fault"
)

// A relay stands between git and a remote for one clone or push. Git speaks
// plain HTTP to a secret path on loopback; the relay dials under the address
// rules, adds the credential and counts the bytes. So git never holds the
// credential, and never chooses where to connect.
type relay struct {
	repo      Repo
	remote    *Remote
	mayPush   bool
	local     string // the URL that git is given
	server    *http.Server
	transport http.RoundTripper

	mu       sync.Mutex // git sends one request at a time
	upstream *url.URL   // moves with a redirect of the first request
	download *budget.Budget
	failure  error
}

func (r *Remote) open(ctx context.Context, repo Repo, mayPush bool) (*relay, error) {
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	secret := "/" + rand.Text()
	l := &relay{
		repo: repo, remote: r, mayPush: mayPush, local: "http://" + listener.Addr().String() + secret,
		transport: r.guard.Transport(), upstream: r.url, download: budget.New("the repository's history", repo.Limits),
	}
	mux := http.NewServeMux()
	mux.HandleFunc("GET "+secret+"/info/refs", func(w http.ResponseWriter, req *http.Request) {
		l.serve(w, req, req.URL.Query().Get("service"))
	})
	mux.HandleFunc("POST "+secret+"/{service}", func(w http.ResponseWriter, req *http.Request) {
		l.serve(w, req, req.PathValue("service"))
	})
	l.server = &http.Server{Handler: mux, ErrorLog: log.New(io.Discard, "", 0), BaseContext: func(net.Listener) context.Context { return ctx }}
	go func() { _ = l.server.Serve(listener) }()
	return l, nil
}

func (l *relay) close() {
	_ = l.server.Close()
}

// git runs a command for which the remote is "origin".
func (l *relay) git(ctx context.Context, args ...string) (string, error) {
	out, err := l.repo.output(ctx, command{args: args, config: []string{
		"remote.origin.url=" + l.local, "protocol.http.allow=always", "http.followRedirects=false", "fetch.unpackLimit=1", "advice.pushUpdateRejected=false",
	}})
	if err == nil || ctx.Err() != nil {
		return out, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	reason := reasonIn(err.Error())
	if l.failure != nil {
		err, reason = l.failure, fault.ReasonOf(l.failure)
	}
	return "", fault.New(reason, "%s", l.remote.redact(strings.ReplaceAll(err.Error(), l.local, l.remote.String())))
}

// reasonIn reads the cause from what git printed, in the C locale.
func reasonIn(said string) fault.Reason {
	says := func(phrases ...string) bool {
		return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(said, phrase) })
	}
	switch {
	// The last two are a server's words for a branch that moved during the push.
	case says(" ! [rejected]", "but expected", "(incorrect old value provided)"):
		return fault.GitBranchMoved
	case says(" ! [remote rejected]"):
		return fault.GitPushRejected
	case says("couldn't find remote ref", "not our ref", "unadvertised object"):
		return fault.GitRefNotFound
	}
	return fault.GitFailed
}

func (l *relay) serve(w http.ResponseWriter, req *http.Request, service string) {
	if service != "git-upload-pack" && (service != "git-receive-pack" || !l.mayPush) {
		http.NotFound(w, req)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	resp, err := l.forward(req, service)
	if err == nil {
		defer resp.Body.Close()
		w.Header().Set("Content-Type", resp.Header.Get("Content-Type"))
		_, err = io.Copy(w, l.download.Reader(resp.Body))
	}
	if err != nil {
		if req.Context().Err() == nil {
			if l.failure = err; fault.ReasonOf(err) == 0 {
				l.failure = l.remote.unreachable(err)
			}
		}
		panic(http.ErrAbortHandler)
	}
}

func (l *relay) forward(in *http.Request, service string) (*http.Response, error) {
	client := http.Client{Transport: signer{l.remote, l.transport}, CheckRedirect: checkRedirect}
	target, body := l.upstream.JoinPath(service).String(), in.Body
	if in.Method == http.MethodGet {
		target, body = l.upstream.JoinPath("info/refs").String()+"?service="+service, http.NoBody
	}
	out, err := http.NewRequestWithContext(in.Context(), in.Method, target, body)
	if err != nil {
		return nil, err
	}
	out.ContentLength = in.ContentLength
	for _, name := range []string{"Accept", "Content-Type", "Content-Encoding", "Git-Protocol", "User-Agent"} {
		out.Header[name] = in.Header[name]
	}
	resp, err := client.Do(out)
	if err != nil {
		return nil, l.remote.unreachable(errors.Unwrap(err))
	}
	if err := l.refusal(resp); err != nil {
		resp.Body.Close()
		return nil, err
	}
	if moved := resp.Request.URL; in.Method == http.MethodGet {
		l.upstream = &url.URL{Scheme: moved.Scheme, Host: moved.Host, Path: strings.TrimSuffix(moved.Path, "/info/refs")}
	}
	return resp, nil
}

func checkRedirect(req *http.Request, via []*http.Request) error {
	switch {
	case via[0].Method != http.MethodGet:
		return http.ErrUseLastResponse
	case len(via) > 5:
		return errors.New("it redirects too many times")
	case via[0].URL.Scheme == "https" && req.URL.Scheme != "https":
		return errors.New("it redirects from https to an unencrypted URL")
	}
	return nil
}

func (l *relay) refusal(resp *http.Response) error {
	switch status := resp.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		return fault.New(fault.GitAuthFailed, "%s refused access (HTTP %d); pass a credential that is allowed to do this", l.remote, status)
	case status == http.StatusNotFound || status == http.StatusGone:
		return fault.New(fault.GitRepositoryNotFound, "there is no repository at %s; check the URL, and pass a credential if it is private", l.remote)
	case status == http.StatusRequestEntityTooLarge:
		return fault.New(fault.GitPushRejected, "%s takes no push of this size (HTTP %d); leave out the large files", l.remote, status)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests || status == http.StatusRequestTimeout:
		return fault.New(fault.GitUnreachable, "%s answered HTTP %d; try again later", l.remote, status)
	case status != http.StatusOK:
		return fault.New(fault.GitFailed, "%s answered HTTP %d", l.remote, status)
	case !strings.HasPrefix(resp.Header.Get("Content-Type"), "application/x-git-"):
		return fault.New(fault.GitRepositoryNotFound, "%s does not speak git's smart HTTP protocol; use the repository's clone URL", l.remote)
	}
	return nil
}
