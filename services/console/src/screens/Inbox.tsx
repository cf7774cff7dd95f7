import { useQueries, useQuery } from "@tanstack/react-query";
import { Check, Inbox as InboxIcon } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { sessionQuery, useChange, waitingQuery } from "../api/queries";
import type { Interaction } from "../gen/reins/v1/interaction_pb";
import type { SessionSummary } from "../gen/reins/v1/session_pb";
import { Ago, Button } from "../ui/basics";
import { Page } from "../ui/Page";
import { Empty, Loaded, Loading, Problem } from "../ui/states";
import { titleOf } from "../ui/status";
import { clean } from "../ui/text";
import { WorkspaceName } from "../ui/WorkspaceName";
import { Answers, Request } from "./Waiting";

interface Item {
  key: string;
  summary: SessionSummary;
  interaction: Interaction;
}

export function Inbox() {
  const waiting = useQuery(waitingQuery);
  return (
    <Page title="Inbox" about="What waits for a human, oldest first." narrow>
      <Loaded query={waiting} what="the inbox">
        {(summaries) => <Items summaries={summaries} />}
      </Loaded>
    </Page>
  );
}

const pageSize = 50;

/** An answered request keeps its place until it is cleared, so that another never slides under the pointer. */
function Items({ summaries }: { summaries: SessionSummary[] }) {
  const [limit, setLimit] = useState(pageSize);
  const [seen, setSeen] = useState<Item[]>([]);
  const wanted = summaries.filter(({ id }, i) => i < limit || seen.some(({ summary }) => summary.id === id));
  const states = useQueries({ queries: wanted.map(({ id }) => sessionQuery(id)) });
  const open = states.flatMap(({ data }): Item[] =>
    data?.summary && data.pending && data.pending.kind.case !== "clientTool"
      ? [{ key: `${data.id} ${data.pending.id}`, summary: data.summary, interaction: data.pending }]
      : [],
  );
  const loading = states.some((state) => state.isPending);
  const fresh = open.filter(({ key }) => !seen.some((item) => item.key === key));
  if (fresh.length > 0 && !loading) setSeen([...seen, ...fresh]);
  const isOpen = (item: Item) => open.some(({ key }) => key === item.key);
  const error = states.find((state) => state.error && !state.data)?.error;

  if (seen.length === 0 && !error) {
    return loading ? (
      <Loading what="the inbox" />
    ) : (
      <Empty icon={InboxIcon} title="Nothing waits for you">
        <p>Questions, permission requests and plans appear here as soon as an agent raises them.</p>
        <Link href="/sessions">See the sessions</Link>
      </Empty>
    );
  }
  return (
    <div className="stack wide-gap">
      {seen.map((item) => (
        <Card key={item.key} item={item} open={isOpen(item)} />
      ))}
      <Problem error={error} />
      <div className="row">
        {summaries.length > wanted.length && <Button onClick={() => setLimit(limit + pageSize)}>Show more</Button>}
        {!seen.every(isOpen) && <Button onClick={() => setSeen(seen.filter(isOpen))}>Clear the answered</Button>}
      </div>
    </div>
  );
}

function Card({ item: { summary, interaction }, open }: { item: Item; open: boolean }) {
  const change = useChange(summary.id);
  return (
    <article className={`card stack ${open ? "" : "answered"}`} aria-label={titleOf(summary)}>
      <header>
        <h2>
          <Link href={`/sessions/${summary.id}`}>{titleOf(summary)}</Link>
        </h2>
        <p className="meta">
          {summary.createdBy && <span>by {clean(summary.createdBy)}</span>}
          <span>
            in <WorkspaceName workspace={summary.workspace} />
          </span>
          <Ago time={interaction.raisedAt} />
        </p>
      </header>
      <Request interaction={interaction} />
      <div className="overlay">
        <div className="stack" inert={!open}>
          <Answers sessionId={summary.id} interaction={interaction} change={change} />
        </div>
        <p role="status" className={change.isSuccess ? "text-good" : "muted"}>
          {!open &&
            (change.isSuccess ? (
              <>
                <Check /> You answered
              </>
            ) : (
              "No longer waiting. The session shows what became of it."
            ))}
        </p>
      </div>
      <Problem error={change.error} />
    </article>
  );
}
