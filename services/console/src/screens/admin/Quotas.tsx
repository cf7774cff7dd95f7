import { useQuery } from "@tanstack/react-query";
import { admin } from "../../api/client";
import type { Quota } from "../../gen/reins/v1/admin_pb";
import { Meter } from "../../ui/basics";
import { bytes, capital, compact, cost, dayAndTime } from "../../ui/format";
import { Loaded } from "../../ui/states";

const names: Record<string, string> = {
  session_tokens: "Tokens for each session",
  session_cost: "Cost for each session",
  disk_bytes: "Disk",
  memory_bytes: "Memory",
};

export function Quotas() {
  const query = useQuery({ queryKey: ["quotas"], queryFn: () => admin.getQuotas({}), refetchInterval: 30_000 });
  return (
    <section className="card stack" aria-label="Quotas left">
      <header>
        <h2>Quotas left</h2>
        <p className="hint">The operator sets them, in the config.</p>
      </header>
      <Loaded query={query} what="the quotas">
        {({ quotas }) => (
          <ul className="quotas">
            {quotas
              .filter(({ limit, used }) => limit > 0n || used !== undefined)
              .map((quota) => (
                <QuotaLeft key={quota.name} quota={quota} />
              ))}
          </ul>
        )}
      </Loaded>
    </section>
  );
}

function QuotaLeft({ quota: { name, limit, used, left, resetsAt } }: { quota: Quota }) {
  const format = name.endsWith("cost") ? cost : name.endsWith("bytes") ? bytes : compact;
  const label = names[name] ?? capital(name.replaceAll("_", " "));
  const capped = limit > 0n ? `At most ${format(limit)}` : "No limit";
  return (
    <li>
      <div className="row spread">
        <b>{label}</b>
        {left === undefined ? <span className="muted">{capped}</span> : <span>{format(left)} left</span>}
      </div>
      {left !== undefined && <Meter label={label} used={Number(used)} of={Number(limit)} />}
      {used !== undefined && (
        <p className="hint">
          {format(used)} {limit > 0n && `of ${format(limit)} `}used{resetsAt && ` · resets ${dayAndTime(resetsAt)}`}
        </p>
      )}
    </li>
  );
}
