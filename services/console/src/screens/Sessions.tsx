import type { MessageInitShape } from "@bufbuild/protobuf";
import { keepPreviousData, useInfiniteQuery, useQuery } from "@tanstack/react-query";
import { List, Lock, Plus, SearchX } from "lucide-react";
import { Link } from "wouter";
import { sessionRpc, sessions } from "../api/client";
import { paged, sessionQuery } from "../api/queries";
import { Store, useStore } from "../api/store";
import { useCan } from "../auth/caller";
import { signIns } from "../auth/credential";
import { Outcome, SessionStatus } from "../gen/reins/v1/events_pb";
import { StepStatus } from "../gen/reins/v1/facts_pb";
import { GoalPhase } from "../gen/reins/v1/goal_pb";
import type { Session, SessionFilterSchema, SessionSummary } from "../gen/reins/v1/session_pb";
import { Ago, Button, Check } from "../ui/basics";
import { capital, compact, cost, count, tokens } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Loaded, More } from "../ui/states";
import { goalState, StatusBadge, titleOf } from "../ui/status";
import { clean } from "../ui/text";
import { WorkspaceName } from "../ui/WorkspaceName";

const states: Record<string, MessageInitShape<typeof SessionFilterSchema>> = {
  "Any state": {},
  Running: { status: SessionStatus.RUNNING },
  Waiting: { status: SessionStatus.WAITING },
  Completed: { status: SessionStatus.IDLE, lastOutcome: Outcome.COMPLETED },
  Failed: { status: SessionStatus.IDLE, lastOutcome: Outcome.FAILED },
  Cancelled: { status: SessionStatus.IDLE, lastOutcome: Outcome.CANCELLED },
  "Goal active": { goalPhase: GoalPhase.ACTIVE },
  "Goal stopped": { status: SessionStatus.IDLE, lastOutcome: Outcome.GOAL_STOPPED },
};

const unfiltered = { title: "", createdBy: "", state: "Any state", mine: false };

/** Outside the screen, so that it is still there on the way back from a session. */
const filters = new Store(unfiltered);
signIns.subscribe(() => filters.set(unfiltered));

export function Sessions() {
  const can = useCan();
  const chosen = useStore(filters);
  const choose = (change: Partial<typeof chosen>) => filters.set({ ...chosen, ...change });
  const query = useInfiniteQuery({
    ...paged,
    queryKey: ["sessions", "list", chosen],
    queryFn: ({ pageParam, signal }) => {
      const { mine, title, createdBy } = chosen;
      const filter = { ...states[chosen.state], mine, title: title.trim(), createdBy: createdBy.trim() };
      return sessions.listSessions({ filter, pageSize: 25, pageToken: pageParam }, { signal });
    },
    select: (data) => data.pages.flatMap((page) => page.sessions),
    placeholderData: keepPreviousData,
  });
  const start = can(sessionRpc.createSession) && (
    <Link href="/sessions/new" className="button primary">
      <Plus /> New session
    </Link>
  );
  const filtered = JSON.stringify(chosen) !== JSON.stringify(unfiltered);
  return (
    <Page title="Sessions" action={start}>
      <search className="row">
        <input
          type="search"
          className="grow"
          aria-label="Search titles"
          placeholder="Search titles"
          value={chosen.title}
          onChange={(event) => choose({ title: event.target.value })}
        />
        <input
          type="search"
          aria-label="Owner"
          placeholder="Owner"
          value={chosen.createdBy}
          onChange={(event) => choose({ createdBy: event.target.value })}
        />
        <select aria-label="State" value={chosen.state} onChange={(event) => choose({ state: event.target.value })}>
          {Object.keys(states).map((state) => (
            <option key={state}>{state}</option>
          ))}
        </select>
        <Check checked={chosen.mine} onChange={(event) => choose({ mine: event.target.checked })}>
          Only mine
        </Check>
      </search>
      <Loaded query={query} what="the sessions">
        {(summaries) =>
          summaries.length > 0 ? (
            <Table summaries={summaries} />
          ) : filtered ? (
            <Empty icon={SearchX} title="No session matches">
              <Button onClick={() => filters.set(unfiltered)}>Clear the filters</Button>
            </Empty>
          ) : (
            <Empty icon={List} title="No sessions yet">
              <p>
                {start
                  ? "Start one with “New session”, or from the command line or the API."
                  : "They appear here as soon as a member of the tenant starts one."}
              </p>
            </Empty>
          )
        }
      </Loaded>
      <More query={query} />
    </Page>
  );
}

function Table({ summaries }: { summaries: SessionSummary[] }) {
  return (
    <table className="list">
      <thead>
        <tr>
          <th>Session</th>
          <th>State</th>
          <th>Goal</th>
          <th>Owner</th>
          <th className="figure">Spend</th>
          <th className="figure">Active</th>
        </tr>
      </thead>
      <tbody>
        {summaries.map((summary) => (
          <Row key={summary.id} summary={summary} />
        ))}
      </tbody>
    </table>
  );
}

function Row({ summary }: { summary: SessionSummary }) {
  // A summary has neither spend nor rounds. The tenant's feed tells of neither within a turn.
  const { data } = useQuery({
    ...sessionQuery(summary.id),
    enabled: summary.status !== SessionStatus.DAMAGED,
    refetchInterval: summary.status === SessionStatus.RUNNING && 5000,
  });
  return (
    <tr>
      <td className="lead">
        <Link href={`/sessions/${summary.id}`}>{titleOf(summary)}</Link>{" "}
        {summary.private && <Lock role="img" aria-label="Private" />}
        <p className="meta">
          <WorkspaceName workspace={summary.workspace} />
          {Object.entries(summary.labels)
            .toSorted()
            .map(([name, value]) => (
              <span key={name}>{clean(`${name}=${value}`)}</span>
            ))}
        </p>
      </td>
      <td>
        <StatusBadge summary={summary} />
      </td>
      <td>{data && <GoalProgress session={data} />}</td>
      <td>{clean(summary.createdBy)}</td>
      <td className="figure">
        {data && `${compact(tokens(data.usage))} tokens`}
        {!!data?.usage?.costMicros && <p className="hint">cost {cost(data.usage.costMicros)}</p>}
      </td>
      <td className="figure muted corner">
        <Ago time={summary.since} />
      </td>
    </tr>
  );
}

function GoalProgress({ session: { goal, ledger } }: { session: Session }) {
  if (!goal) return null;
  const done = ledger.filter((step) => step.status === StepStatus.COMPLETED).length;
  return (
    <>
      {capital(goalState(goal.phase, goal.armed))}
      <p className="hint">
        {count(goal.spent?.rounds ?? 0, "round")}
        {ledger.length > 0 && ` · ${done} of ${count(ledger.length, "step")}`}
      </p>
    </>
  );
}
