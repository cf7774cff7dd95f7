package tests

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

const hookSecret = "whsec_ZHVtbXkta2V5LWZvci10ZXN0cy0wMTIzNDU2Nzg5"

// hookPost is one request to a receiver.
type hookPost struct {
	Headers map[string]string
	Body    string

	Type string
	Data struct {
		Tenant, Origin, Outcome string
		Seq                     uint64
		SessionID               string   `json:"session_id"`
		TurnID                  string   `json:"turn_id"`
		InputIDs                []string `json:"input_ids"`
		StopReason              string   `json:"stop_reason"`
		GoalRevision            uint64   `json:"goal_revision"`
		GoalReason              string   `json:"goal_reason"`
		InteractionID           string   `json:"interaction_id"`
		WaitingFor              string   `json:"waiting_for"`
	}
}

func (p hookPost) id() string { return p.Headers["webhook-id"] }

// String is the event's type and its words.
func (p hookPost) String() string {
	return strings.Join(strings.Fields(fmt.Sprintln(p.Type, p.Data.Outcome, p.Data.GoalReason, p.Data.WaitingFor)), " ")
}

// hookReceiver refuses connections until it is started.
type hookReceiver struct {
	t    *testing.T
	addr string

	mu    sync.Mutex
	posts []hookPost
}

func newHookReceiver(t *testing.T) *hookReceiver {
	return &hookReceiver{t: t, addr: harness.FreeAddr(t)}
}

// table configures it under a key such as "webhooks.bot".
func (r *hookReceiver) table(key string) string {
	return fmt.Sprintf("[%s]\nurl = \"http://%s/hook?token=in-the-url\"\nsecret_env = \"HOOK_SECRET\"\n", key, r.addr)
}

// start listens. answer, which may be nil, gets each request with its number from 1.
func (r *hookReceiver) start(answer func(n int, w http.ResponseWriter, req *http.Request)) *hookReceiver {
	listener, err := net.Listen("tcp", r.addr)
	harness.Must(r.t, err)
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		body, err := io.ReadAll(req.Body)
		post := hookPost{Headers: map[string]string{}, Body: string(body)}
		if err != nil || json.Unmarshal(body, &post) != nil {
			return // its sender was killed
		}
		for name := range req.Header {
			post.Headers[strings.ToLower(name)] = req.Header.Get(name)
		}
		r.mu.Lock()
		r.posts = append(r.posts, post)
		n := len(r.posts)
		r.mu.Unlock()
		if answer != nil {
			answer(n, w, req)
		}
	})}
	go func() { _ = server.Serve(listener) }()
	r.t.Cleanup(func() { _ = server.Close() })
	return r
}

func (r *hookReceiver) all() []hookPost {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.posts)
}

func (r *hookReceiver) wait(n int) []hookPost {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint(n, " deliveries"), func() bool { return len(r.all()) >= n })
	return r.all()
}

// want waits for as many deliveries as there are events, and compares all that have come.
func (r *hookReceiver) want(events ...string) []hookPost {
	r.t.Helper()
	posts := r.wait(len(events))
	if got, want := fmt.Sprintf("%q", posts), fmt.Sprintf("%q", events); got != want {
		r.t.Fatalf("got  %s\nwant %s", got, want)
	}
	return posts
}

// hookVerifier returns a function that counts the posts which the standardwebhooks package of npm accepts under a secret.
func hookVerifier(t *testing.T) func(secret string, posts []hookPost) int {
	dir := os.Getenv("REINS_TEST_MCP_DIR")
	if dir == "" || !harness.DirAt(t, dir).Has("node_modules/standardwebhooks") {
		testkit.Missing(t, "REINS_TEST_MCP_DIR, a folder in which npm has installed standardwebhooks")
	}
	node := harness.Program(t, "node")
	return func(secret string, posts []hookPost) (accepted int) {
		t.Helper()
		input, err := json.Marshal(posts)
		harness.Must(t, err)
		cmd := exec.Command(node, "-e", `
			const hook = new (require("standardwebhooks").Webhook)(process.argv[1]);
			const accepts = (post) => { try { return hook.verify(post.Body, post.Headers).type === post.Type } catch { return false } };
			console.log(JSON.parse(require("fs").readFileSync(0)).filter(accepts).length)`, secret)
		cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{}, bytes.NewReader(input)
		_, err = fmt.Sscan(harness.Run(t, cmd).Want(0).Stdout, &accepted)
		harness.Must(t, err)
		return accepted
	}
}
