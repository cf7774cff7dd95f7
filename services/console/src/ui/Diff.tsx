import { diffWordsWithSpace, parsePatch, type StructuredPatch, type StructuredPatchHunk } from "diff";
import { memo, useMemo, useState, type ReactNode } from "react";
import { Button } from "./basics";
import { count, number } from "./format";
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
  // A carriage return is news only where some lines lack it.
  const crlf = hunk.lines.every((line) => line.endsWith("\r") || line.startsWith("\\"));
  const lines = hunk.lines.map((line): Line => {
    const [sign, text] = [line.charAt(0) || " ", crlf ? line.slice(1).replace(/\r$/, "") : line.slice(1)];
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
  return patch
    .slice(Math.max(patch.search(/^@@/m), 0))
    .trimEnd()
    .split("\n")
    .map((line) => {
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

function words({ text, twin }: Line): ReactNode {
  const changes = twin && text.length + twin.length < 600 ? diffWordsWithSpace(twin, text) : undefined;
  if (!changes) return reveal(text);
  return changes.map(
    (change, i) =>
      !change.removed && (change.added ? <mark key={i}>{reveal(change.value)}</mark> : reveal(change.value)),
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

function remarks(file: StructuredPatch): string {
  const { isCreate, isDelete, newMode, oldMode = "100644" } = file;
  const mode = newMode && newMode !== oldMode && (modes[newMode] ?? `mode ${newMode}`);
  return [isCreate && "created", isDelete && "deleted", mode].filter(Boolean).join(", ");
}

function FilePatch({ patch, startOpen }: { patch: string; startOpen: boolean }) {
  const [open, setOpen] = useState(startOpen);
  const { file, lines, binary } = useMemo(() => {
    const file = parse(patch)?.[0];
    const lines = file ? file.hunks.flatMap(linesOf) : unparsed(patch);
    return { file, lines, binary: patch.includes("\nGIT binary patch\n") || file?.isBinary };
  }, [patch]);
  const total = (sign: string) => number(lines.filter((line) => line.sign === sign).length);
  return (
    <details className="patch" open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <code>{reveal((file && nameOf(file)) || (patch.split("\n", 1)[0] ?? ""))}</code>
        <span className="muted">{file && remarks(file)}</span>
        {lines.length > 0 && (
          <>
            <span className="text-good">+{total("+")}</span>
            <span className="text-bad">−{total("-")}</span>
          </>
        )}
      </summary>
      {open && lines.length > 0 && <Lines lines={lines} first={100} />}
      {open && lines.length === 0 && (
        <p className="hint">{binary ? "Its content is binary, and is not shown." : "No lines changed."}</p>
      )}
    </details>
  );
}

/** One patch for each file, of which the first few start open. */
export const Patches = memo(function Patches({ patches }: { patches: string[] }) {
  return patches.map((patch, i) => <FilePatch key={i} patch={patch} startOpen={i < 20} />);
});
