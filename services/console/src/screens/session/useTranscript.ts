import { useEffect, useState } from "react";
import { sessions } from "../../api/client";
import { follow } from "../../api/follow";
import { refresh } from "../../api/queries";
import { Fold } from "../../transcript/fold";

export interface Followed {
  /** It changes in place. The object that holds it is new at each change. */
  fold: Fold;
  /** All that was stored when the page opened has been read. */
  loaded: boolean;
  error?: unknown;
}

/** Reads a session's log and then follows it. After any break it goes on from the last stored event that it has. */
export function useTranscript(sessionId: string): Followed {
  const [state, setState] = useState<Followed>(() => ({ fold: new Fold(), loaded: false }));
  const { fold } = state;

  useEffect(() => {
    let frame = 0;
    function show() {
      frame ||= requestAnimationFrame(() => {
        frame = 0;
        setState({ fold, loaded: true });
      });
    }
    const stop = follow(
      async (signal, connected) => {
        for (let more = true; more;) {
          const page = await sessions.listEvents(
            { sessionId, cursor: fold.transcript.cursor, pageSize: 1000 },
            { signal },
          );
          for (const event of page.events) fold.add(event);
          more = page.nextCursor > 0n;
        }
        connected();
        // The pieces of a reply that came meanwhile are not stored, so what there is of it has a gap.
        fold.dropDrafts();
        show();
        refresh("session", sessionId);
        refresh("review", sessionId);
        const request = { sessionId, cursor: fold.transcript.cursor, deltas: true, commandOutput: true };
        for await (const { event } of sessions.watchSession(request, { signal })) {
          if (!event) continue;
          fold.add(event);
          show();
          if (event.seq > 0n) refresh("session", sessionId);
          if (event.kind.case === "turnEnded" || event.kind.case === "filesRestored") refresh("review", sessionId);
        }
      },
      (error) => {
        cancelAnimationFrame(frame);
        setState((last) => ({ ...last, error }));
        refresh("session", sessionId);
      },
    );
    return () => {
      stop();
      cancelAnimationFrame(frame);
    };
  }, [fold, sessionId]);

  return state;
}
