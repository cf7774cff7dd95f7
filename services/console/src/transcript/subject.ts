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
  const named = [text("action"), text("command"), text("pattern"), ...paths].filter(Boolean).join(" ");
  return {
    subject: named || (["url", "name", "mode", "status", "prompt"].map(text).find(Boolean) ?? ""),
    locations: paths.filter(Boolean).map((path) => create(LocationSchema, { path, line })),
  };
}
