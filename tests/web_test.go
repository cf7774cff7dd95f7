package tests

import (
	"archive/zip"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/certtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// serveOver starts a server, behind TLS if the wire has settings for it, and returns it with a client on that wire.
func serveOver(env *harness.Env, wire harness.Wire) *harness.Server {
	if wire.TLS == nil {
		return env.Serve().Over(wire)
	}
	ca := certtest.NewCA(env.T)
	files := ca.Issue("api")
	env.Config += fmt.Sprintf("\n[server.tls]\ncert = %q\nkey = %q\n", files.Cert, files.Key)
	pem, err := os.ReadFile(ca.File)
	harness.Must(env.T, err)
	wire.TLS = &tls.Config{ServerName: "api", RootCAs: x509.NewCertPool()}
	wire.TLS.RootCAs.AppendCertsFromPEM(pem)
	process := env.Process("serve")
	process.Launch()
	testkit.Eventually(env.T, "the server serves", func() bool { return strings.Contains(process.Log(), "msg=serving") })
	return (&harness.Server{Process: process, Client: process.Dial(env.LocalKey())}).Over(wire)
}

// webWires has each protocol with TLS and without, and each way for a connection to begin.
func webWires() []harness.Wire {
	secure := &tls.Config{}
	return []harness.Wire{
		{Protocol: "connect-json", HTTP: "1"},
		{Protocol: "connect-json", HTTP: "1", TLS: secure},
		{Protocol: "connect", HTTP: "2"},
		{Protocol: "connect", HTTP: "2", TLS: secure},
		{Protocol: "grpc-web", HTTP: "1"},
		{Protocol: "grpc-web", HTTP: "12", TLS: secure},
		{Protocol: "grpc", HTTP: "12", TLS: secure},
	}
}

// storedZip does not compress, so the archive is as large as its content.
func storedZip(t *testing.T, name, content string) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	file, err := w.CreateHeader(&zip.FileHeader{Name: name})
	harness.Must(t, err)
	_, _ = io.WriteString(file, content)
	harness.Must(t, w.Close())
	return archive.Bytes()
}

func TestEveryKindOfCallWorksOnEveryWire(t *testing.T) {
	t.Parallel()
	for _, wire := range webWires() {
		t.Run(wire.String(), func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "", providertest.Run("wc -c < big"), providertest.Say("Counted."))
			server := serveOver(env, wire)

			feed, err := server.Sessions.WatchTenant(harness.Context(t), &reinsv1.WatchTenantRequest{})
			harness.Must(t, err)
			if header, _ := feed.Header(); len(header.Get("reins-cursor")) != 1 {
				t.Errorf("a feed with nothing to send has no cursor: %v", header)
			}

			// It is past every window of flow control, and is sent with the connection's first request or soon after.
			archive := storedZip(t, "big", strings.Repeat("x", 3<<20))
			upload, err := server.Dial(server.Key).Workspaces.UploadWorkspace(harness.Context(t))
			harness.Must(t, err)
			harness.Must(t, upload.Send(&reinsv1.UploadWorkspaceRequest{Chunk: archive[:1<<20]}))
			harness.Must(t, upload.Send(&reinsv1.UploadWorkspaceRequest{Chunk: archive[1<<20:]}))
			uploaded, err := upload.CloseAndRecv()
			harness.Must(t, err)

			run, err := server.Sessions.Run(harness.Context(t), &reinsv1.RunRequest{Session: &reinsv1.SessionOptions{Workspace: uploaded.GetWorkspace().GetId()}, Prompt: "Count."})
			harness.Must(t, err)
			events := harness.ToResult(t, run)
			harness.Contains(t, events.WantCalls(t, harness.OK)[0].GetOutput(), fmt.Sprint(3<<20))
			if _, err := run.Recv(); err != io.EOF { //nolint:errorlint // gRPC returns it as it is.
				t.Errorf("after the result: %v", err)
			}
			if change, err := feed.Recv(); !strings.Contains(change.String(), events[0].GetSessionId()) {
				t.Errorf("the feed has %v, %v", change, err)
			}

			_, err = server.Sessions.GetSession(harness.Context(t), &reinsv1.GetSessionRequest{SessionId: "ses_none"})
			if harness.WantReason(t, err, "NOT_FOUND"); status.Code(err) != codes.NotFound {
				t.Errorf("code %v", status.Code(err))
			}

			server.Stop()
			for err = nil; err == nil; {
				_, err = feed.Recv()
			}
			if status.Code(err) != codes.Unavailable {
				t.Errorf("a stream that a stop ends must say to try again: %v", err)
			}
		})
	}
}

func TestCurlCallsWithPlainJSON(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "", providertest.Run("cat notes"), providertest.Say("Read."))
	server := env.Serve()
	curl := func(method, body string, more ...string) string {
		args := append([]string{"-sS", "--noproxy", "*", "-w", " => %{http_code}", "--data-binary", "@-", "http://" + server.Addr + "/reins.v1." + method}, more...)
		if len(more) == 0 {
			args = append(args, "-H", "Authorization: Bearer "+server.Key, "-H", "Content-Type: application/json")
		}
		cmd := exec.Command(harness.Program(t, "curl"), args...)
		cmd.Stdin = strings.NewReader(body)
		return harness.Run(t, cmd).Want(0).Stdout
	}

	archive := storedZip(t, "notes", "from the archive")
	chunk := func(part []byte) string { return `{"chunk": "` + base64.StdEncoding.EncodeToString(part) + "\"}\r\n" }
	var made struct{ Workspace struct{ ID string } }
	harness.Must(t, json.NewDecoder(strings.NewReader(curl("WorkspaceService/UploadWorkspace", "\ufeff"+chunk(archive[:20])+"\r\n"+chunk(archive[20:])))).Decode(&made))

	lines := strings.Split(curl("SessionService/Run", `{"session": {"workspace": "`+made.Workspace.ID+`"}, "prompt": "Read it."}`), "\n")
	for _, line := range lines[:len(lines)-1] {
		if !json.Valid([]byte(line)) {
			t.Errorf("not a line of JSON: %s", line)
		}
	}
	harness.Contains(t, strings.Join(lines, ""), "from the archive", " => 200")
	harness.Contains(t, lines[len(lines)-2], `"result"`, "Read.")

	for _, c := range []struct {
		method, body string
		more, want   []string
	}{
		{"SessionService/ListSessions", "", nil, []string{made.Workspace.ID, "=> 200"}},
		{"SessionService/ListSessions", "\ufeff{\r\n\"page_size\": 1}\r\n", nil, []string{made.Workspace.ID, "=> 200"}},
		{"SessionService/CreateSession", `{"session": {"workspace": "` + made.Workspace.ID + `", "permision": "PERMISSION_LEVEL_READ_ONLY"}}`, nil, []string{"permision", "=> 400"}},
		{"SessionService/Run", `{"promt": "Go."}`, nil, []string{"promt", "=> 400"}},
		{"SessionService/Run", `{"prompt": "Go."} {}`, nil, []string{"invalid_argument", "=> 400"}},
		{"SessionService/Run", `{"prompt": "` + strings.Repeat("x", 32<<20) + `"}`, nil, []string{"limit", "=> 429"}},
		{"SessionService/WatchSession", `{"sessionId": "ses_none"}`, nil, []string{"ERROR", "not_found", "=> 404"}},
		{"SessionService/ListSession", "{}", nil, []string{"no RPC", "=> 501"}},
		{"SessionService/ListSessions", "{}", []string{"-H", "Content-Type: application/json"}, []string{"Bearer KEY", "=> 401"}},
		{"SessionService/ListSessions", "{}", []string{"-H", "Authorization: Bearer " + server.Key}, []string{"application/json", "=> 400"}},
	} {
		harness.Contains(t, strings.ReplaceAll(curl(c.method, c.body, c.more...), "google.rpc.ErrorInfo", "ERROR"), c.want...)
	}
	if n := len(harness.Call(t, server.Sessions.ListSessions, &reinsv1.ListSessionsRequest{}).GetSessions()); n != 1 {
		t.Errorf("%d sessions, want only that of the good request", n)
	}
}

func webRequest(t *testing.T, server *harness.Server, verb, path, body string, headers ...string) *http.Response {
	req, err := http.NewRequestWithContext(harness.Context(t), verb, "http://"+server.Addr+path, strings.NewReader(body))
	harness.Must(t, err)
	req.Header.Set("Authorization", "Bearer "+server.Key)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	harness.Must(t, err)
	t.Cleanup(func() { resp.Body.Close() })
	return resp
}

func TestACompressedRequestIsUnpackedOnlyWithinItsCallersLimit(t *testing.T) {
	t.Parallel()
	server := harness.New(t, "").Serve()
	padded := func(spaces int) string {
		var packed strings.Builder
		w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
		_, _ = io.WriteString(w, strings.Repeat(" ", spaces)+"{}")
		harness.Must(t, w.Close())
		return packed.String()
	}
	small, large, huge := padded(100), padded(1<<20), padded(32<<20)
	for _, c := range []struct {
		path, body, key string
		want            int
	}{
		{"/reins.v1.SessionService/ListSessions", large, server.Key, http.StatusOK},
		{"/reins.v1.SessionService/ListSessions", huge, server.Key, http.StatusTooManyRequests},
		{"/reins.v1.SessionService/ListSessions", huge, "wrong", http.StatusUnauthorized},
		{"/reins.v1.SessionService/WatchTenant", large, server.Key, http.StatusOK},
		{"/reins.v1.SessionService/WatchTenant", huge, server.Key, http.StatusTooManyRequests},
		{"/reins.v1.SessionService/WatchTenant", "{}", server.Key, http.StatusBadRequest},
		{"/reins.v1.AuthService/GetSignInOptions", small, "", http.StatusOK},
		{"/reins.v1.AuthService/GetSignInOptions", large, "", http.StatusTooManyRequests},
		{"/grpc.health.v1.Health/Check", large, "", http.StatusTooManyRequests},
		{"/grpc.health.v1.Health/Watch", large, "", http.StatusTooManyRequests},
	} {
		if resp := webRequest(t, server, "POST", c.path, c.body, "Content-Encoding", "gzip", "Authorization", "Bearer "+c.key); resp.StatusCode != c.want {
			t.Errorf("%s, %d bytes: %s, want %d", c.path, len(c.body), resp.Status, c.want)
		}
	}
}

func TestAStreamOfLinesEndsWithItsError(t *testing.T) {
	t.Parallel()
	server := harness.New(t, "").Serve()
	s := server.NewSession(nil)
	lines := bufio.NewScanner(webRequest(t, server, "POST", "/reins.v1.SessionService/WatchSession", `{"sessionId": "`+s.ID+`"}`).Body)
	lines.Scan()
	harness.Contains(t, lines.Text(), "sessionCreated")
	server.Stop()
	var last struct {
		Error struct{ Code, Message string }
	}
	for lines.Scan() {
		harness.Must(t, json.Unmarshal(lines.Bytes(), &last))
	}
	if last.Error.Code != "unavailable" || last.Error.Message == "" {
		t.Errorf("the last line has %+v", last)
	}
}

func TestOnlyListedOriginsMayCall(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "[server]\ncors_origins = [\"HTTPS://Tools.example.com:443/\"]")
	server := env.Serve()
	const create = "/reins.v1.WorkspaceService/CreateWorkspace"
	for origin, allowed := range map[string]bool{
		"https://tools.example.com": true, "http://tools.example.com": false, "https://tools.example.com.invalid": false, "null": false,
	} {
		ahead := webRequest(t, server, "OPTIONS", create, "", "Origin", origin, "Access-Control-Request-Method", "POST", "Access-Control-Request-Headers", "authorization,content-type")
		call := webRequest(t, server, "POST", create, "{}", "Origin", origin)
		for _, resp := range []*http.Response{ahead, call} {
			if got := resp.Header.Get("Access-Control-Allow-Origin"); (got == origin) != allowed || got == "*" {
				t.Errorf("%s: allowed origin %q", origin, got)
			}
		}
		if body, _ := io.ReadAll(call.Body); (call.StatusCode == http.StatusOK) != allowed || strings.Contains(string(body), "server.cors_origins") == allowed {
			t.Errorf("%s: %s %s", origin, call.Status, body)
		}
	}
	if own := webRequest(t, server, "POST", create, "{}", "Origin", "http://"+server.Addr); own.StatusCode != http.StatusOK {
		t.Errorf("the server's own page: %s", own.Status)
	}
	if n := len(harness.Call(t, server.Workspaces.ListWorkspaces, &reinsv1.ListWorkspacesRequest{}).GetWorkspaces()); n != 2 {
		t.Errorf("%d workspaces, want those of the two allowed origins", n)
	}
	for _, bad := range []string{"*", "https://*.example.com", "tools.example.com", "https://example.com/app"} {
		harness.New(t, fmt.Sprintf("[server]\ncors_origins = [%q]", bad)).CLI("serve").Want(2, "server.cors_origins", bad)
	}
}

func TestAConnectionThatSaysNothingHoldsUpNeitherCallsNorTheStop(t *testing.T) {
	t.Parallel()
	server := harness.New(t, "").Serve()
	var silent []net.Conn
	for _, start := range []string{"", "PR", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "POST /reins.v1.SessionService/Run HTTP/1.1\r\n", "\x00\xff\x16garbage"} {
		conn, err := net.Dial("tcp", server.Addr)
		harness.Must(t, err)
		defer conn.Close()
		_, _ = io.WriteString(conn, start)
		silent = append(silent, conn)
	}
	server.Dial(server.Key).NewWorkspace()
	server.Over(harness.Wire{Protocol: "connect", HTTP: "2"}).NewWorkspace()
	server.Stop()
	for _, conn := range silent {
		_, _ = io.ReadAll(conn) // It returns because the server has gone.
	}
}
