package tests

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/internal/pgtest"
	"github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// pageJob serves a page on a port, at the address that is given.
func pageJob(address, port string) string {
	return fmt.Sprintf(`node -e 'require("http").createServer((_, r) => r.end("from the job")).listen(%s, "%s")'`, port, address)
}

func awaitPage(port string) string {
	return "until curl -sf http://localhost:" + port + "; do sleep .05; done"
}

// hostGet returns a page from the host's loopback, or the error's text.
func hostGet(port, path string) string {
	resp, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Get("http://127.0.0.1:" + port + path)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	return fmt.Sprint(string(body), err)
}

// whileTheAgentThinks runs `reins run`, in which the agent takes the steps. It then calls
// meanwhile, before the model's last reply, and returns what the command printed.
func whileTheAgentThinks(t *testing.T, env *harness.Env, steps []providertest.Call, meanwhile func(), flags ...string) harness.Output {
	t.Helper()
	asked, hold := env.Model.Count(), make(chan struct{})
	for _, step := range steps {
		env.Model.Enqueue(providertest.Calls(step))
	}
	env.Model.Enqueue(providertest.Reply{Text: "Done.", Hold: hold})
	cmd, done := env.Command(append([]string{"run", "Go on."}, flags...)...), make(chan harness.Output, 1)
	go func() { done <- harness.Run(t, cmd) }()
	env.Model.Wait(asked + len(steps) + 1)
	meanwhile()
	close(hold)
	return (<-done).Want(0)
}

func TestPublishBringsAJobsPortToTheHost(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	harness.Program(t, "curl")
	for name, start := range map[string]func(*harness.Env) []string{
		"in process": func(*harness.Env) []string { return nil },
		"server":     func(env *harness.Env) []string { return []string{"--server", env.Serve().Addr} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			port, other, idle := portOf(harness.FreeAddr(t)), portOf(harness.FreeAddr(t)), portOf(harness.FreeAddr(t))
			steps := []providertest.Call{backgroundCall(pageJob("localhost", port)), providertest.Command(awaitPage(port))}
			flags := start(env)
			whileTheAgentThinks(t, env, steps, func() { harness.Contains(t, hostGet(port, "/"), "refused") }, flags...)
			out := whileTheAgentThinks(t, env, steps, func() {
				harness.Contains(t, hostGet(port, "/")+hostGet(other, "/"), "from the job<nil>from the job<nil>")
				for range 3 {
					hostGet(idle, "/")
				}
			}, append(flags, "--publish", port, "--publish", other+":"+port, "--publish", idle)...)
			if strings.Count(out.Stderr, "--publish "+idle+": nothing listens on port "+idle) != 1 {
				t.Errorf("it did not say once that nothing listens:\n%s", out)
			}
		})
	}
}

func TestPublishLeavesItsPortToAJobThatHasNoSandbox(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	env, port := harness.New(t, ""), portOf(harness.FreeAddr(t))
	whileTheAgentThinks(t, env, []providertest.Call{backgroundCall(pageJob("127.0.0.1", port))}, func() {
		testkit.Eventually(t, "the page", func() bool { return hostGet(port, "/") == "from the job<nil>" })
	}, "--permission", "full-access", "--publish", port)
	listen := fmt.Sprintf(`!node -e 'require("net").createServer().listen(%s, "127.0.0.1", () => process.exit())'`, port)
	chat := env.Pipe("/publish "+port+"\n"+listen+"\n", "chat", "--permission", "full-access", "--publish", port).Want(0)
	harness.Contains(t, chat.Stdout, "http://localhost:"+port+" already")
}

func TestABadOrTakenPortIsNamedAndStartsNoWork(t *testing.T) {
	t.Parallel()
	env := harness.New(t, "")
	taken, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	defer taken.Close()
	port, free := portOf(taken.Addr().String()), portOf(harness.FreeAddr(t))
	env.CLI("run", "--publish", port, "Go on.").Want(2, "--publish "+port, "port "+port+" is taken")
	for _, bad := range []string{"0", "65536", "http", "1:2:3", ""} {
		env.CLI("run", "--publish", bad, "Go on.").Want(2, "--publish", "1 to 65535")
		env.CLI("run", "--allow-port", bad, "Go on.").Want(2, "--allow-port", "1 to 65535")
	}
	env.CLI("run", "--allow-port", port, "--server", taken.Addr().String(), "Go on.").Want(2, "--allow-port", "host_ports")
	chat := env.Pipe("/publish "+port+"\n/publish "+free+"\n/publish off\n", "chat").Want(2, "/publish "+port+": port "+port+" is taken")
	harness.Contains(t, chat.Stdout, "http://localhost:"+free+" leads to", "No port is published")
	for _, list := range []string{"[0]", "[70000]", "['5432']", "5432"} {
		env.Config = "network.host_ports = " + list
		env.CLI("config", "check").Want(2, "network.host_ports", "1 to 65535")
	}
	if env.Model.Count() != 0 {
		t.Error("the model was asked")
	}
}

// forward sends data to a session's port, finishes sending, and returns all that comes back.
func forward(t *testing.T, c *harness.Client, session string, port uint32, data []byte) ([]byte, error) {
	stream, err := c.Sessions.ForwardPort(harness.Context(t))
	harness.Must(t, err)
	go func() {
		_ = stream.Send(&reinsv1.ForwardPortRequest{SessionId: session, Port: port, Data: data[:1]})
		_ = stream.Send(&reinsv1.ForwardPortRequest{Data: data[1:]})
		_ = stream.CloseSend()
	}()
	var got []byte
	for {
		resp, err := stream.Recv()
		if got = append(got, resp.GetData()...); errors.Is(err, io.EOF) {
			return got, nil
		} else if err != nil {
			return got, err
		}
	}
}

// forwardLines is forward in plain JSON over HTTP/1.1. It sends the data only after the first answer.
func forwardLines(t *testing.T, server *harness.Server, key, session string, port uint32, data []byte) (got []byte) {
	body, requests := io.Pipe()
	defer requests.Close()
	req, err := http.NewRequestWithContext(harness.Context(t), http.MethodPost, "http://"+server.Addr+reinsv1.SessionService_ForwardPort_FullMethodName, body)
	harness.Must(t, err)
	req.Header = http.Header{"Authorization": {"Bearer " + key}, "Content-Type": {"application/json"}}
	go fmt.Fprintf(requests, `{"sessionId": %q, "port": %d}`, session, port)
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	harness.Must(t, err)
	defer resp.Body.Close()
	go func() { requests.CloseWithError(json.NewEncoder(requests).Encode(map[string][]byte{"data": data})) }()
	for lines := json.NewDecoder(resp.Body); lines.More(); {
		var line struct{ Data []byte }
		harness.Must(t, lines.Decode(&line))
		got = append(got, line.Data...)
	}
	return got
}

func TestForwardPortReachesItsOwnSessionsJobThroughAnyReplica(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	url, pages := networkSite(t)
	env := harness.New(t, "[tenants.red]\nnetwork.host_ports = ["+portOf(url)+"]\n[tenants.blue]")
	cluster := env.Cluster(harness.Replicas{Session: 2, Dispatch: 2})
	redClient, red := tenantSession(cluster.Session[0], "red")
	// It answers only when it has been sent everything.
	ownJob(t, redClient, red, `node -e 'require("net").createServer({allowHalfOpen: true}, c => {
		const all = []; c.on("data", d => all.push(d)).on("end", () => c.end(Buffer.concat(all))) }).listen(4000)'`)
	data := make([]byte, 1<<20)
	_, _ = rand.Read(data)
	testkit.Eventually(t, "the job to listen", func() bool {
		_, err := forward(t, redClient, red.ID, 4000, data[:1])
		return err == nil
	})
	for _, replica := range cluster.Session {
		for range 3 {
			if got, err := forward(t, replica.Dial(redClient.Key), red.ID, 4000, data); err != nil || !bytes.Equal(got, data) {
				t.Fatalf("%d of %d bytes came back: %v", len(got), len(data), err)
			}
		}
	}
	for _, protocol := range []string{"connect", "connect-json", "grpc-web"} {
		web := cluster.Session[1].Over(harness.Wire{Protocol: protocol, HTTP: "2"}).Dial(redClient.Key)
		if got, err := forward(t, web, red.ID, 4000, data); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s: %d of %d bytes came back: %v", protocol, len(got), len(data), err)
		}
	}
	for _, replica := range cluster.Session {
		if got := forwardLines(t, replica, redClient.Key, red.ID, 4000, data); !bytes.Equal(got, data) {
			t.Errorf("plain JSON: %d of %d bytes came back", len(got), len(data))
		}
	}
	blueClient, blue := tenantSession(cluster.Session[0], "blue")
	_, err := forward(t, blueClient, red.ID, 4000, data)
	harness.WantReason(t, err, "NOT_FOUND")
	_, err = forward(t, blueClient, blue.ID, 4000, data)
	harness.WantReason(t, err, "PORT_CLOSED", "port 4000")

	var hosts uint32
	_, _ = fmt.Sscan(portOf(url), &hosts)
	for c, s := range map[*harness.Client]*harness.Session{redClient: red, blueClient: blue} {
		_, err = forward(t, c, s.ID, hosts, []byte("GET / HTTP/1.0\r\n\r\n"))
		harness.WantReason(t, err, "PORT_CLOSED")
	}
	_, err = forward(t, redClient, red.ID, 1<<16+4000, data)
	harness.WantReason(t, err, "INVALID_ARGUMENT")
	if pages.Load() != 0 {
		t.Error("a port of the host was forwarded")
	}
}

func TestAPublishedConnectionOutlivesItsTurnAndDoesNotHoldUpAStop(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	env := harness.New(t, "server.drain_timeout = '1h'")
	srv := env.Serve()
	s, port := srv.NewSession(nil), portOf(harness.FreeAddr(t))
	ownJob(t, srv.Client, s, pageJob("127.0.0.1", "3000"))
	publish := env.Command("sessions", "publish", "--server", srv.Addr, s.ID, port+":3000")
	harness.Must(t, publish.Start())
	testkit.Eventually(t, "the page", func() bool { return hostGet(port, "/") == "from the job<nil>" })
	open, err := net.Dial("tcp", "127.0.0.1:"+port)
	harness.Must(t, err)
	defer open.Close()
	fmt.Fprint(open, "GET / HTTP/1.1\r\nHost: localhost\r\n\r\nGET /")
	_, err = open.Read(make([]byte, 1))
	harness.Must(t, cmp.Or(err, open.SetReadDeadline(time.Now().Add(testkit.Patience))))
	srv.Stop()
	if _, err := io.ReadAll(open); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Error("the connection stayed open")
	}
	harness.Must(t, publish.Process.Signal(os.Interrupt))
	_ = publish.Wait()
}

// openPort connects to a session's port, once a job listens there.
func openPort(ctx context.Context, t *testing.T, c *harness.Client, s *harness.Session, port uint32) (stream reinsv1.SessionService_ForwardPortClient) {
	testkit.Eventually(t, "the job to listen", func() bool {
		var err error
		stream, err = c.Sessions.ForwardPort(ctx)
		harness.Must(t, err)
		_ = stream.Send(&reinsv1.ForwardPortRequest{SessionId: s.ID, Port: port})
		_, err = stream.Recv()
		return err == nil
	})
	return stream
}

func TestARevokedKeysConnectionEndsWhicheverSideTalks(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	srv := harness.New(t, "[tenants.red]").Serve()
	member, s := tenantSession(srv, "red")
	ownJob(t, member, s, `node -e 'const serve = require("net").createServer
		serve(c => c.on("error", () => {}).resume()).listen(4000)
		serve(c => { c.on("error", () => {}); setInterval(() => c.write("."), 100) }).listen(4001)'`)
	issued := harness.Call(t, srv.Admin.CreateKey, &reinsv1.CreateKeyRequest{Tenant: "red", Name: "leaver", Role: reinsv1.Role_ROLE_MEMBER})
	leaver := srv.Dial(issued.GetSecret())
	writing, reading := openPort(harness.Context(t), t, leaver, s, 4000), openPort(harness.Context(t), t, leaver, s, 4001)
	harness.Call(t, srv.Admin.RevokeKey, &reinsv1.RevokeKeyRequest{Tenant: "red", KeyId: issued.GetKey().GetId()})
	testkit.Eventually(t, "sending to fail", func() bool { return writing.Send(&reinsv1.ForwardPortRequest{Data: []byte(".")}) != nil })
	for _, stream := range []reinsv1.SessionService_ForwardPortClient{writing, reading} {
		var err error
		for err == nil {
			_, err = stream.Recv()
		}
		harness.WantReason(t, err, "UNAUTHENTICATED")
	}
}

func TestAForwardedConnectionEndsWithItsClientAndWithItsDispatch(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	env := harness.New(t, "server.drain_timeout = '1h'")
	cluster := env.Cluster(harness.Replicas{})
	srv := cluster.Session[0]
	s := srv.NewSession(nil)
	// It answers when a client has finished, and never closes a connection.
	ownJob(t, srv.Client, s, `node -e 'require("net").createServer({allowHalfOpen: true}, c => c.on("end", () => c.write("bye")).resume()).listen(4000)'`)
	ctx, leave := context.WithCancel(harness.Context(t))
	halfClosed := openPort(ctx, t, srv.Client, s, 4000)
	harness.Must(t, halfClosed.CloseSend())
	_, err := halfClosed.Recv()
	harness.Must(t, err)
	leave()
	// Dispatch's socket is in FIN_WAIT2, and has no inode once it is closed.
	testkit.Eventually(t, "dispatch to close its socket", func() bool {
		held := ownCommand(t, srv.Client, s, `awk '$3 ~ /:0FA0$/ && $10 != 0 { n++ } END { print "held:" n+0 }' /proc/net/tcp`)
		return strings.Contains(held.GetCommandResult().GetOutput(), "held:0")
	})

	idle := openPort(harness.Context(t), t, srv.Client, s, 4000)
	cluster.Dispatch[0].Stop()
	_, err = idle.Recv()
	harness.WantReason(t, err, "PORT_CLOSED", "is stopping")
}

func TestCommandsReachAPostgreSQLOnTheHostOnlyWithAllowPort(t *testing.T) {
	t.Parallel()
	harness.Program(t, "psql")
	port, idle := portOf(harness.FreeAddr(t)), portOf(harness.FreeAddr(t))
	pgtest.StartOnLoopback(t, port)
	query := "psql -h localhost -U reins -d postgres -Atc 'select 6 * 7' -p "
	for _, tier := range []string{"namespaces", "landlock"} {
		env := harness.New(t, fmt.Sprintf("sandbox.tier = %q", tier))
		run := func(port string, flags ...string) harness.Events {
			env.Model.Enqueue(providertest.Run(query+port), providertest.Say("Done."))
			return env.CLI(append([]string{"run", "--json", "Go on."}, flags...)...).Want(0).Events()
		}
		harness.Contains(t, run(port).WantCalls(t, harness.Failed)[0].GetOutput(), "--allow-port "+port)
		harness.Contains(t, run(port, "--allow-port", port).WantCalls(t, harness.OK)[0].GetOutput(), "42")
		harness.Contains(t, env.Model.Last().LastUser(), "lead to the host, for commands that are online: "+port)
		harness.Contains(t, run(idle, "--allow-port", idle).WantCalls(t, harness.Failed)[0].GetOutput(), "port "+idle+" of the host", "nothing listens")
		if said := run(idle).WantCalls(t, harness.Failed)[0].GetOutput(); strings.Contains(said, "--allow-port") {
			t.Errorf("%s: a port that nobody listens on got a hint: %s", tier, said)
		}
	}
}

func TestNoNarrowerProfileOrOtherTenantGainsFromAnAllowedPort(t *testing.T) {
	t.Parallel()
	harness.Program(t, "curl")
	harness.Program(t, "node")
	url, pages := networkSite(t)
	env := harness.New(t, "network.host_ports = ["+portOf(url)+"]\nmodes.offline.preset = 'offline'\npermission_presets.offline.deny = ['*']\n[tenants.plain]")
	srv, get := env.Serve(), "curl -sSf "+url
	for _, narrower := range []*reinsv1.Controls{
		{Permission: reinsv1.PermissionLevel_PERMISSION_LEVEL_READ_ONLY}, {PlanGateClosed: true}, {Posture: "offline"},
		{Prohibitions: &reinsv1.Prohibitions{Hosts: []string{"localhost"}}},
	} {
		wantCommand(t, ownCommand(t, srv.Client, srv.NewSession(&reinsv1.SessionOptions{Controls: narrower}), get), harness.Failed, "the controls keep this command from it")
	}
	plainClient, plain := tenantSession(srv, "plain")
	wantCommand(t, ownCommand(t, plainClient, plain, get), harness.Failed, "network.host_ports")
	if pages.Load() != 0 {
		t.Fatal("the site was reached")
	}

	s := srv.NewSession(nil)
	wantCommand(t, ownCommand(t, srv.Client, s, get), harness.OK, "The page")
	wantCommand(t, ownCommand(t, srv.Client, s, pageJob("127.0.0.1", portOf(url))), harness.Failed, "leads to the host")
	harness.Contains(t, harness.Call(t, srv.Admin.ListAuditRecords, &reinsv1.ListAuditRecordsRequest{SessionId: s.ID}).String(), "host_port:"+portOf(url))
	harness.Contains(t, env.CLI("audit", "--server", srv.Addr).Want(0).Stdout, "reach port "+portOf(url)+" of the host")
	ownJob(t, srv.Client, s, "sleep 600")
	env.Config = strings.Replace(env.Config, portOf(url), "", 1)
	srv.Reload()
	wantCommand(t, ownCommand(t, srv.Client, s, get), harness.Failed)
	testkit.Eventually(t, "the job that had the port to end", func() bool {
		ownCommand(t, srv.Client, s, "true")
		return strings.Contains(s.History().String(), "no longer allowed: sleep 600")
	})
}

func TestTerminalRunsAUsersServerAndPublishesIt(t *testing.T) {
	t.Parallel()
	harness.Program(t, "node")
	port := portOf(harness.FreeAddr(t))
	term := openTerminal(t, harness.New(t, ""), 120)
	term.send("/publish " + port + ":3000")
	term.await("http://localhost:" + port + " leads to port 3000")
	hostGet(port, "/")
	term.await("nothing listens on port 3000")
	term.send("!seq 101 112; " + pageJob("localhost", "3000") + " &")
	term.await("$ seq 101 112", "exit 0", "106")
	testkit.Eventually(t, "the page", func() bool { return hostGet(port, "/") == "from the job<nil>" })
}
