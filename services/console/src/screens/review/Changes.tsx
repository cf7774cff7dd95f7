import { useMemo } from "react";
import type { GetTurnDiffResponse } from "../../gen/reins/v1/session_pb";
import { Patches } from "../../ui/Diff";
import { Files } from "../../ui/facts";
import { count } from "../../ui/format";

interface Props {
  changes: Pick<GetTurnDiffResponse, "files" | "content" | "truncated">;
  /** The command whose `diff` gives the same. */
  of: "sessions" | "workspaces";
}

export function Changes({ changes, of }: Props) {
  const { files, content, truncated } = changes;
  const patches = useMemo(() => {
    const patch = content.case === "patchData" ? new TextDecoder().decode(content.value) : (content.value ?? "");
    return patch.split(/(?<=\n)(?=diff --git )/).filter(Boolean);
  }, [content]);
  // Such as .git, or a file that is too large for the history.
  const someLackPatch = files.length > patches.length || files.some((file) => file.notRestorable);
  if (files.length === 0) return <p className="muted">No file differs.</p>;
  return (
    <>
      {truncated && (
        <p className="callout warn">
          There is more than can be shown here. For the rest, ask <code>reins {of} diff</code> for fewer paths.
        </p>
      )}
      <details open={someLackPatch}>
        <summary>
          {count(files.length, "changed file")}
          {someLackPatch && ", some with no diff"}
        </summary>
        <Files files={files} first={50} />
      </details>
      <Patches patches={patches} />
    </>
  );
}
