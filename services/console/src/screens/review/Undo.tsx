import { useMutation, useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { sessions } from "../../api/client";
import { present, refresh } from "../../api/queries";
import type { FilesRestored, Turn } from "../../gen/reins/v1/events_pb";
import { KeptReason } from "../../gen/reins/v1/facts_pb";
import { Button, Dialog } from "../../ui/basics";
import { Files } from "../../ui/facts";
import { Loading, Problem } from "../../ui/states";
import { clean, reveal } from "../../ui/text";

export interface Undoing {
  turnId?: string;
  redo?: boolean;
}

const keptBecause: Partial<Record<KeptReason, string>> = {
  [KeptReason.CHANGED_SINCE]: "someone else has changed it since",
  [KeptReason.NOT_HELD]: "the history does not hold it",
  [KeptReason.SHARED]: "another session may have made the change",
  [KeptReason.FAILED]: "it could not be written, so try again",
};

/** Shows what the server says an undo would do, and then what it did. */
export function Undo(props: { sessionId: string; undoing: Undoing; turns: Turn[]; close: () => void }) {
  const { sessionId, undoing, turns, close } = props;
  const restore = async (request: Undoing & { dryRun?: boolean }) =>
    present((await sessions.restoreFiles({ sessionId, ...request })).result);
  const preview = useQuery({
    queryKey: ["undo", sessionId, undoing],
    queryFn: () => restore({ ...undoing, dryRun: true }),
    staleTime: "static",
    gcTime: 0,
  });
  const real = useMutation({ mutationFn: restore, onSettled: () => refresh("review", sessionId) });
  const [moved, setMoved] = useState(false);
  const shown = real.data ?? preview.data;
  const numbers = turns.flatMap(({ id }, i) => (shown?.turnIds.includes(id) ? i + 1 : []));
  const name = undoing.redo ? "Redo" : "Undo";
  const error = real.error ?? preview.error;

  async function confirm(seen: FilesRestored) {
    // Another turn may have run since the preview, and would be taken back unseen.
    const now = (await preview.refetch()).data;
    if (now?.turnIds.join() === seen.turnIds.join()) real.mutate(undoing);
    else setMoved(true);
  }

  return (
    <Dialog
      title={`${name}${numbers.length ? ` turn${numbers.length > 1 ? "s" : ""} ${numbers.join(", ")}` : ""}`}
      onClose={close}
    >
      {!shown && !error && <Loading what="what would change" />}
      {moved && real.isIdle && (
        <p className="callout warn">The session has moved on, so nothing was done. Look again.</p>
      )}
      {shown && <Effect result={shown} done={real.isSuccess} />}
      <Problem error={error} />
      <div className="row">
        {shown && !real.isSuccess && (
          <Button className="primary" busy={real.isPending || preview.isFetching} onClick={() => void confirm(shown)}>
            {name} the changes
          </Button>
        )}
        <Button onClick={close}>{real.isSuccess ? "Done" : "Leave as it is"}</Button>
      </div>
    </Dialog>
  );
}

function Effect({ result: { restored, kept, truncated }, done }: { result: FilesRestored; done: boolean }) {
  return (
    <>
      <p role="status">
        {restored.length === 0
          ? `No file ${done ? "has changed" : "would change"}.`
          : done
            ? "This was done to the files. The model is told at its next turn."
            : "This would be done to the files:"}
      </p>
      <Files files={restored} first={12} />
      {kept.length > 0 && (
        <div className="callout warn">
          <b>Left alone</b>
          <ul className="lines">
            {kept.map(({ path, reason, detail }) => (
              <li key={path}>
                <code>{reveal(path)}</code>: {keptBecause[reason]}. {clean(detail)}
              </li>
            ))}
          </ul>
        </div>
      )}
      {truncated && <p className="hint">There are more files than are listed.</p>}
    </>
  );
}
