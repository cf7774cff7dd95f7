import { create } from "@bufbuild/protobuf";
import type { ToolCall } from "../gen/reins/v1/conversation_pb";
import { LocationSchema, type Location } from "../gen/reins/v1/transcript_pb";

export function argumentsOf(call?: ToolCall): Record<string, unknown> {
  try {
    const parsed: unknown = JSON.parse(call?.arguments ?? "");
    return typeof parsed === "object" && parsed !== null ? { ...parsed } : {};
  } catch {
    return {};
  }
}

function patchedFiles(patch: string): string[] {
  const headers = patch.matchAll(/^\*\*\*[ \t*]*(?:(?:add|update|delete) file|move to)[ \t*]*:(.*)/gim);
  return [...new Set(Array.from(headers, ([, path = ""]) => path.trim()))];
}

/** What a call is about, and the files that it names. */
export function subjectOf(call: ToolCall): { subject: string; locations: Location[] } {
  const values = argumentsOf(call);
  const text = (name: string) => (typeof values[name] === "string" ? values[name] : "");
  const paths = call.name === "apply_patch" ? patchedFiles(text("patch") || text("input")) : [text("path")];
  const line = call.name === "read_file" && typeof values.offset === "number" ? Math.max(values.offset | 0, 0) : 0;
  // A number or a boolean may come in quotes.
  const literal = (name: string) => (name in values ? JSON.stringify(values[name]).replace(/^"|"$/g, "") : "");
  const number = (label: string, name: string) => (/^[1-9]\d{0,8}$/.test(literal(name)) ? label + literal(name) : "");
  const labelled = (name: string) => text(name) && `${name} ${text(name)}`;
  const named = [
    ...["operation", "action"].map(text),
    number("", "id"),
    number("step ", "step"),
    literal("staged") === "true" ? "--staged" : "",
    ...["revision", "command", "pattern"].map(text),
    ...paths,
    text("glob"),
    ...["until", "grep"].map(labelled),
  ];
  const otherwise = ["job", "use_skill", "use_capability"].includes(call.name) ? "list" : "";
  return {
    subject:
      named.filter(Boolean).join(" ") ||
      (["url", "name", "mode", "status", "prompt", "objective"].map(text).find(Boolean) ?? otherwise),
    locations: paths.filter(Boolean).map((path) => create(LocationSchema, { path, line })),
  };
}
