import type { Action } from "../gen/reins/v1/authority_pb";
import { pieces } from "./text";

const breakAfterSlashes = (text: string) =>
  text.split(/(?<=\/)/).flatMap((part, i) => (i === 0 ? part : [<wbr key={i} />, part]));

/** A path, host or command that a human judges: every character is visible, and they stand in their stored order. */
export function Exact({ text }: { text: string }) {
  return (
    <code className="exact">
      {pieces(text).map((piece, i) =>
        piece.kind === "plain" ? (
          breakAfterSlashes(piece.text)
        ) : (
          <mark key={i} className={piece.kind}>
            {piece.text}
          </mark>
        ),
      )}
    </code>
  );
}

export function describe({ target, secret }: Action): { verb: string; target: string } {
  switch (target.case) {
    case "readPath":
      return { verb: "Read", target: target.value };
    case "writePath":
      return { verb: "Write", target: target.value };
    case "command":
      return { verb: "Run", target: target.value };
    case "host":
      return { verb: secret ? `Send the secret ${secret} to` : "Reach", target: target.value };
    case "hostPort":
      return { verb: "Reach the host's port", target: String(target.value) };
    case "mcpTool":
    case "clientTool":
      return { verb: "Call", target: target.value };
    case "completion":
      return { verb: "Complete", target: target.value };
    case undefined:
      return { verb: "Do something that this version of the console cannot show. Reload the page.", target: "" };
  }
}

export function ActionLine({ action }: { action: Action }) {
  const { verb, target } = describe(action);
  return (
    <span className="action">
      <b>{verb}</b> <Exact text={target} />
    </span>
  );
}
