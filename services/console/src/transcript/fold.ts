import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { ReplySchema, ToolCallSchema, type ToolCall } from "../gen/reins/v1/conversation_pb";
import { Cause, type CommandOutput, type Event, type Input, type ToolFinished } from "../gen/reins/v1/events_pb";
import {
  CallEntrySchema,
  CrewEntrySchema,
  EntrySchema,
  InteractionEntrySchema,
  LiveOutputSchema,
  LocationSchema,
  ThreadSchema,
  TranscriptSchema,
  type CallEntry,
  type CrewEntry,
  type InteractionEntry,
  type Thread,
} from "../gen/reins/v1/transcript_pb";
import { subjectOf } from "./subject";

const maxLiveCharacters = 32 << 10;

interface Agent {
  thread: Thread;
  crew?: CrewEntry;
  /** The calls of its last reply. */
  asked: ToolCall[];
  open: Map<string, CallEntry>;
}

const newAgent = (): Agent => ({ thread: create(ThreadSchema), asked: [], open: new Map() });

/**
 * Folds a session's events, from its first, into a transcript, which it changes in place. It is held to the
 * fixtures of the Go package client/transcript.
 */
export class Fold {
  readonly #root = newAgent();
  #agents = new Map([["", this.#root]]);
  readonly #waiting = new Map<string, InteractionEntry>();
  readonly thread = this.#root.thread;
  readonly transcript = create(TranscriptSchema, { thread: this.thread });

  add(event: Event): void {
    const { transcript } = this;
    if (event.seq > 0n) {
      if (event.seq <= transcript.cursor) return;
      transcript.cursor = event.seq;
    }
    if (event.seq === 0n && !this.#agents.has(event.agentId)) return;
    const agent = this.#agents.get(event.agentId) ?? this.#root;
    const { thread } = agent;
    const { kind } = event;
    const entry = (kind: EntryKind, suffix?: string) => push(thread, event, kind, suffix);
    const message = (value?: Input) => {
      if (value && !value.command && (value.text || value.parts.length > 0))
        entry({ case: "message", value }, ".input");
    };
    const note = () => entry({ case: "note", value: event });

    switch (kind.case) {
      case "turnStarted":
        message(kind.value.input);
        entry(kind);
        transcript.handedOver = false;
        break;
      case "inputDelivered":
        message(kind.value.input);
        break;
      case "turnEnded":
        entry(kind);
        this.dropDrafts();
        this.#root.asked = [];
        this.#root.open.clear();
        this.#agents = new Map([["", this.#root]]);
        transcript.stopping = transcript.handedOver = false;
        break;
      case "delta": {
        const { text, reasoning, restart } = kind.value;
        const before = restart ? undefined : thread.draft;
        const draft = { text: (before?.text ?? "") + text, reasoning: (before?.reasoning ?? "") + reasoning };
        thread.draft = draft.text || draft.reasoning ? create(ReplySchema, draft) : undefined;
        thread.retryAt = undefined;
        break;
      }
      case "modelReplied": {
        const { text = "", reasoning = "", calls = [] } = kind.value.reply ?? {};
        if (text || reasoning) entry({ case: "reply", value: { text, reasoning } });
        agent.asked = calls;
        thread.answered = calls.length === 0;
        dropDraft(thread);
        break;
      }
      case "hostMessage":
        thread.answered = false;
        break;
      case "compacted":
        note();
        thread.answered = false;
        dropDraft(thread);
        break;
      case "toolStarted":
        if (kind.value.call) openCall(agent, event, kind.value.call, event.cause === Cause.HUMAN);
        break;
      case "commandOutput":
        print(agent.open.get(kind.value.callId), kind.value);
        break;
      case "toolFinished":
        finishCall(agent, event, kind.value);
        break;
      case "crewStarted": {
        const child = newAgent();
        child.crew = create(CrewEntrySchema, { started: kind.value, thread: child.thread });
        const parent = this.#agents.get(kind.value.parentAgentId) ?? this.#root;
        openCall(parent, event, askedFor(parent, kind.value.callId, "crew"), false).crew = child.crew;
        this.#agents.set(event.agentId, child);
        break;
      }
      case "crewEnded":
        if (!agent.crew) break;
        agent.crew.ended = kind.value;
        dropDraft(thread);
        this.#agents.delete(event.agentId);
        break;
      case "interactionRaised": {
        const { interaction, verdict } = kind.value;
        const value = create(InteractionEntrySchema, { interaction, verdict });
        this.#waiting.set(interaction?.id ?? "", value);
        entry({ case: "interaction", value });
        break;
      }
      case "interactionClosed": {
        const raised = this.#waiting.get(kind.value.interactionId);
        if (raised) [raised.closed, raised.closedBy] = [kind.value, event.actor];
        this.#waiting.delete(kind.value.interactionId);
        break;
      }
      case "ledgerChanged":
        entry({ case: "ledger", value: kind.value });
        break;
      case "goalChanged":
        entry({ case: "goal", value: kind.value });
        break;
      case "notice":
        entry(kind);
        thread.retryAt = kind.value.retryAt ?? thread.retryAt;
        break;
      case "stopRequested":
        if (kind.value.stopReason) transcript.stopping = true;
        else if (kind.value.jobs) note();
        break;
      case "handedOver":
      case "takenOver":
        note();
        this.dropDrafts();
        transcript.handedOver = kind.case === "handedOver";
        break;
      case "instructionsRead":
        if (kind.value.paths.length > 0 && event.depth === 0) note();
        break;
      case "controlsChanged":
      case "settingsChanged":
      case "conversationStarted":
      case "sessionForked":
      case "inputReturned":
      case "filesRestored":
        note();
        break;
      default:
    }
  }

  /** Forgets the replies that were being written, as when their stream has broken. */
  dropDrafts(): void {
    for (const { thread } of this.#agents.values()) dropDraft(thread);
  }
}

type EntryKind = MessageInitShape<typeof EntrySchema>["kind"];

function push(thread: Thread, { seq, time, turnId, depth, actor }: Event, kind: EntryKind, suffix = ""): void {
  thread.entries.push(create(EntrySchema, { id: seq.toString() + suffix, time, turnId, depth, actor, kind }));
}

function dropDraft(thread: Thread): void {
  thread.draft = thread.retryAt = undefined;
}

function openCall(agent: Agent, event: Event, call: ToolCall, byClient: boolean): CallEntry {
  let value = agent.open.get(call.id);
  if (!value) {
    value = create(CallEntrySchema, { call, byClient, ...subjectOf(call) });
    agent.open.set(call.id, value);
    push(agent.thread, event, { case: "call", value });
  }
  return value;
}

function askedFor(agent: Agent, id: string, name: string): ToolCall {
  return agent.asked.find((call) => call.id === id) ?? create(ToolCallSchema, { id, name });
}

function finishCall(agent: Agent, event: Event, { callId, tool, result, verdicts, byClient }: ToolFinished): void {
  const call = openCall(agent, event, askedFor(agent, callId, tool), byClient);
  agent.open.delete(callId);
  [call.result, call.verdicts, call.live] = [result, verdicts, undefined];
  const known = new Set(call.locations.map(({ path }) => path));
  for (const { path } of result?.changes ?? []) {
    if (!known.has(path)) call.locations.push(create(LocationSchema, { path }));
    known.add(path);
  }
}

function print(call: CallEntry | undefined, { text, offset, nextOffset }: CommandOutput): void {
  if (!call) return;
  const live = call.live ?? create(LiveOutputSchema);
  if (nextOffset <= live.nextOffset) return;
  const whole = offset === live.nextOffset ? live.text + text : text;
  live.skipped ||= offset !== live.nextOffset || whole.length > maxLiveCharacters;
  live.text = whole.slice(-maxLiveCharacters);
  live.nextOffset = nextOffset;
  call.live = live;
}
