// Package sampleremote is the outside world of the console's tour: a git
// remote to clone and push to, and a model server that refuses every request.
package sampleremote

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/cgi"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const maxPushBytes = 32 << 20

// Remote listens on loopback. Its URLs cannot be guessed, which keeps the machine's other users out.
type Remote struct {
	*http.Server
	URL, RefusingURL string
}

// Start commits the files in dir, and serves that repository.
func Start(dir string) (*Remote, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, errors.New("the console's tour clones and pushes a sample project, and there is no git on PATH; install git, or go straight to `reins console`")
	}
	// None of the user's settings, hooks or variables play a part.
	env := []string{"PATH=" + os.Getenv("PATH"), "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + os.DevNull}
	for _, args := range [][]string{
		{"init", "--initial-branch=main", "--template="},
		{"config", "http.receivepack", "true"},
		{"add", "--all"},
		{"-c", "user.name=Reins", "-c", "user.email=reins@localhost", "commit", "--message=Add the sample project"},
	} {
		cmd := exec.Command(git, args...)
		cmd.Dir, cmd.Env = dir, env
		if out, err := cmd.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("make the sample repository: %w: %s", err, bytes.TrimSpace(out))
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	root, mux := "/"+rand.Text(), http.NewServeMux()
	backend := &cgi.Handler{
		Path: git, Args: []string{"http-backend"}, Root: root, Stderr: io.Discard,
		Env: append(env, "GIT_PROJECT_ROOT="+filepath.Dir(dir), "GIT_HTTP_EXPORT_ALL=1"),
	}
	repository := root + "/" + filepath.Base(dir)
	mux.HandleFunc(repository+"/", func(w http.ResponseWriter, r *http.Request) {
		// CGI has no chunked requests.
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPushBytes))
		if err != nil {
			http.Error(w, err.Error(), http.StatusRequestEntityTooLarge)
			return
		}
		r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
		backend.ServeHTTP(w, r)
	})
	mux.HandleFunc("/model/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"error": {"message": "The tour's model server refuses every request, to show a failed turn."}}`, http.StatusBadRequest)
	})
	base := "http://" + listener.Addr().String()
	r := &Remote{Server: &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}, URL: base + repository, RefusingURL: base + "/model"}
	go func() { _ = r.Serve(listener) }() // It ends with Close.
	return r, nil
}
