import { Flag, TriangleAlert } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";
import { Mode, PermissionLevel } from "../../gen/reins/v1/controls_pb";
import type { Reply as ReplyMessage } from "../../gen/reins/v1/conversation_pb";
import {
  StopReason,
  TurnOrigin,
  type ControlsChanged,
  type Event,
  type GoalChanged,
  type TurnEnded,
} from "../../gen/reins/v1/events_pb";
import { PermissionAnswer, PlanDecision, type Answer } from "../../gen/reins/v1/interaction_pb";
import type { Entry } from "../../gen/reins/v1/transcript_pb";
import { FactList, Steps } from "../../ui/facts";
import { capital, count, dateTime, duration, spend, word } from "../../ui/format";
import Markdown from "../../ui/Markdown";
import { goalReason } from "../../ui/status";
import { clean } from "../../ui/text";
import { Request } from "../Waiting";
import { Call } from "./Call";
import { Parts } from "./Parts";
import type { Refusal } from "./Why";

/** What still waits for an answer is shown beside the composer, and takes its place here once it has one. */
export function visible({ kind }: Entry): boolean {
  if (kind.case === "interaction") return kind.value.closed !== undefined;
  if (kind.case === "turnStarted") return kind.value.origin === TurnOrigin.ROUND || !!kind.value.intake?.requestClass;
  return kind.case !== undefined;
}

interface Props {
  sessionId: string;
  entry: Entry;
  waitingCall?: string;
  toggled: boolean;
  toggle: () => void;
  explain: (refusal: Refusal) => void;
}

export function EntryView({ entry, ...props }: Props) {
  const { kind } = entry;
  const by = entry.actor && ` (${clean(entry.actor)})`;
  switch (kind.case) {
    case "message":
      return (
        <div className="message">
          <p className="meta">
            {entry.actor && <b>{clean(entry.actor)}</b>}
            {kind.value.steer && <span>steering</span>}
            <span>{dateTime(entry.time)}</span>
          </p>
          <p className="prewrap">{clean(kind.value.text)}</p>
          <Parts sessionId={props.sessionId} parts={kind.value.parts} />
        </div>
      );
    case "reply":
      return <Reply reply={kind.value} />;
    case "call":
      return <Call call={kind.value} {...props} />;
    case "interaction": {
      const { interaction, closed, closedBy } = kind.value;
      return (
        <div className="card stack">
          {interaction && <Request interaction={interaction} brief />}
          <p className="prewrap">
            <b>{answerText(closed?.answer)}</b>
            {closedBy && <span className="muted"> ({clean(closedBy)})</span>}
          </p>
        </div>
      );
    }
    case "turnStarted": {
      const { origin, round, intake } = kind.value;
      return (
        <>
          {origin === TurnOrigin.ROUND && <p className="divider">Round {round}</p>}
          {!!intake?.requestClass && <Note>{`Style: ${word(Mode, intake.style, "-")}. ${clean(intake.why)}`}</Note>}
        </>
      );
    }
    case "turnEnded":
      return <TurnEnd ended={kind.value} review={`/sessions/${props.sessionId}/review/${entry.turnId}`} />;
    case "ledger":
      return <Steps steps={kind.value.steps} />;
    case "goal":
      return <GoalChange change={kind.value} sessionId={props.sessionId} />;
    case "notice":
      return (
        <p className="callout warn prewrap">
          <TriangleAlert /> {clean(kind.value.text)}
        </p>
      );
    case "note":
      return <Note>{clean(noteText(kind.value)) + by}</Note>;
    case undefined:
      return null;
  }
}

const Note = ({ children }: { children: ReactNode }) => <p className="note prewrap">{children}</p>;

export function Reply({ reply }: { reply: ReplyMessage }) {
  return (
    <div className="reply">
      {reply.reasoning && (
        <details>
          <summary>Reasoning</summary>
          <p className="says prewrap muted">{clean(reply.reasoning)}</p>
        </details>
      )}
      {reply.text && <Markdown text={reply.text} />}
    </div>
  );
}

export function Stopped({ reason, detail }: { reason: StopReason; detail: string }) {
  if ([StopReason.UNSPECIFIED, StopReason.COMPLETED, StopReason.COMMAND_FAILED].includes(reason)) return null;
  if (reason === StopReason.CANCELLED) return <p className="callout warn">The turn was cancelled.</p>;
  return (
    <p className="callout bad prewrap">
      <b>The turn {reason === StopReason.FAILED ? "failed" : `stopped: ${word(StopReason, reason)}`}.</b>{" "}
      {capital(clean(detail))}
    </p>
  );
}

function TurnEnd({ ended, review }: { ended: TurnEnded; review: string }) {
  return (
    <div className="stack">
      <Stopped reason={ended.stopReason} detail={ended.detail} />
      <div className="facts">
        <div className="row spread">
          <b>Facts seen by the host</b>
          <p className="meta">
            <span>{duration(ended.duration)}</span>
            <span>{spend(ended.usage)}</span>
            <Link href={review}>Review this turn</Link>
          </p>
        </div>
        <FactList facts={ended.facts} />
      </div>
    </div>
  );
}

function GoalChange({ change: { change, goal, parts }, sessionId }: { change: GoalChanged; sessionId: string }) {
  let text = `Goal ${change}${goal?.reason ? `: ${goalReason(goal.reason)}` : ""}.`;
  if (change === "set" || change === "edited") text = `Goal ${change}: ${goal?.objective ?? ""}`;
  if (change === "completed") text = `Goal complete after ${count(goal?.spent?.rounds ?? 0, "round")}, says the model.`;
  return (
    <div className="stack">
      <p className="asks prewrap">
        <Flag /> {clean(text)}
      </p>
      <Parts sessionId={sessionId} parts={parts} />
      {goal?.declaration && (change === "completed" || change === "blocked") && (
        <figure className="says">
          <figcaption>The model’s declaration</figcaption>
          <p className="prewrap">{clean(goal.declaration)}</p>
        </figure>
      )}
    </div>
  );
}

function answerText(answer?: Answer): string {
  const kind = answer?.kind;
  switch (kind?.case) {
    case "text":
      return `Answered: ${clean(kind.value)}`;
    case "permission":
      if (kind.value === PermissionAnswer.ONCE) return "Allowed once";
      return kind.value === PermissionAnswer.SESSION ? "Allowed for the session" : "Denied";
    case "plan": {
      const { decision, feedback } = kind.value;
      const other = decision === PlanDecision.REVISE ? "Sent back" : "Rejected";
      return (decision === PlanDecision.APPROVE ? "Approved" : other) + (feedback && `: ${clean(feedback)}`);
    }
    case "clientTool":
      return "The client answered";
    case undefined:
      return "Withdrawn";
  }
}

function controlText({ control, controls, grantsCleared }: ControlsChanged): string {
  switch (control) {
    case "mode":
      return `Mode: ${word(Mode, controls?.mode ?? 0, "-")}`;
    case "permission":
      return `Permission: ${word(PermissionLevel, controls?.permission ?? 0, "-")}${grantsCleared ? ", with no grants" : ""}`;
    case "posture":
      return `Posture: ${controls?.posture || "off"}`;
    case "plan_gate":
      return controls?.planGateClosed ? "Plan gate closed" : "Plan gate open";
    default:
      return `Changed: ${control}`;
  }
}

function noteText({ kind }: Event): string {
  switch (kind.case) {
    case "controlsChanged":
      return controlText(kind.value);
    case "settingsChanged":
      return `Changed: ${kind.value.setting.replace("_", " ")}`;
    case "conversationStarted":
      return "New conversation, with the same controls";
    case "sessionForked":
      return `All above was copied from session ${kind.value.parentSessionId}`;
    case "instructionsRead":
      return `The model was given the instructions in ${kind.value.paths.join(", ")}`;
    case "compacted":
      return "For the model, a summary now stands in for the conversation above";
    case "inputReturned":
      return kind.value.inputs.map((input) => `Not run: ${input.text}`).join("\n");
    case "filesRestored": {
      const { redo, restored, kept } = kind.value;
      return `${redo ? "Redo" : "Undo"}: ${count(restored.length, "file")} restored${kept.length ? `, ${kept.length} left alone` : ""}`;
    }
    case "handedOver":
      return "The server is stopping, and has left the work for the next one";
    case "takenOver":
      return "A server has taken the work over";
    case "stopRequested":
      return "The session was stopped, which ends any background jobs";
    default:
      return kind.case ?? "";
  }
}
