import type { MessageInitShape } from "@bufbuild/protobuf";
import { createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { expect } from "@playwright/test";
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { AdminService } from "../../src/gen/reins/v1/admin_pb";
import { AuthService } from "../../src/gen/reins/v1/auth_pb";
import { SessionService, type SessionOptionsSchema } from "../../src/gen/reins/v1/session_pb";
import { WorkspaceService } from "../../src/gen/reins/v1/workspace_pb";
import { listen, scriptedModel, type Reply } from "./model";

const bin = resolve(import.meta.dirname, "../../../../bin");
export const programs = { reins: process.env.REINS_BIN ?? join(bin, "reins"), issuer: join(bin, "issuer") };

const baseConfig = `
[backends.scripted]
api = "openai-chat"
base_url = "MODEL/v1"
model = "scripted-model"
context_window = 10_000_000
prices = { input = 3.0, cached = 0.3, output = 15.0 }
[orchestration]
max_depth = 1
[network]
allow_private = ["127.0.0.1/32"]
[checks]
test = ["./test.sh"]
[modes.audit]
framing = "Report findings; change nothing."
preset = "look-only"
[permission_presets.look-only]
readonly = true
`;

type Options = Exclude<MessageInitShape<typeof SessionOptionsSchema>, { $typeName: string }>;

/** One user's machine: a fresh home, a scripted model, and the real binary. */
export class Reins {
  readonly top = realpathSync(mkdtempSync(join(tmpdir(), "reins-console-")));
  readonly env = { PATH: process.env.PATH, HOME: join(this.top, "home"), LANG: "C.UTF-8" };
  log = "";
  readonly #children: ChildProcess[] = [];
  #server?: ChildProcess;

  private constructor(
    readonly url: string,
    readonly model: Awaited<ReturnType<typeof scriptedModel>>,
  ) {}

  static async prepare(): Promise<Reins> {
    const model = await scriptedModel();
    const free = await listen(() => undefined);
    free.close();
    return new Reins(free.url, model);
  }

  /** Makes a folder with files, and returns its path. */
  folder(name: string, files: Record<string, string | Buffer> = {}): string {
    mkdirSync(join(this.top, name), { recursive: true });
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(join(this.top, name, path)), { recursive: true });
      writeFileSync(join(this.top, name, path), content, { mode: path.endsWith(".sh") ? 0o755 : 0o644 });
    }
    return join(this.top, name);
  }

  configure(more = ""): void {
    this.folder("home", { ".config/reins/reins.toml": baseConfig.replace("MODEL", this.model.url) + more });
  }

  #spawn(program: string, args: string[]) {
    const child = spawn(program, args, { env: this.env, cwd: this.top });
    child.stderr.on("data", (data: Buffer) => (this.log += data.toString()));
    this.#children.push(child);
    return child;
  }

  /** Starts a program, and returns the first line that it prints. */
  async firstLine(program: string, ...args: string[]): Promise<string> {
    for await (const line of createInterface(this.#spawn(program, args).stdout)) return line;
    throw new Error(`${program} printed nothing:\n${this.log}`);
  }

  async serve(): Promise<void> {
    const server = this.#spawn(programs.reins, ["serve", "--listen", new URL(this.url).host]);
    this.#server = server;
    const ready = () =>
      this.as()
        .sessions.listChoices({})
        .then(() => true);
    const settled = async () =>
      server.exitCode !== null ||
      (await Promise.resolve()
        .then(ready)
        .catch(() => false));
    await expect.poll(settled, { intervals: [50], timeout: 60_000 }).toBe(true);
    expect(server.exitCode, this.log).toBeNull();
  }

  async stop(signal: NodeJS.Signals, child = this.#server): Promise<void> {
    if (child?.exitCode !== null || child.signalCode !== null) return;
    child.kill(signal);
    await once(child, "exit");
  }

  async close(): Promise<void> {
    // A server waits for its turns to end, which one that a failed test left behind may never do.
    const impatience = setTimeout(() => this.#children.forEach((child) => child.kill("SIGKILL")), 5000);
    await Promise.all(this.#children.map((child) => this.stop("SIGINT", child)));
    clearTimeout(impatience);
    this.model.close();
    rmSync(this.top, { recursive: true, force: true, maxRetries: 5 });
  }

  get localKey(): string {
    return readFileSync(join(this.env.HOME, ".local/share/reins/local.key"), "utf8").trim();
  }

  /** The API, for a key. */
  as(key = this.localKey) {
    const transport = createConnectTransport({
      baseUrl: this.url,
      useBinaryFormat: true,
      interceptors: [
        (next) => (request) => {
          request.header.set("authorization", `Bearer ${key}`);
          return next(request);
        },
      ],
    });
    return {
      sessions: createClient(SessionService, transport),
      workspaces: createClient(WorkspaceService, transport),
      admin: createClient(AdminService, transport),
      auth: createClient(AuthService, transport),
    };
  }

  async create(options: Options = {}): Promise<string> {
    const session = { workspace: this.folder("project"), ...options };
    return (await this.as().sessions.createSession({ session })).session?.id ?? "";
  }

  /** Waits until a session is idle or needs a human. */
  async settle(sessionId: string): Promise<void> {
    const { sessions } = this.as();
    const cursor = (await sessions.getSession({ sessionId })).session?.cursor;
    for await (const { event } of sessions.watchSession({ sessionId, cursor, untilSettled: true })) {
      if (event?.kind.case === "result") return;
    }
  }

  async send(sessionId: string, text: string, ...replies: Reply[]): Promise<string> {
    this.model.will(...replies);
    await this.as().sessions.sendInput({ sessionId, text });
    await this.settle(sessionId);
    return sessionId;
  }

  async state(sessionId: string) {
    return (await this.as().sessions.getSession({ sessionId })).session;
  }

  async events(sessionId: string) {
    const all = [];
    for (let cursor = 0n; ;) {
      const page = await this.as().sessions.listEvents({ sessionId, cursor, pageSize: 1000 });
      all.push(...page.events);
      if ((cursor = page.nextCursor) === 0n) return all;
    }
  }
}
