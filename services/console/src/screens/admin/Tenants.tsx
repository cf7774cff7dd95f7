import { useInfiniteQuery } from "@tanstack/react-query";
import { List } from "lucide-react";
import { useState } from "react";
import { admin } from "../../api/client";
import { paged } from "../../api/queries";
import { SessionStatus } from "../../gen/reins/v1/events_pb";
import type { SessionSummary } from "../../gen/reins/v1/session_pb";
import { Ago, Button } from "../../ui/basics";
import { Empty, Loaded, More } from "../../ui/states";
import { StatusBadge } from "../../ui/status";
import { Confirm } from "./Confirm";

/** An operator's view: every tenant's sessions, and nothing that was said in them. */
export function Tenants() {
  const query = useInfiniteQuery({
    ...paged,
    queryKey: ["all sessions"],
    queryFn: ({ pageParam }) => admin.listAllSessions({ pageToken: pageParam }),
    select: (data) => data.pages.flatMap((page) => page.sessions),
    refetchInterval: 5000,
  });
  const [stopping, setStopping] = useState<SessionSummary>();
  return (
    <>
      <p className="muted">An operator can stop any tenant’s session, and reads nothing that was said in it.</p>
      <Loaded query={query} what="the sessions">
        {(summaries) =>
          summaries.length === 0 ? (
            <Empty icon={List} title="No sessions yet">
              <p>They appear here as soon as any tenant starts one.</p>
            </Empty>
          ) : (
            <table className="list">
              <thead>
                <tr>
                  <th>Session</th>
                  <th>Tenant</th>
                  <th>State</th>
                  <th>Active</th>
                  <th className="figure">Action</th>
                </tr>
              </thead>
              <tbody>
                {summaries.map((summary) => (
                  <tr key={summary.id}>
                    <td className="lead">
                      <code>{summary.id}</code>
                    </td>
                    <td>{summary.tenant}</td>
                    <td>
                      <StatusBadge summary={summary} />
                    </td>
                    <td className="muted">
                      <Ago time={summary.since} />
                    </td>
                    <td className="figure">
                      {summary.status !== SessionStatus.DAMAGED && (
                        <Button
                          className="small danger"
                          aria-label={`Stop ${summary.id}`}
                          onClick={() => setStopping(summary)}
                        >
                          Stop
                        </Button>
                      )}
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      <More query={query} />
      {stopping && (
        <Confirm
          title={`Stop a session of ${stopping.tenant}?`}
          action="Stop the session"
          act={() => admin.stopAnySession({ sessionId: stopping.id })}
          list="all sessions"
          close={() => setStopping(undefined)}
        >
          <p>
            This ends the turn, the queue and the background jobs of <code>{stopping.id}</code>.
          </p>
        </Confirm>
      )}
    </>
  );
}
