import { diffWordsWithSpace, parsePatch, type StructuredPatch, type StructuredPatchHunk } from "diff";
import { memo, useMemo, useState, type ReactNode } from "react";
import { Button } from "./basics";
import { count } from "./format";
import { reveal } from "./text";

interface Line {
  sign: string;
  text: string;
  before?: number;
  after?: number;
  /** The line that this one replaces, or that replaces it. */
  twin?: string;
}

function linesOf(hunk: StructuredPatchHunk, index: number): Line[] {
  let { oldStart: before, newStart: after } = hunk;
  const lines = hunk.lines.map((line): Line => {
    const [sign, text] = [line.charAt(0) || " ", line.slice(1)];
    if (sign === "\\") return { sign: "@", text };
    return { sign, text, before: sign === "+" ? undefined : before++, after: sign === "-" ? undefined : after++ };
  });
  lines.forEach((line, i) => {
    const next = lines[i + 1];
    if (line.sign === "-" && next?.sign === "+" && lines[i - 1]?.sign !== "-" && lines[i + 2]?.sign !== "+") {
      [line.twin, next.twin] = [next.text, line.text];
    }
  });
  return index === 0 ? lines : [{ sign: "@", text: "⋯" }, ...lines];
}

/** A diff that was cut short does not parse, and still has its signs. */
function unparsed(patch: string): Line[] {
  return patch.split("\n").map((line) => {
    const signed = /^[-+ ]/.test(line);
    return { sign: signed ? line.charAt(0) : "@", text: signed ? line.slice(1) : line };
  });
}

function parse(patch: string): StructuredPatch[] | undefined {
  try {
    return parsePatch(patch);
  } catch {
    return undefined;
  }
}

const shown = (text: string) => reveal(text.replace(/\r$/, "␍"));

function words({ text, twin }: Line): ReactNode {
  const changes = twin && text.length + twin.length < 600 ? diffWordsWithSpace(twin, text) : undefined;
  if (!changes) return shown(text);
  return changes.map(
    (change, i) => !change.removed && (change.added ? <mark key={i}>{shown(change.value)}</mark> : shown(change.value)),
  );
}

const classes: Record<string, string> = { "+": "added", "-": "removed", "@": "hunk" };

function Lines({ lines, first }: { lines: Line[]; first: number }) {
  const [limit, setLimit] = useState(first);
  return (
    <div className="diff">
      {lines.slice(0, limit).map((line, i) => (
        <div key={i} className={classes[line.sign]}>
          <span aria-hidden>{line.before}</span>
          <span aria-hidden>{line.after}</span>
          <span>{line.sign !== "@" && line.sign}</span>
          <code>{words(line)}</code>
        </div>
      ))}
      {lines.length > limit && (
        <Button className="quiet small" onClick={() => setLimit(limit + 2000)}>
          Show more: {count(lines.length - limit, "line")} left
        </Button>
      )}
    </div>
  );
}

/** The diff of one file, as a file tool's result has it. */
export function FileDiff({ diff }: { diff: string }) {
  const lines = useMemo(() => {
    const parsed = parse(diff)?.flatMap((file) => file.hunks.flatMap(linesOf));
    return parsed?.length ? parsed : unparsed(diff);
  }, [diff]);
  return <Lines lines={lines} first={24} />;
}

function nameOf({ oldFileName, newFileName }: StructuredPatch): string {
  const names = [oldFileName, newFileName].filter((name) => name && name !== "/dev/null");
  return [...new Set(names.map((name) => name?.replace(/^[ab]\//, "")))].join(" → ");
}

const modes: Record<string, string> = { 100644: "now a plain file", 100755: "executable", 120000: "a symbolic link" };

function FilePatch({ file, startOpen }: { file: StructuredPatch; startOpen: boolean }) {
  const [open, setOpen] = useState(startOpen);
  const lines = useMemo(() => file.hunks.flatMap(linesOf), [file]);
  const total = (sign: string) => lines.filter((line) => line.sign === sign).length;
  return (
    <details className="patch" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{reveal(nameOf(file))}</code>
        {file.newMode && file.newMode !== (file.oldMode ?? "100644") && (
          <span className="muted">{modes[file.newMode] ?? `mode ${file.newMode}`}</span>
        )}
        <span className="text-good">+{total("+")}</span>
        <span className="text-bad">−{total("-")}</span>
      </summary>
      {open && lines.length > 0 && <Lines lines={lines} first={300} />}
      {open && lines.length === 0 && <p className="hint">{file.isBinary ? "A binary file." : "No lines changed."}</p>}
    </details>
  );
}

/** A patch of any number of files, of which the first few start open. */
export const Patch = memo(function Patch({ patch }: { patch: string }) {
  const files = useMemo(() => parse(patch), [patch]);
  if (patch === "") return null;
  if (!files) return <Lines lines={unparsed(patch)} first={300} />;
  return files.map((file, i) => <FilePatch key={`${i} ${nameOf(file)}`} file={file} startOpen={i < 10} />);
});
