import { BinaryReader } from "@bufbuild/protobuf/wire";
import { Code, ConnectError } from "@connectrpc/connect";

/** The reason in an error's google.rpc.ErrorInfo, such as "TREE_CHANGED", or "" if Reins gave none. */
export function reasonOf(error: unknown): string {
  for (const detail of ConnectError.from(error).details) {
    if (!("type" in detail) || detail.type !== "google.rpc.ErrorInfo") continue;
    for (const reader = new BinaryReader(detail.value); reader.pos < reader.len;) {
      const [field, type] = reader.tag();
      if (field === 1) return reader.string();
      reader.skip(type);
    }
  }
  return "";
}

export function hasCode(error: unknown, ...codes: Code[]): boolean {
  return error instanceof ConnectError && codes.includes(error.code);
}

/** Whether a call ended with no answer from Reins, so that it may or may not have taken effect. */
export function unreachable(error: unknown): boolean {
  return hasCode(error, Code.Unknown, Code.Unavailable, Code.DeadlineExceeded) && reasonOf(error) === "";
}

/** Whether Reins has said that the same call will fail again. */
export function final(error: unknown): boolean {
  if (hasCode(error, Code.Unauthenticated, Code.PermissionDenied, Code.NotFound, Code.Unimplemented)) return true;
  return reasonOf(error) !== "" && !hasCode(error, Code.Unavailable, Code.ResourceExhausted);
}

/** What went wrong and what to do, in the server's words where there are any. */
export function messageOf(error: unknown): string {
  if (unreachable(error)) return "The server did not answer. Check that it is running and that you are online.";
  const text = ConnectError.from(error).rawMessage.replace(/^\/reins\.v1\.\S+/, "This");
  return /[.!?]$/.test(text) ? text : text + ".";
}
