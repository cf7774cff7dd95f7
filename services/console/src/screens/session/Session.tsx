import { useMutation, useQuery } from "@tanstack/react-query";
import { ChevronLeft, Ellipsis, Lock } from "lucide-react";
import { lazy, Suspense, useState } from "react";
import { Link, useLocation } from "wouter";
import { sessionRpc, sessions } from "../../api/client";
import { sessionQuery, useChange } from "../../api/queries";
import { useCan } from "../../auth/caller";
import type { Session as SessionState } from "../../gen/reins/v1/session_pb";
import { Button, Dialog, Field, Form, NavLink } from "../../ui/basics";
import { spend } from "../../ui/format";
import { useTitle } from "../../ui/Page";
import { Loaded, Loading, Problem } from "../../ui/states";
import { StatusBadge, titleOf } from "../../ui/status";
import { clean } from "../../ui/text";
import { WorkspaceName } from "../../ui/WorkspaceName";
import { Answers, Request } from "../Waiting";
import { Composer, useDraft } from "./Composer";
import { Controls } from "./Controls";
import { Transcript } from "./Transcript";
import { useTranscript } from "./useTranscript";

const Review = lazy(() => import("../review/Review"));

export default function Session({ id, tab, turn }: { id: string; tab?: string; turn?: string }) {
  const query = useQuery(sessionQuery(id));
  const followed = useTranscript(id);
  const answering = useChange(id);
  const draft = useDraft(id);
  const can = useCan();
  useTitle(titleOf(query.data?.summary));
  return (
    <Loaded query={query} what="the session">
      {(session) => (
        <div className="session">
          <Header session={session} />
          {tab === "review" ? (
            <Suspense fallback={<Loading what="the review" />}>
              <Review session={session} turnId={turn} />
            </Suspense>
          ) : (
            <div className={`work ${tab === "controls" ? "on-controls" : ""}`}>
              <div className="conversation">
                <Transcript session={session} followed={followed} />
                <div className="dock">
                  {session.pending && (
                    <section className="card asking stack" aria-label="Waiting for an answer" key={session.pending.id}>
                      <Request interaction={session.pending} brief />
                      <Answers sessionId={id} interaction={session.pending} change={answering} />
                    </section>
                  )}
                  <Problem error={answering.error} />
                  {can(sessionRpc.sendInput) && <Composer session={session} draft={draft} />}
                </div>
              </div>
              <Controls session={session} />
            </div>
          )}
        </div>
      )}
    </Loaded>
  );
}

function Header({ session }: { session: SessionState }) {
  const can = useCan();
  const [managing, setManaging] = useState(false);
  const { summary } = session;
  const base = `/sessions/${session.id}`;
  return (
    <header>
      <Link href="/sessions" className="button quiet icon" aria-label="Back to the sessions">
        <ChevronLeft />
      </Link>
      <div className="title">
        <h1>{titleOf(summary)}</h1>
        <p className="meta">
          <span role="status">{summary && <StatusBadge summary={summary} />}</span>
          {summary?.private && <Lock role="img" aria-label="Private" />}
          {summary?.createdBy && <span className="when-wide">by {clean(summary.createdBy)}</span>}
          <span className="when-wide">
            in <WorkspaceName workspace={summary?.workspace ?? ""} />
          </span>
          <span>{spend(session.usage)}</span>
        </p>
      </div>
      <nav className="tabs" aria-label="Session">
        <NavLink href={base}>Transcript</NavLink>
        <NavLink href={`${base}/controls`} className="when-narrow">
          Controls
        </NavLink>
        <NavLink href={`${base}/review`} within={`${base}/review`}>
          Review
        </NavLink>
      </nav>
      {can(sessionRpc.updateSession) && (
        <Button className="quiet icon" aria-label="Rename, stop or delete" onClick={() => setManaging(true)}>
          <Ellipsis />
        </Button>
      )}
      {managing && <Manage session={session} close={() => setManaging(false)} />}
    </header>
  );
}

function Manage({ session: { id: sessionId, summary }, close }: { session: SessionState; close: () => void }) {
  const change = useChange(sessionId);
  const [, navigate] = useLocation();
  const [sure, setSure] = useState(false);
  const remove = useMutation({
    mutationFn: () => sessions.deleteSession({ sessionId }),
    onSuccess: () => navigate("/sessions"),
  });
  const run = (call: Parameters<typeof change.mutate>[0]) => change.mutate(call, { onSuccess: close });
  return (
    <Dialog title="This session" onClose={close}>
      <Form
        className="row end"
        onSubmit={(field) => run(() => sessions.updateSession({ sessionId, title: field("title") }))}
      >
        <Field label="Title">
          <input name="title" defaultValue={summary?.title} />
        </Field>
        <Button type="submit">Rename</Button>
      </Form>
      <div className="row spread nowrap">
        <p className="hint">End its turn, its queue and its background jobs.</p>
        <Button busy={change.isPending} onClick={() => run(() => sessions.stopSession({ sessionId }))}>
          Stop everything
        </Button>
      </div>
      <div className="row spread nowrap">
        <p className="hint">Erase its transcript and its history of the files. The workspace stays.</p>
        <Button className="danger" busy={remove.isPending} onClick={() => (sure ? remove.mutate() : setSure(true))}>
          {sure ? "Delete for good" : "Delete…"}
        </Button>
      </div>
      <Problem error={change.error ?? remove.error} />
      <p className="hint">
        Its id is <code>{sessionId}</code>
      </p>
    </Dialog>
  );
}
