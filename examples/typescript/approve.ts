// Runs a task over HTTP, asks you whenever the agent needs a human, and puts
// the host's facts beside the model's answer.
//
//   REINS_API_KEY=... node build/approve.js http://127.0.0.1:7070 WORKSPACE "Fix the tests."

import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

import { type MessageInitShape, toJsonString } from "@bufbuild/protobuf";
import { ConnectError, createClient } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";

import { ActionSchema } from "./gen/reins/v1/authority_pb.js";
import { type Event, Outcome, type Result } from "./gen/reins/v1/events_pb.js";
import { CheckStatus } from "./gen/reins/v1/facts_pb.js";
import { type AnswerSchema, type Interaction, PermissionAnswer } from "./gen/reins/v1/interaction_pb.js";
import { SessionService } from "./gen/reins/v1/session_pb.js";

const [baseUrl, workspace, prompt] = process.argv.slice(2);
const key = process.env.REINS_API_KEY;
if (!baseUrl || !workspace || !prompt || !key) {
  console.error("usage: REINS_API_KEY=KEY node build/approve.js URL WORKSPACE PROMPT");
  process.exit(2);
}

const sessions = createClient(
  SessionService,
  createConnectTransport({
    baseUrl,
    interceptors: [
      (next) => (request) => {
        request.header.set("authorization", `Bearer ${key}`);
        return next(request);
      },
    ],
  }),
);
const terminal = createInterface({ input: process.stdin });
const typed: AsyncIterator<string, undefined> = terminal[Symbol.asyncIterator]();

/** Prints a line. What a model or a tool wrote must not steer the terminal. */
function say(text: string): void {
  console.log(text.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}]/gu, "\uFFFD"));
}

/** Shows the calls in a stream, and returns the result that ends it. */
async function follow(stream: AsyncIterable<{ event?: Event | undefined }>): Promise<Result> {
  for await (const { event } of stream) {
    if (event?.kind.case === "toolStarted") {
      say(`calls ${event.kind.value.call?.name ?? ""}`);
    } else if (event?.kind.case === "result") {
      return event.kind.value;
    }
  }
  throw new Error("the stream ended with no result");
}

/** Returns the human's answer, or nothing if there is none to give. */
async function ask({ kind }: Interaction): Promise<MessageInitShape<typeof AnswerSchema> | undefined> {
  if (kind.case === "question") {
    say(kind.value.text);
    const { value } = await typed.next();
    return value ? { kind: { case: "text", value } } : undefined;
  }
  if (kind.case === "permission") {
    // The actions are the host's word for what a yes allows. The reason is only the model's.
    say(`Allow ${kind.value.actions.map((action) => toJsonString(ActionSchema, action)).join(", ")} once? [y/N]`);
    const { value } = await typed.next();
    const yes = value?.trim().toLowerCase() === "y";
    return { kind: { case: "permission", value: yes ? PermissionAnswer.ONCE : PermissionAnswer.DENY } };
  }
  return undefined;
}

async function work(): Promise<boolean> {
  // A request id makes a call safe to send again.
  const { session } = await sessions.createSession({ requestId: randomUUID(), session: { workspace } });
  const sessionId = session?.id ?? "";
  let result = await follow(sessions.run({ requestId: randomUUID(), sessionId, prompt }));
  while (result.pending) {
    const answer = await ask(result.pending);
    if (!answer) {
      say(`Session ${sessionId} still waits for an answer.`);
      return false;
    }
    await sessions.answerInteraction({ requestId: randomUUID(), sessionId, interactionId: result.pending.id, answer });
    result = await follow(sessions.watchSession({ sessionId, cursor: result.cursor, untilSettled: true }));
  }
  say(result.detail || `The model says: ${result.finalText}`);
  const checks = result.facts?.checks ?? [];
  if (checks.length === 0) {
    say("The host saw no check run.");
  }
  for (const check of checks) {
    say(`The host saw: ${check.command}: ${CheckStatus[check.status]}`);
  }
  return result.outcome === Outcome.COMPLETED && checks.every((check) => check.status === CheckStatus.PASSED);
}

try {
  process.exitCode = (await work()) ? 0 : 1;
} catch (error) {
  say(ConnectError.from(error).message);
  process.exitCode = 1;
} finally {
  terminal.close();
}
