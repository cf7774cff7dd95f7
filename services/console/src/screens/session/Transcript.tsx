import { timestampMs, type Timestamp } from "@bufbuild/protobuf/wkt";
import { ArrowDown, MessagesSquare } from "lucide-react";
import { useEffect, useMemo, useRef, useState } from "react";
import { Virtualizer } from "virtua";
import { sessionRpc } from "../../api/client";
import { useCan } from "../../auth/caller";
import { SessionStatus } from "../../gen/reins/v1/events_pb";
import type { Session } from "../../gen/reins/v1/session_pb";
import type { Entry, Thread } from "../../gen/reins/v1/transcript_pb";
import { Button, useNow } from "../../ui/basics";
import { Boundary, Empty, Failed, Loading } from "../../ui/states";
import { EntryView, Reply, visible } from "./Entry";
import type { Followed } from "./useTranscript";
import { Why, type Refusal } from "./Why";

/** A row is an entry, or the end of a thread, where its next reply is being written. */
type Row = { key: string; depth: number } & ({ entry: Entry } | { thread: Thread });

/** Crews are laid out in line, so that however much one does, only the rows on the screen are in the page. */
function rowsOf(thread: Thread, depth: number, key: string, rows: Row[] = []): Row[] {
  for (const entry of thread.entries) {
    if (visible(entry)) rows.push({ key: entry.id, depth, entry });
    const crew = entry.kind.case === "call" ? entry.kind.value.crew : undefined;
    if (crew?.thread) rowsOf(crew.thread, depth + 1, entry.id, rows);
  }
  if (depth === 0 || thread.draft || thread.retryAt) rows.push({ key: `${key}.end`, depth, thread });
  return rows;
}

export function Transcript({ session, followed }: { session: Session; followed: Followed }) {
  const can = useCan();
  if (followed.error) return <Failed error={followed.error} what="the transcript" retry={() => location.reload()} />;
  if (!followed.loaded) return <Loading what="the transcript" />;
  if (followed.fold.thread.entries.length > 0) return <Rows session={session} followed={followed} />;
  return (
    <Empty icon={MessagesSquare} title="Nothing has been said yet">
      <p>
        {can(sessionRpc.sendInput) ? "Send a message below, or set a Goal." : "The work appears here as it happens."}
      </p>
    </Empty>
  );
}

function Rows({ session, followed }: { session: Session; followed: Followed }) {
  const rows = useMemo(() => rowsOf(followed.fold.thread, 0, ""), [followed]);
  const scroller = useRef<HTMLDivElement>(null);
  const [refusal, setRefusal] = useState<Refusal>();
  // Which calls were opened or closed is kept here, because a row that scrolls away is taken out of the page.
  const [toggled, setToggled] = useState<ReadonlySet<string>>(new Set());
  const [following, setFollowing] = useState(true);
  const last = useRef({ top: 0, height: 0, room: 0 });

  useEffect(() => {
    const box = scroller.current;
    if (!following || !box?.firstElementChild) return undefined;
    const observer = new ResizeObserver(() => (box.scrollTop = box.scrollHeight));
    observer.observe(box);
    observer.observe(box.firstElementChild);
    return () => observer.disconnect();
  }, [following]);

  // The reader stops following by scrolling up. The list also moves by itself, when rows prove smaller than it guessed.
  function scrolled({ scrollTop: top, scrollHeight: height, clientHeight: room }: HTMLElement) {
    const before = last.current;
    last.current = { top, height, room };
    const below = height - top - room;
    if (below < 4) setFollowing(true);
    else if (before.top - top > Math.max(before.height - height, 0) + Math.max(room - before.room, 0))
      setFollowing(false);
  }

  function toggle(id: string) {
    setFollowing(false);
    setToggled(new Set(toggled.has(id) ? [...toggled].filter((other) => other !== id) : [...toggled, id]));
  }

  const { stopping, handedOver } = followed.fold.transcript;
  const doing = stopping ? "Stopping…" : handedOver ? "Waiting for the next server…" : "Working…";
  const status = session.summary?.status;
  const busy = status === SessionStatus.RUNNING || status === SessionStatus.CONTINUING;

  return (
    <div className="transcript">
      <div
        ref={scroller}
        role="log"
        aria-live="off"
        aria-label="Transcript"
        tabIndex={0}
        onScroll={(event) => scrolled(event.currentTarget)}
        onKeyDown={(event) => {
          if (event.key !== "Home" && event.key !== "End") return;
          event.preventDefault();
          event.currentTarget.focus();
          setFollowing(event.key === "End");
          // The list's own scrollToIndex holds its place for a moment, and would undo an End that follows at once.
          if (event.key === "Home") event.currentTarget.scrollTop = 0;
        }}
      >
        <Virtualizer data={rows} bufferSize={500}>
          {(row) => (
            <div key={row.key} className={`entry depth-${Math.min(row.depth, 3)}`} data-entry={row.key}>
              <Boundary fallback={<p className="note">This entry could not be shown.</p>}>
                {"entry" in row ? (
                  <EntryView
                    sessionId={session.id}
                    entry={row.entry}
                    waitingCall={session.pending?.callId}
                    toggled={toggled.has(row.key)}
                    toggle={() => toggle(row.key)}
                    explain={setRefusal}
                  />
                ) : (
                  <div className="stack">
                    {row.thread.draft && (
                      <Reply reply={{ ...row.thread.draft, text: inSteps(row.thread.draft.text) }} />
                    )}
                    {row.thread.retryAt && <Countdown to={row.thread.retryAt} />}
                    {row.depth === 0 && busy && (
                      <p className="note">
                        <span className="spinner" /> {doing}
                      </p>
                    )}
                  </div>
                )}
              </Boundary>
            </div>
          )}
        </Virtualizer>
      </div>
      {!following && (
        <Button className="latest small" onClick={() => setFollowing(true)}>
          <ArrowDown /> Follow the latest
        </Button>
      )}
      {refusal && <Why sessionId={session.id} refusal={refusal} close={() => setRefusal(undefined)} />}
    </div>
  );
}

/** A draft is parsed anew whenever it grows, so a long one grows in steps of about a hundredth of its length. */
function inSteps(text: string): string {
  const step = text.length < 2000 ? 1 : 2 ** (Math.floor(Math.log2(text.length)) - 6);
  return text.slice(0, text.length - (text.length % step));
}

function Countdown({ to }: { to: Timestamp }) {
  const seconds = Math.ceil((timestampMs(to) - useNow(500)) / 1000);
  return <p className="note">Asking the model again{seconds > 0 ? ` in ${seconds} s.` : "…"}</p>;
}
