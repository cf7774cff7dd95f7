import { ChevronDown, ChevronRight } from "lucide-react";
import { Decision } from "../../gen/reins/v1/authority_pb";
import { CallStatus, type ToolResult } from "../../gen/reins/v1/facts_pb";
import type { CallEntry } from "../../gen/reins/v1/transcript_pb";
import { argumentsOf } from "../../transcript/subject";
import { Badge, Button } from "../../ui/basics";
import { FileDiff } from "../../ui/Diff";
import { Files } from "../../ui/facts";
import { count, duration, spend, word } from "../../ui/format";
import { clean, reveal } from "../../ui/text";
import { Parts } from "./Parts";
import type { Refusal } from "./Why";

interface Props {
  sessionId: string;
  call: CallEntry;
  /** The id of the call that waits for an answer, if any. */
  waitingCall?: string;
  toggled: boolean;
  toggle: () => void;
  explain: (refusal: Refusal) => void;
}

/** Closed, a call shows what a human needs: exit codes, diffs and why it failed. Open, it shows everything. */
export function Call({ sessionId, call, waitingCall, toggled: open, toggle, explain }: Props) {
  const { result, live, crew } = call;
  const tool = call.call?.name ?? "";
  const verdict = call.verdicts.find(({ decision }) => decision === Decision.DENY);
  const denied = result?.status === CallStatus.DENIED;
  const output = result ? printed(result) : (live?.text ?? "");
  const notable = !result || result.exitCode !== undefined || (result.status !== CallStatus.OK && !(denied && verdict));
  const diffs = result?.changes.filter(({ diff }) => diff !== "") ?? [];
  const others = result?.changes.filter(({ diff }) => diff === "") ?? [];
  return (
    <div className={`call ${open ? "open" : ""}`}>
      <button type="button" aria-expanded={open} onClick={toggle}>
        {open ? <ChevronDown /> : <ChevronRight />}
        <b>{call.byClient ? "a client ran" : reveal(tool)}</b>
        <code>{reveal(call.subject.slice(0, 400)).replaceAll("\n", " ⏎ ")}</code>
        {crew?.ended && <span className="hint when-wide">{spend(crew.ended.usage)}</span>}
        {result?.exitCode !== undefined && <span className="hint when-wide">{duration(result.duration)}</span>}
        {!result && call.call?.id === waitingCall ? <Badge tone="warn">waiting</Badge> : <Status result={result} />}
      </button>
      {open && <Arguments call={call} />}
      {verdict && (
        <div className="refusal">
          <p>{clean(verdict.reason)}</p>
          <Button className="small" onClick={() => explain({ tool, verdict })}>
            Why?
          </Button>
        </div>
      )}
      {output !== "" && (open || notable) && (
        <pre className="output">
          {live?.skipped && "…\n"}
          {open ? clean(output) : excerpt(clean(output), result ? 2 : 0)}
        </pre>
      )}
      {diffs.slice(0, open ? undefined : 5).map(({ path, diff }) => (
        <div key={path}>
          {diffs.length > 1 && <code className="file">{reveal(path)}</code>}
          <FileDiff diff={diff} />
        </div>
      ))}
      {!open && diffs.length > 5 && (
        <p className="hint inset">Open the call for {count(diffs.length - 5, "more file")}.</p>
      )}
      {others.length > 0 && (
        <div className="inset">
          <Files files={others} first={5} />
        </div>
      )}
      <Parts sessionId={sessionId} parts={result?.parts ?? []} />
    </div>
  );
}

function Status({ result }: { result?: ToolResult }) {
  if (!result) return <Badge tone="live">running</Badge>;
  const { status, exitCode } = result;
  const tone = status === CallStatus.OK ? "good" : status === CallStatus.FAILED ? "bad" : "warn";
  return <Badge tone={tone}>{exitCode === undefined ? word(CallStatus, status) : `exit ${exitCode}`}</Badge>;
}

function Arguments({ call }: { call: CallEntry }) {
  return (
    <dl className="pairs inset">
      {Object.entries(argumentsOf(call.call)).map(([name, value]) => (
        <div key={name}>
          <dt>{reveal(name)}</dt>
          <dd>
            <code className="prewrap">{reveal(typeof value === "string" ? value : JSON.stringify(value))}</code>
          </dd>
        </div>
      ))}
    </dl>
  );
}

/** A command's output, without the host's note of its exit code. */
function printed({ output, exitCode }: ToolResult): string {
  const note = `[exit code ${exitCode ?? ""}]`;
  return (output.endsWith(note) ? output.slice(0, -note.length) : output).trimEnd();
}

/** The start and the end of an output, where the news usually is. */
function excerpt(output: string, head: number): string {
  const lines = output.trimEnd().split("\n");
  const skipped = lines.length - 8;
  if (skipped > 1) lines.splice(head, skipped, `… ${count(skipped, "more line")}`);
  return lines.map((line) => (line.length > 500 ? line.slice(0, 500) + "…" : line)).join("\n");
}
