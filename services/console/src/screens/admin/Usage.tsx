import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { useQuery } from "@tanstack/react-query";
import { ChartColumn } from "lucide-react";
import { useMemo, useState } from "react";
import { admin, adminRpc, allPages } from "../../api/client";
import { useCan } from "../../auth/caller";
import { UsageDimension, type UsageRow } from "../../gen/reins/v1/admin_pb";
import type { Usage as Used } from "../../gen/reins/v1/conversation_pb";
import { Check, Segments } from "../../ui/basics";
import { compact, cost, number, tokens } from "../../ui/format";
import { Empty, Loaded } from "../../ui/states";
import { Chart } from "./Chart";

const hour = 3_600_000;
const periods = {
  "24 hours": { by: UsageDimension.HOUR, step: hour, steps: 24 },
  "7 days": { by: UsageDimension.DAY, step: 24 * hour, steps: 7 },
  "30 days": { by: UsageDimension.DAY, step: 24 * hour, steps: 30 },
  "90 days": { by: UsageDimension.DAY, step: 24 * hour, steps: 90 },
};
const measures = {
  Tokens: { of: tokens, format: compact },
  Cost: { of: (usage?: Used) => Number(usage?.costMicros ?? 0), format: cost },
  Requests: { of: (usage?: Used) => Number(usage?.requests ?? 0), format: compact },
};
const keys = <T extends object>(table: T) => Object.keys(table) as (keyof T)[];
const sum = (rows: UsageRow[], of: (usage?: Used) => number) => rows.reduce((total, row) => total + of(row.usage), 0);

async function load(period: keyof typeof periods, everyone: boolean) {
  const { by, step, steps } = periods[period];
  const start = (Math.floor(Date.now() / step) - steps + 1) * step;
  const report = async (...groupBy: UsageDimension[]) => {
    const request = { tenant: everyone ? "*" : "", startTime: timestampFromMs(start), groupBy, pageSize: 500 };
    return (await allPages((pageToken) => admin.reportUsage({ ...request, pageToken }))).flatMap(({ rows }) => rows);
  };
  const [overTime, byModel] = await Promise.all([
    report(by),
    report(UsageDimension.MODEL, ...(everyone ? [UsageDimension.TENANT] : [])),
  ]);
  return { step, times: Array.from({ length: steps }, (_, i) => start + i * step), overTime, byModel };
}

export function Usage() {
  const operator = useCan()(adminRpc.listAllSessions);
  const [everyone, setEveryone] = useState(operator);
  const [period, setPeriod] = useState<keyof typeof periods>("7 days");
  const [measure, setMeasure] = useState<keyof typeof measures>("Tokens");
  const query = useQuery({
    queryKey: ["usage", period, everyone],
    queryFn: () => load(period, everyone),
    refetchInterval: 60_000,
  });
  return (
    <section className="card stack wide-gap" aria-label="Usage">
      <div className="row">
        <h2 className="grow">Usage</h2>
        {operator && (
          <Check checked={everyone} onChange={(event) => setEveryone(event.target.checked)}>
            All tenants
          </Check>
        )}
        <Segments label="Measure" options={keys(measures)} value={measure} onChange={setMeasure} />
        <Segments label="Period" options={keys(periods)} value={period} onChange={setPeriod} />
      </div>
      <Loaded query={query} what="the usage">
        {(report) =>
          report.overTime.length > 0 ? (
            <Report report={report} measure={measure} />
          ) : (
            <Empty icon={ChartColumn} title="No model request in this period">
              <p>Choose a longer one, or run a session.</p>
            </Empty>
          )
        }
      </Loaded>
    </section>
  );
}

function Report({ report, measure }: { report: Awaited<ReturnType<typeof load>>; measure: keyof typeof measures }) {
  const { times, step, overTime, byModel } = report;
  const { of, format } = measures[measure];
  const values = useMemo(
    () => times.map((time) => of(overTime.find((row) => row.time && timestampMs(row.time) === time)?.usage)),
    [times, overTime, of],
  );
  const costs = sum(overTime, measures.Cost.of);
  const input = sum(overTime, (usage) => Number(usage?.inputTokens ?? 0));
  const cached = sum(overTime, (usage) => Number(usage?.cachedTokens ?? 0));
  const totals = {
    Tokens: compact(sum(overTime, tokens)),
    Cost: costs ? cost(costs) : "no prices",
    Requests: number(sum(overTime, measures.Requests.of)),
    "Input from cache": `${Math.round((100 * cached) / Math.max(input, 1))}%`,
  };
  return (
    <>
      <dl className="totals">
        {Object.entries(totals).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {measure === "Cost" && costs === 0 ? (
        <p className="muted">
          To see cost, give each backend its <code>prices</code> in the config.
        </p>
      ) : (
        <Chart name={measure} times={times} step={step} values={values} format={format} />
      )}
      <table className="plain">
        <thead>
          <tr>
            <th>Model</th>
            <th className="figure">Requests</th>
            <th className="figure">Tokens</th>
            <th className="figure">Cost</th>
          </tr>
        </thead>
        <tbody>
          {byModel.map(({ tenant, backend, model, usage }, i) => (
            <tr key={i}>
              <td>{[tenant, backend, model].filter(Boolean).join(" · ")}</td>
              <td className="figure">{number(usage?.requests ?? 0)}</td>
              <td className="figure">{number(tokens(usage))}</td>
              <td className="figure">{usage?.costMicros ? cost(usage.costMicros) : "–"}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </>
  );
}
