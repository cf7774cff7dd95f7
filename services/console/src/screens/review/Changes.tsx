import { useMemo } from "react";
import type { GetTurnDiffResponse } from "../../gen/reins/v1/session_pb";
import { Patch } from "../../ui/Diff";
import { Files } from "../../ui/facts";
import { count } from "../../ui/format";

export function Changes({ changes }: { changes: Pick<GetTurnDiffResponse, "files" | "content" | "truncated"> }) {
  const { files, content, truncated } = changes;
  const patch = useMemo(
    () => (content.case === "patchData" ? new TextDecoder().decode(content.value) : (content.value ?? "")),
    [content],
  );
  if (files.length === 0) return <p className="muted">No file differs.</p>;
  return (
    <>
      {truncated && (
        <p className="callout warn">
          There is more than can be shown here. For the rest, ask <code>reins sessions diff</code> for fewer paths.
        </p>
      )}
      <details open={patch === ""}>
        <summary>{count(files.length, "changed file")}</summary>
        <Files files={files} first={50} />
      </details>
      <Patch patch={patch} />
    </>
  );
}
