import { useMutation, useQuery } from "@tanstack/react-query";
import { sessions } from "../../api/client";
import { reasonOf } from "../../api/errors";
import { refresh } from "../../api/queries";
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

/** Shows what an undo would do, and then what it did. The server refuses it if the session has changed in between. */
export function Undo(props: { sessionId: string; undoing: Undoing; turns: Turn[]; close: () => void }) {
  const { sessionId, undoing, turns, close } = props;
  const preview = useQuery({
    queryKey: ["undo", sessionId, undoing],
    queryFn: () => sessions.restoreFiles({ sessionId, ...undoing, dryRun: true }),
    staleTime: "static",
    gcTime: 0,
  });
  const real = useMutation({
    mutationFn: (expectedCursor: bigint) => sessions.restoreFiles({ sessionId, ...undoing, expectedCursor }),
    onSettled: () => refresh("review", sessionId),
  });
  const shown = real.data ?? (preview.isSuccess ? preview.data : undefined);
  const numbers = turns.flatMap(({ id }, i) => (shown?.result?.turnIds.includes(id) ? i + 1 : []));
  const name = undoing.redo ? "Redo" : "Undo";
  const error = real.error ?? preview.error;
  const outdated = reasonOf(real.error) === "SESSION_CHANGED";

  return (
    <Dialog
      title={`${name}${numbers.length ? ` turn${numbers.length > 1 ? "s" : ""} ${numbers.join(", ")}` : ""}`}
      onClose={close}
    >
      {!shown && !error && <Loading what="what would change" />}
      {shown?.result && <Effect result={shown.result} done={real.isSuccess} />}
      <Problem error={error} />
      <div className="row">
        {outdated && (
          <Button onClick={() => void preview.refetch().then(() => real.reset())}>Show what would change now</Button>
        )}
        {shown && !outdated && !real.isSuccess && (
          <Button className="primary" busy={real.isPending} onClick={() => real.mutate(shown.cursor)}>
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
