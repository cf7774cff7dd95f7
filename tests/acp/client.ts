// An editor built on the protocol's own SDK. Its arguments are the agent's command, and
// the model's half of the script is in ../acp_test.go.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Readable, Writable } from "node:stream";
import { pathToFileURL } from "node:url";
import * as acp from "@agentclientprotocol/sdk";
import { checked, checkers } from "./schema.js";

const cwd = process.cwd();
const picture = readFileSync("shot.png").toString("base64");

/** What an editor would show. */
class Thread {
  sessionId = "";
  readonly updates: acp.SessionUpdate[] = [];
  readonly calls = new Map<string, acp.ToolCallUpdate>();
  onUpdate?: (update: acp.SessionUpdate) => void;
  /** One for each permission request to come. It returns the name of the option to select. */
  readonly answers: ((request: acp.RequestPermissionRequest) => string)[] = [];

  take(update: acp.SessionUpdate): void {
    this.updates.push(update);
    if (update.sessionUpdate === "tool_call" || update.sessionUpdate === "tool_call_update") {
      const known = this.calls.get(update.toolCallId);
      assert.equal(known === undefined, update.sessionUpdate === "tool_call", `the call ${update.toolCallId} began twice, or never`);
      this.calls.set(update.toolCallId, { ...known, ...update });
    }
    this.onUpdate?.(update);
  }

  answer(request: acp.RequestPermissionRequest): acp.RequestPermissionResponse {
    assert.equal(this.calls.get(request.toolCall.toolCallId)?.status, "pending");
    const name = this.answers.shift()?.(request);
    const option = request.options.find((offered) => offered.name === name);
    assert.ok(option, `no option ${String(name)} in ${JSON.stringify(request)}`);
    return { outcome: { outcome: "selected", optionId: option.optionId } };
  }

  all<Kind extends acp.SessionUpdate["sessionUpdate"]>(kind: Kind) {
    return this.updates.filter((update): update is Extract<acp.SessionUpdate, { sessionUpdate: Kind }> => update.sessionUpdate === kind);
  }

  text(kind: "user_message_chunk" | "agent_message_chunk" | "agent_thought_chunk"): string {
    return this.all(kind).map(({ content }) => (content.type === "text" ? content.text : `<${content.type}>`)).join("");
  }

  call(title: string): acp.ToolCallUpdate {
    const found = [...this.calls.values()].find((call) => call.title === title);
    assert.ok(found, `no call ${title} among ${JSON.stringify([...this.calls.values()].map((call) => call.title))}`);
    return found;
  }

  /** The calls as they stand, without what a replay may tell in another way. */
  outline() {
    return [...this.calls.values()].map(({ toolCallId, kind, status, locations }) => ({ toolCallId, kind, status, locations: locations ?? [] }));
  }
}

function fatally<Result>(action: () => Result): Result {
  try {
    return action();
  } catch (failure) {
    // The SDK would only log what a handler throws.
    console.error(failure);
    process.exit(1);
  }
}

/** Starts the agent, does some work with it, and sees it exit. */
async function withAgent(work: (agent: acp.ClientContext, thread: Thread) => Promise<void>): Promise<Thread> {
  const [command, ...args] = process.argv.slice(2);
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const raw = acp.ndJsonStream(Writable.toWeb(child.stdin), Readable.toWeb(child.stdout) as ReadableStream<Uint8Array>);
  const [incoming, outgoing] = checkers();
  const sent = outgoing.readable.pipeTo(raw.writable);
  sent.catch(() => undefined); // A failure also fails the request that caused it.
  const thread = new Thread();
  await acp
    .client({ name: "test" })
    .onNotification("session/update", ({ params }) => {
      fatally(() => {
        thread.take(params.update);
      });
    })
    .onRequest("session/request_permission", ({ params }) => fatally(() => thread.answer(params)))
    .connectWith({ readable: raw.readable.pipeThrough(incoming), writable: outgoing.writable }, async (agent) => {
      const { agentCapabilities } = await agent.request("initialize", { protocolVersion: acp.PROTOCOL_VERSION, clientCapabilities: { session: { notices: {} } } });
      assert.ok(agentCapabilities?.loadSession && agentCapabilities.promptCapabilities?.image && agentCapabilities.sessionCapabilities?.list);
      await work(agent, thread);
    });
  child.stdin.end();
  assert.deepEqual(await exited, [0, null]);
  return thread;
}

async function prompt(agent: acp.ClientContext, thread: Thread, text: string, ...more: acp.ContentBlock[]): Promise<acp.PromptResponse> {
  const response = await agent.request("session/prompt", { sessionId: thread.sessionId, prompt: [{ type: "text", text }, ...more] });
  assert.equal(thread.answers.length, 0, "the editor was not asked");
  return response;
}

const valuesOf = (options?: acp.SessionConfigOption[] | null) => Object.fromEntries(options?.map((option) => [option.id, option.currentValue]) ?? []);

const live = await withAgent(async (agent, thread) => {
  const opened = await agent.request("session/new", { cwd, mcpServers: [{ name: "tracker", command: "/bin/false", args: [], env: [] }] });
  const sessionId = (thread.sessionId = opened.sessionId);
  assert.deepEqual(valuesOf(opened.configOptions), { mode: "chat", permission: "workspace-write", posture: "off", plan: "off", goal: "off", backend: "(default)" });
  const set = (configId: string, value: string) => agent.request("session/set_config_option", { sessionId, configId, value });
  const completes = async (text: string, ...more: acp.ContentBlock[]) => {
    const response = await prompt(agent, thread, text, ...more);
    assert.equal(response.stopReason, "end_turn");
    return response;
  };

  // A prompt with an image.
  await completes(
    "What is this?",
    { type: "image", mimeType: "image/png", data: picture },
    { type: "resource", resource: { uri: pathToFileURL("draft.txt").href, text: "an unsaved line" } },
    { type: "resource_link", name: "sum.txt", uri: pathToFileURL("sum.txt").href },
  );
  assert.deepEqual([thread.text("agent_thought_chunk"), thread.text("agent_message_chunk")], ["It is dark.", "A black picture."]);
  assert.ok(thread.all("agent_message_chunk").length > 1, "the reply was not streamed");
  assert.ok(thread.call("Read `shot.png`").content?.some((part) => part.type === "content" && part.content.type === "image"));
  assert.match(thread.all("notice")[0].title, /not used: tracker/);
  assert.match(thread.all("session_info_update")[0].title ?? "", /^What is this/);
  assert.ok(thread.all("usage_update")[0].used > 0);
  const commands = thread.all("available_commands_update")[0].availableCommands.map(({ name }) => name);
  assert.ok(commands.includes("goal") && commands.includes("undo") && !commands.includes("quit"));
  await assert.rejects(set("mode", "yolo"), { code: -32602 });

  // A permission request.
  thread.answers.push(({ toolCall, options }) => {
    assert.match(toolCall.title ?? "", /^Permission to `write \/.*note`$/);
    assert.deepEqual(options.map(({ kind }) => kind), ["allow_once", "allow_always", "reject_once"]);
    return "Allow for one call";
  });
  await completes("Leave a note.");

  // A question, and a plan's approval.
  await set("mode", "dev");
  assert.equal(valuesOf((await set("plan", "on")).configOptions).plan, "on");
  thread.answers.push(
    () => "plus",
    () => {
      assert.deepEqual(thread.all("plan").at(-1)?.entries, [{ content: "Fix the sum", priority: "medium", status: "pending" }]);
      assert.match(readFileSync("sum.txt", "utf8"), /a - b/);
      return "Approve revision 1";
    },
  );
  const fixed = await completes("Fix the sum.");
  const edit = thread.call("Edit `sum.txt`");
  assert.deepEqual(edit.content, [{ type: "diff", path: resolve("sum.txt"), oldText: "sum:\na - b\n", newText: "sum:\na + b\n" }]);
  assert.deepEqual([edit.kind, edit.status, edit.locations], ["edit", "completed", [{ path: resolve("sum.txt"), line: 2 }]]);
  assert.equal(thread.all("plan").at(-1)?.entries[0].status, "completed");
  assert.match(JSON.stringify(thread.call("Facts seen by the host: 1 check passed, 1 file changed").content), /passed +sh test.sh/);
  assert.match(JSON.stringify(fixed._meta?.["reins/result"]), /CHECK_STATUS_PASSED/);
  assert.equal(valuesOf(thread.all("config_option_update").at(-1)?.configOptions).plan, "off");

  // A Goal of two rounds, in one prompt.
  await set("goal", "on");
  await completes("Write two files.");
  assert.ok(existsSync("two.txt"));
  assert.match(thread.text("agent_message_chunk"), /```\n\n◆ Round 1\n\nOne\.\n\n◆ Round 2.*Goal complete/s);
  assert.deepEqual(thread.call("Write `one.txt`").content, [{ type: "diff", path: resolve("one.txt"), newText: "1\n" }]);
  thread.call("Facts of the whole Goal: 1 check stale, 2 files changed");

  // A cancel, as soon as a command's output shows.
  thread.onUpdate = (update) => {
    if (update.sessionUpdate === "tool_call_update" && !update.status && JSON.stringify(update.content).includes("working")) {
      void agent.notify("session/cancel", { sessionId });
    }
  };
  assert.equal((await prompt(agent, thread, "Work for long.")).stopReason, "cancelled");
  assert.equal(thread.call("Run `echo working; sleep 600`").status, "failed");
  assert.equal(thread.text("user_message_chunk"), "");
});

// A reload, in a new process.
await withAgent(async (agent, thread) => {
  const { sessions } = await agent.request("session/list", { cwd });
  assert.deepEqual(sessions.map(({ sessionId }) => sessionId), [live.sessionId]);
  const sessionId = (thread.sessionId = live.sessionId);
  const loaded = await agent.request("session/load", { sessionId, cwd, mcpServers: [] });
  assert.equal(valuesOf(loaded.configOptions).mode, "dev");
  assert.deepEqual(thread.outline(), live.outline());
  assert.deepEqual(thread.call("Edit `sum.txt`").content, live.call("Edit `sum.txt`").content);
  assert.equal(thread.text("agent_message_chunk").replaceAll("\n", ""), live.text("agent_message_chunk").replaceAll("\n", ""));
  assert.match(thread.text("user_message_chunk"), /^What is this\?.*<image>.*Leave a note\.Fix the sum\.plus.*Work for long\.$/s);
  assert.equal((await prompt(agent, thread, "Do you remember?")).stopReason, "end_turn");
  assert.match(thread.text("agent_message_chunk"), /I remember\.$/);
  await agent.request("session/set_title", { sessionId, title: "The sum" });
  await agent.request("session/close", { sessionId });
  await agent.request("session/resume", { sessionId, cwd });
  await agent.request("session/set_mode", { sessionId, modeId: "chat" });
  await agent.request("session/delete", { sessionId });
});

console.log(`${String(checked)} messages fit the schema`);
