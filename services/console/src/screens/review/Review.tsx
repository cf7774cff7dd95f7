import { useQuery } from "@tanstack/react-query";
import { FileDiff, GitBranch, Redo2, Undo2 } from "lucide-react";
import { useState } from "react";
import { useLocation } from "wouter";
import { allPages, sessionRpc, sessions, workspaceRpc } from "../../api/client";
import { useCan } from "../../auth/caller";
import { TurnOrigin, type Turn } from "../../gen/reins/v1/events_pb";
import type { Facts } from "../../gen/reins/v1/facts_pb";
import type { Goal } from "../../gen/reins/v1/goal_pb";
import type { Session } from "../../gen/reins/v1/session_pb";
import { Button } from "../../ui/basics";
import { FactList } from "../../ui/facts";
import { word } from "../../ui/format";
import Markdown from "../../ui/Markdown";
import { Empty, Loaded } from "../../ui/states";
import { goalState } from "../../ui/status";
import { clean } from "../../ui/text";
import { Stopped } from "../session/Entry";
import { Changes } from "./Changes";
import { Push } from "./Push";
import { Undo, type Undoing } from "./Undo";

function label({ origin, input, round }: Turn): string {
  if (origin === TurnOrigin.ROUND) return `Round ${round}`;
  return clean(input?.text ?? "").slice(0, 80) || word(TurnOrigin, origin);
}

export default function Review({ session, turnId }: { session: Session; turnId?: string }) {
  const sessionId = session.id;
  const turns = useQuery({
    queryKey: ["review", sessionId, "turns"],
    queryFn: () => allPages((pageToken) => sessions.listTurns({ sessionId, pageSize: 500, pageToken })),
    select: (pages) => pages.flatMap((page) => page.turns),
  });
  return (
    <div className="scroll">
      <div className="page">
        <Loaded query={turns} what="the turns">
          {(all) =>
            all.length > 0 ? (
              <Turns session={session} turns={all} turn={all.find(({ id }) => id === turnId)} />
            ) : (
              <Empty icon={FileDiff} title="Nothing to review yet">
                <p>Once a turn has run, its claim, its facts and its changes appear here.</p>
              </Empty>
            )
          }
        </Loaded>
      </div>
    </div>
  );
}

function Turns({ session, turns, turn }: { session: Session; turns: Turn[]; turn?: Turn }) {
  const sessionId = session.id;
  const can = useCan();
  const [, navigate] = useLocation();
  const [undoing, setUndoing] = useState<Undoing>();
  const [pushing, setPushing] = useState(false);
  const workspace = session.summary?.workspace ?? "";
  const whole = useQuery({ queryKey: ["review", sessionId, "facts"], queryFn: () => sessions.getFacts({ sessionId }) });
  const diff = useQuery({
    queryKey: ["review", sessionId, "diff", turn?.id],
    queryFn: () => sessions.getTurnDiff({ sessionId, turnId: turn?.id }),
  });
  const folder = workspace.startsWith("/");
  return (
    <>
      <div className="row">
        <select
          className="grow"
          aria-label="What to review"
          value={turn?.id ?? ""}
          onChange={(event) => navigate(`/sessions/${sessionId}/review/${event.target.value}`, { replace: true })}
        >
          <option value="">The whole session, as it is now</option>
          {turns.map((each, i) => (
            <option key={each.id} value={each.id}>
              Turn {i + 1}: {label(each)}
            </option>
          ))}
        </select>
        {can(sessionRpc.restoreFiles) && (
          <>
            <Button onClick={() => setUndoing({ turnId: turn?.id })}>
              <Undo2 /> {turn ? "Undo from this turn" : "Undo"}
            </Button>
            <Button onClick={() => setUndoing({ redo: true })}>
              <Redo2 /> Redo
            </Button>
          </>
        )}
        {can(workspaceRpc.pushBranch) && !folder && (
          <Button className="primary" onClick={() => setPushing(true)}>
            <GitBranch /> Push
          </Button>
        )}
      </div>
      {turn ? (
        <>
          <Stopped reason={turn.stopReason} detail={turn.detail} />
          {turn.endedAt ? (
            <SideBySide claim={turn.finalText} facts={turn.facts} turn={turn} />
          ) : (
            <p className="callout warn">This turn has not ended. Its claim and facts appear when it does.</p>
          )}
        </>
      ) : (
        <Loaded query={whole} what="the facts">
          {({ finalText, facts, goal }) => <SideBySide claim={finalText} facts={facts} goal={goal} />}
        </Loaded>
      )}
      <section className="stack" aria-label="Changes">
        <h2>{turn ? "What this turn changed" : "What the session has changed"}</h2>
        <Loaded query={diff} what="the changes">
          {(changes) => <Changes key={turn?.id} changes={changes} of="sessions" />}
        </Loaded>
        {folder && (
          <p className="hint">These files are in a folder on the server’s machine. Commit and push them there.</p>
        )}
      </section>
      {undoing && <Undo sessionId={sessionId} undoing={undoing} turns={turns} close={() => setUndoing(undefined)} />}
      {pushing && <Push session={session} workspaceId={workspace} close={() => setPushing(false)} />}
    </>
  );
}

function SideBySide({ claim, facts, goal, turn }: { claim: string; facts?: Facts; goal?: Goal; turn?: Turn }) {
  return (
    <div className="pair">
      <section className="card stack" aria-label="The model’s claim">
        <header>
          <h2>The model’s claim</h2>
          <p className="hint">Its own words. Nothing has checked them.</p>
        </header>
        {claim ? <Markdown text={claim} /> : <p className="muted">It said nothing.</p>}
        {goal?.declaration && (
          <figure className="says">
            <figcaption>It declared the Goal {goalState(goal.phase, goal.armed)}</figcaption>
            <p className="prewrap">{clean(goal.declaration)}</p>
          </figure>
        )}
      </section>
      <section className="card stack host" aria-label="The host’s facts">
        <header>
          <h2>The host’s facts</h2>
          <p className="hint">
            What really ran, {turn ? "as of the end of the turn" : "against the files as they are now"}.
          </p>
        </header>
        <FactList facts={facts} />
      </section>
    </div>
  );
}
