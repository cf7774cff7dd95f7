import { Outcome, SessionStatus } from "../gen/reins/v1/events_pb";
import { GoalPhase } from "../gen/reins/v1/goal_pb";
import type { SessionSummary } from "../gen/reins/v1/session_pb";
import { Badge, type Tone } from "./basics";
import { capital, word } from "./format";
import { clean } from "./text";

const outcomes: Partial<Record<Outcome, Tone>> = {
  [Outcome.COMPLETED]: "good",
  [Outcome.FAILED]: "bad",
  [Outcome.GOAL_STOPPED]: "warn",
  [Outcome.NEEDS_HUMAN]: "warn",
  [Outcome.PLAN_READY]: "warn",
};

const waits: Record<string, string> = {
  question: "Has a question",
  permission: "Needs permission",
  plan: "Plan ready",
  client_tool: "Waits for its client",
};

function OutcomeBadge({ outcome }: { outcome: Outcome }) {
  return <Badge tone={outcomes[outcome]}>{capital(word(Outcome, outcome))}</Badge>;
}

/** What a session is doing or, if nothing, how its last work ended. */
export function StatusBadge({ summary }: { summary: SessionSummary }) {
  switch (summary.status) {
    case SessionStatus.RUNNING:
    case SessionStatus.CONTINUING:
      return <Badge tone="live">Running</Badge>;
    case SessionStatus.WAITING:
      return <Badge tone="warn">{waits[summary.waitingFor] ?? "Waiting"}</Badge>;
    case SessionStatus.DAMAGED:
      return <Badge tone="bad">Damaged</Badge>;
    default:
      return summary.lastOutcome ? <OutcomeBadge outcome={summary.lastOutcome} /> : <Badge>Idle</Badge>;
  }
}

export function titleOf(summary?: SessionSummary): string {
  return clean(summary?.title ?? "") || "Untitled session";
}

/** A Goal's phase, or "disarmed" if it is active and will not go on. */
export function goalState(phase: GoalPhase, armed: boolean): string {
  return phase === GoalPhase.ACTIVE && !armed ? "disarmed" : word(GoalPhase, phase);
}

const reasons: Record<string, string> = {
  max_rounds: "its rounds are spent",
  max_tokens: "its tokens are spent",
  max_time: "its time is spent",
  no_progress: "rounds in a row made no progress",
  model: "the model cannot go on",
  human: "a human paused it",
  cancelled: "its turn was cancelled",
  plan_rejected: "its plan was rejected",
  turn_failed: "a turn failed",
  resumed: "the session was resumed",
  forked: "the session was forked",
  owner_changed: "the process that ran it was lost",
  shutdown: "the server stopped",
  storage_error: "storage failed",
};

export const goalReason = (reason: string) => reasons[reason] ?? reason;
