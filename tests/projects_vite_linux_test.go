package tests

import (
	"bufio"
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/reins/reins/internal/pgtest"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/internal/testkit"
	"github.com/reins/reins/tests/harness"
)

// viteTest wants the page's script to hold the text in WANT, and PostgreSQL to answer.
const viteTest = `import assert from "node:assert"
import pg from "pg"
const script = await (await fetch("http://localhost:" + process.env.PORT + "/main.ts")).text()
assert(script.includes(process.env.WANT) && !script.includes(": string"), script)
const db = new pg.Client({ host: "localhost", user: "reins", database: "postgres" })
await db.connect()
assert.equal((await db.query("select 6 * 7 as n")).rows[0].n, 42)
await db.end()
`

func TestRealProjectsServeViteToTheHostAndReachItsPostgreSQL(t *testing.T) {
	t.Parallel()
	project := realProject{programs: "npm", slow: true, install: "npm install", files: map[string]string{
		".gitignore":   "node_modules\n",
		"package.json": `{"type": "module", "scripts": {"dev": "vite", "test": "node test.js"}, "devDependencies": {"vite": "5.4.11", "pg": "8.13.1"}}`,
		"index.html":   `<h1>The app</h1><script type="module" src="/main.ts"></script>`,
		"main.ts":      `document.title = "first" as string`,
		"test.js":      viteTest,
	}}
	for _, remote := range []bool{false, true} {
		t.Run(fmt.Sprint("server=", remote), func(t *testing.T) {
			t.Parallel()
			env := project.installed(t)
			port, database := portOf(harness.FreeAddr(t)), portOf(harness.FreeAddr(t))
			pgtest.StartOnLoopback(t, database)
			flags := []string{"--allow-port", database}
			if remote {
				flags = []string{"--server", env.Serve(flags...).Addr}
			}
			test := fmt.Sprintf("export PORT=%s PGPORT=%s; ", port, database)
			out := whileTheAgentThinks(t, env, []pt.Call{
				backgroundCall("npm run dev -- --strictPort --port " + port),
				pt.Command(awaitPage(port)),
				pt.Command(test + "WANT=first npm test"),
				pt.Tool("write_file", pt.Args{"path": "next.ts", "content": `export const title: string = "second"`}),
				pt.Command("mv next.ts main.ts; sleep 35"), // longer than an idle sandbox is kept
				pt.Command(test + "WANT=second npm test"),
			}, func() {
				harness.Contains(t, hostGet(port, "/"), "The app", "/@vite/client")
				harness.Contains(t, hostGet(port, "/main.ts"), `title = "second"`)
				wantHotReload(t, port, func() { env.Workspace.Write("index.html", "<h1>Changed</h1>") })
			}, append(flags, "--publish", port, "--json")...)
			out.Events().WantCalls(t, harness.OK, harness.OK, harness.OK, harness.OK, harness.OK, harness.OK)
		})
	}
}

// wantHotReload opens Vite's WebSocket, as a browser would, and waits to be told of a change.
func wantHotReload(t *testing.T, port string, change func()) {
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	harness.Must(t, err)
	defer conn.Close()
	harness.Must(t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n",
		"Sec-WebSocket-Version: 13\r\nSec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nSec-WebSocket-Protocol: vite-hmr\r\n\r\n")
	messages := bufio.NewReader(conn)
	for _, want := range []string{"connected", "full-reload"} {
		text, err := messages.ReadString('}')
		harness.Must(t, err)
		harness.Contains(t, text, want)
		change()
	}
}
