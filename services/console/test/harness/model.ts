import { once } from "node:events";
import { createServer, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";

/** An HTTP server on a free port of loopback. */
export async function listen(handle: RequestListener) {
  const server = createServer(handle).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  return { port, url: `http://127.0.0.1:${port}`, close: () => server.close().closeAllConnections() };
}

type Call = [tool: string, args: object];

export interface Reply {
  text?: string;
  calls?: Call[];
  /** The text is sent, and the reply does not end until this resolves. What it resolves to is more text. */
  hold?: Promise<string>;
  /** An HTTP error instead. */
  status?: number;
}

export const say = (text: string): Reply => ({ text });
export const use = (tool: string, args: object, text?: string): Reply => ({ text, calls: [[tool, args]] });
export const run = (command: string, text?: string) => use("run_command", { command }, text);

export function gate() {
  let open: (text: string) => void = () => undefined;
  const hold = new Promise<string>((resolve) => (open = resolve));
  return { hold, open };
}

/** A model that speaks Chat Completions, and gives its script's replies in order. */
export async function scriptedModel() {
  const script: Reply[] = [];
  let calls = 0;

  async function answer(response: ServerResponse) {
    const reply = script.shift() ?? { status: 400, text: "The script has no reply left." };
    if (reply.status) {
      response.writeHead(reply.status, { "content-type": "application/json" });
      response.end(JSON.stringify({ error: { message: reply.text } }));
      return;
    }
    response.writeHead(200, { "content-type": "text/event-stream" });
    const send = (delta: object, finish_reason?: string, usage?: object) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, finish_reason }], usage })}\n\n`);
    send({ role: "assistant", content: reply.text ?? "" });
    if (reply.hold) send({ content: await reply.hold });
    reply.calls?.forEach(([name, args], index) => {
      const call = {
        index,
        id: `call_${++calls}`,
        type: "function",
        function: { name, arguments: JSON.stringify(args) },
      };
      send({ tool_calls: [call] });
    });
    const usage = { prompt_tokens: 4000, completion_tokens: 200, prompt_tokens_details: { cached_tokens: 3000 } };
    send({}, reply.calls ? "tool_calls" : "stop", usage);
    response.end("data: [DONE]\n\n");
  }

  const server = await listen((request, response) => request.resume().on("end", () => void answer(response)));
  return { ...server, will: (...replies: Reply[]) => script.push(...replies) };
}
