import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { useInfiniteQuery } from "@tanstack/react-query";
import { ScrollText } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { admin } from "../../api/client";
import { paged } from "../../api/queries";
import { AuditKind, Role, type AuditRecord } from "../../gen/reins/v1/admin_pb";
import { Decision, Layer } from "../../gen/reins/v1/authority_pb";
import { Mode, PermissionLevel } from "../../gen/reins/v1/controls_pb";
import { PermissionAnswer, PlanDecision } from "../../gen/reins/v1/interaction_pb";
import { ActionLine } from "../../ui/authority";
import { Badge } from "../../ui/basics";
import { capital, dateTime, word } from "../../ui/format";
import { Empty, Loaded, More } from "../../ui/states";
import { clean } from "../../ui/text";
import { chosen, optionsOf } from "../choices";

const periods = { "Last hour": 1, "Last 24 hours": 24, "Last 7 days": 168, "Last 30 days": 720, "All time": 0 };
const since = (hours: number) => (hours ? Date.now() - hours * 3_600_000 : 0);

export function Audit() {
  const [filter, setFilter] = useState(() => ({
    kind: AuditKind.UNSPECIFIED,
    sessionId: "",
    hours: 24,
    start: since(24),
  }));
  const { kind, sessionId, hours, start } = filter;
  const query = useInfiniteQuery({
    ...paged,
    queryKey: ["audit", filter],
    queryFn: ({ pageParam, signal }) => {
      const startTime = start ? timestampFromMs(start) : undefined;
      return admin.listAuditRecords({ kind, sessionId, startTime, pageSize: 100, pageToken: pageParam }, { signal });
    },
    select: (data) => data.pages.flatMap((page) => page.records),
  });
  return (
    <>
      <search className="row">
        <select
          aria-label="Period"
          value={hours}
          onChange={({ target }) =>
            setFilter({ ...filter, hours: Number(target.value), start: since(Number(target.value)) })
          }
        >
          {Object.entries(periods).map(([name, length]) => (
            <option key={name} value={length}>
              {name}
            </option>
          ))}
        </select>
        <select
          aria-label="Kind"
          value={kind}
          onChange={({ target }) => setFilter({ ...filter, kind: chosen(AuditKind, target.value) ?? kind })}
        >
          <option value={0}>Any kind</option>
          {optionsOf(AuditKind)}
        </select>
        <input
          type="search"
          className="grow"
          aria-label="A session’s id"
          placeholder="A session’s id"
          value={sessionId}
          onChange={({ target }) => setFilter({ ...filter, sessionId: target.value.trim() })}
        />
      </search>
      <Loaded query={query} what="the audit trail">
        {(records) =>
          records.length === 0 ? (
            <Empty icon={ScrollText} title="No record matches">
              <p>Choose a longer period, or another kind.</p>
            </Empty>
          ) : (
            <table className="list">
              <thead>
                <tr>
                  <th>Time, oldest first</th>
                  <th>Who</th>
                  <th>What</th>
                  <th>Session</th>
                </tr>
              </thead>
              <tbody>
                {records.map((record, i) => (
                  <tr key={i}>
                    <td className="muted">{dateTime(record.time)}</td>
                    <td>{clean(record.actor) || <span className="muted">model or host</span>}</td>
                    <td className="lead">
                      {capital(word(AuditKind, record.kind))}:{" "}
                      {clean(record.kind === AuditKind.VERDICT ? record.action : record.action.replaceAll("_", " "))}
                      <Details record={record} />
                    </td>
                    <td>
                      {record.sessionId && <Link href={`/sessions/${record.sessionId}`}>{record.sessionId}</Link>}
                    </td>
                  </tr>
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      <More query={query} />
    </>
  );
}

function Details({ record }: { record: AuditRecord }) {
  const { controls, key, grants, verdicts, gitUrl, gitRef } = record;
  const answer = record.answer?.kind;
  const words = [
    controls && word(Mode, controls.mode, "-"),
    controls && word(PermissionLevel, controls.permission, "-"),
    controls?.posture && `posture ${controls.posture}`,
    controls?.planGateClosed && "Plan gate closed",
    key && `${key.name}, ${word(Role, key.role)}`,
    answer?.case === "permission" && word(PermissionAnswer, answer.value),
    answer?.case === "plan" && `${word(PlanDecision, answer.value.decision)} revision ${answer.value.revision}`,
    record.kind === AuditKind.WORKSPACE && record.subjectId,
    gitUrl,
    gitRef,
  ];
  return (
    <div className="hint">
      {clean(words.filter(Boolean).join(" · "))}
      {grants.map(({ id, action }) => action && <p key={id}>{<ActionLine action={action} />}</p>)}
      {verdicts.map(({ decision, layer, action, reason }, i) => (
        <p key={i}>
          <Badge tone={decision === Decision.ALLOW ? "good" : "warn"}>
            {word(Decision, decision)}
            {decision === Decision.DENY && `: ${word(Layer, layer)}`}
          </Badge>{" "}
          {action && <ActionLine action={action} />} {clean(reason)}
        </p>
      ))}
    </div>
  );
}
