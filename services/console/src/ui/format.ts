import { durationMs, timestampDate, type Duration, type Timestamp } from "@bufbuild/protobuf/wkt";
import type { Usage } from "../gen/reins/v1/conversation_pb";

/** An enum's value in words: word(CallStatus, CallStatus.TIMED_OUT) is "timed out". */
export function word(names: Record<number, string>, value: number, separator = " "): string {
  return (names[value] ?? `unknown (${value})`).toLowerCase().replaceAll("_", separator);
}

export function capital(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });

export const number = (n: number | bigint) => whole.format(n);
export const compact = (n: number | bigint) => short.format(n);
export const count = (n: number | bigint, noun: string) => `${number(n)} ${noun}${Number(n) === 1 ? "" : "s"}`;
export const tokens = (usage?: Usage) => Number((usage?.inputTokens ?? 0n) + (usage?.outputTokens ?? 0n));

/** A cost has no sign, because Reins does not know the currency of the configured prices. */
export function cost(micros: number | bigint): string {
  const amount = Number(micros) / 1e6;
  return amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: amount < 0.1 ? 4 : 2 });
}

export function spend(usage?: Usage): string {
  return `${compact(tokens(usage))} tokens` + (usage?.costMicros ? ` · cost ${cost(usage.costMicros)}` : "");
}

export function bytes(n: number | bigint): string {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(Number(n), 1)) / 10), units.length - 1);
  return `${Number((Number(n) / 1024 ** power).toFixed(1))} ${units[power] ?? ""}`;
}

export function duration(length?: Duration): string {
  const ms = length ? durationMs(length) : 0;
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 3_600_000 ? `${Math.round(ms / 60_000)} min` : `${(ms / 3_600_000).toFixed(1)} h`;
}

const moment = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const soon = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
const day = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export const dateTime = (time?: Timestamp) => (time ? moment.format(timestampDate(time)) : "");
export const dayAndTime = (time: Timestamp) => soon.format(timestampDate(time));
export const date = (time?: Timestamp) => (time ? day.format(timestampDate(time)) : "");

export function ago(time: Timestamp, now: number): string {
  const minutes = Math.floor((now - timestampDate(time).getTime()) / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes} min ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)} h ago` : date(time);
}
