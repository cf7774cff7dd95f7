import { useEffect, useRef, useState } from "react";
import uPlot from "uplot";
import "uplot/dist/uPlot.min.css";

interface Props {
  name: string;
  /** When each bar begins, and its length, in milliseconds. */
  times: number[];
  step: number;
  values: number[];
  format: (value: number) => string;
}

const day = 86_400_000;
const days = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", timeZone: "UTC" });
const hours = new Intl.DateTimeFormat(undefined, {
  hour: "2-digit",
  minute: "2-digit",
  hourCycle: "h23",
  timeZone: "UTC",
});

export function Chart({ name, times, step, values, format }: Props) {
  const box = useRef<HTMLDivElement>(null);
  const [pointed, setPointed] = useState<number | null>(null);
  const labels = step < day ? hours : days;
  const describe = (i: number) => `${labels.format(times[i])}: ${format(values[i] ?? 0)}`;

  useEffect(() => {
    const element = box.current;
    if (!element) return undefined;
    // A canvas knows no style sheet, so the box carries the chart's colours.
    const colour = (property: "color" | "accentColor" | "outlineColor") => () => getComputedStyle(element)[property];
    const axis = { stroke: colour("color"), font: "12px system-ui", ticks: { show: false } };
    const size = () => ({ width: element.clientWidth, height: 220 });
    const plot = new uPlot(
      {
        ...size(),
        legend: { show: false },
        cursor: { x: false, y: false, points: { show: false }, drag: { x: false } },
        scales: {
          x: { time: false, range: [-0.5, times.length - 0.5] },
          y: { range: (_, _min, max) => [0, Math.max(max * 1.1, 1)] },
        },
        axes: [
          {
            ...axis,
            size: 28,
            space: 64,
            incrs: [1, 2, 3, 6, 7, 14, 30],
            grid: { show: false },
            values: (_, ticks) => ticks.map((i) => labels.format(times[i])),
          },
          {
            ...axis,
            space: 40,
            grid: { stroke: colour("outlineColor"), width: 1 },
            values: (_, ticks) => ticks.map(format),
          },
        ],
        series: [
          {},
          { fill: colour("accentColor"), points: { show: false }, paths: uPlot.paths.bars?.({ size: [0.7, 64] }) },
        ],
        hooks: { setCursor: [({ cursor }) => setPointed(cursor.idx ?? null)] },
      },
      [times.map((_, i) => i), values],
      element,
    );
    const resized = new ResizeObserver(() => plot.setSize(size()));
    resized.observe(element);
    const redraw = () => plot.redraw(true, true);
    const themed = new MutationObserver(redraw);
    themed.observe(document.documentElement, { attributes: true });
    const system = matchMedia("(prefers-color-scheme: dark)");
    system.addEventListener("change", redraw);
    return () => {
      resized.disconnect();
      themed.disconnect();
      system.removeEventListener("change", redraw);
      plot.destroy();
    };
  }, [times, values, format, labels]);

  const title = `${name} by the ${step < day ? "hour" : "day"}, in UTC`;
  const spoken = values.flatMap((value, i) => (value > 0 ? describe(i) : [])).join("; ");
  return (
    <figure>
      <figcaption className="row spread hint">
        {title} <b>{pointed !== null && describe(pointed)}</b>
      </figcaption>
      <div ref={box} className="chart" role="img" aria-label={`${title}. ${spoken}`} />
    </figure>
  );
}
