import { Circle, CircleCheck, CircleDot } from "lucide-react";
import { useState } from "react";
import {
  ChangeKind,
  CheckStatus,
  StepStatus,
  type CallCounts,
  type Check,
  type Facts,
  type FileChange,
  type PlanStep,
} from "../gen/reins/v1/facts_pb";
import { Badge, Button, type Tone } from "./basics";
import { count, word } from "./format";
import { clean, reveal } from "./text";

export function Steps({ steps }: { steps: PlanStep[] }) {
  if (steps.length === 0) return null;
  return (
    <ol className="steps">
      {steps.map(({ step, status }, i) => {
        const Icon =
          status === StepStatus.COMPLETED ? CircleCheck : status === StepStatus.IN_PROGRESS ? CircleDot : Circle;
        return (
          <li key={i} className={word(StepStatus, status, "-")}>
            <Icon role="img" aria-label={word(StepStatus, status)} />
            <span>{clean(step)}</span>
          </li>
        );
      })}
    </ol>
  );
}

const checkTones: Partial<Record<CheckStatus, Tone>> = { [CheckStatus.PASSED]: "good", [CheckStatus.FAILED]: "bad" };

export function Checks({ checks }: { checks: Check[] }) {
  if (checks.length === 0) return <Badge tone="warn">none ran</Badge>;
  return (
    <ul className="lines">
      {checks.map((check) => (
        <li key={check.command}>
          <Badge tone={checkTones[check.status] ?? "warn"}>
            {word(CheckStatus, check.status)}
            {check.status === CheckStatus.STALE && ` (was ${word(CheckStatus, check.lastStatus)})`}
          </Badge>{" "}
          <code>{reveal(check.command)}</code>
          {check.byClient && <span className="muted"> run by a client</span>}
        </li>
      ))}
    </ul>
  );
}

export function Files({ files, first = 8 }: { files: FileChange[]; first?: number }) {
  const [all, setAll] = useState(false);
  return (
    <ul className="lines">
      {files.slice(0, all ? undefined : first).map((file, i) => (
        <li key={i}>
          <span className="muted">{word(ChangeKind, file.kind)}</span>{" "}
          <code>{reveal(file.fromPath ? `${file.fromPath} → ${file.path}` : file.path)}</code>{" "}
          {file.notRestorable && <Badge tone="warn">cannot be undone</Badge>}
        </li>
      ))}
      {!all && files.length > first && (
        <li>
          <Button className="quiet small" onClick={() => setAll(true)}>
            Show all {count(files.length, "file")}
          </Button>
        </li>
      )}
    </ul>
  );
}

function callCounts(calls?: CallCounts): string {
  const counts = {
    ok: calls?.ok,
    failed: calls?.failed,
    denied: calls?.denied,
    "timed out": calls?.timedOut,
    interrupted: calls?.interrupted,
    unknown: calls?.unknown,
    "not started": calls?.notStarted,
  };
  return Object.entries(counts)
    .flatMap(([name, n]) => (n ? `${n} ${name}` : []))
    .join(", ");
}

/** What the host saw. It says so when no check ran, which is what a reader most needs beside a claim of success. */
export function FactList({ facts }: { facts?: Facts }) {
  const files = facts?.filesChanged ?? [];
  return (
    <dl className="pairs">
      <dt>Checks</dt>
      <dd>
        <Checks checks={facts?.checks ?? []} />
      </dd>
      <dt>Files</dt>
      <dd>
        {files.length > 0 && <Files files={files} />}
        {facts?.filesIncomplete ? <Badge tone="warn">others may have changed</Badge> : !files.length && "none changed"}
      </dd>
      {!!facts?.openTodos.length && (
        <>
          <dt>Open todos</dt>
          <dd>
            <Steps steps={facts.openTodos} />
          </dd>
        </>
      )}
      <dt>Calls</dt>
      <dd>{callCounts(facts?.calls) || "none"}</dd>
    </dl>
  );
}
