// Holds each message to the JSON Schema that the protocol's own package ships.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import type { AnyMessage, JsonRpcId } from "@agentclientprotocol/sdk";
import { Ajv2020 } from "ajv/dist/2020.js";

interface Schema {
  $defs: Record<string, { "x-method"?: string }>;
}

const schema = JSON.parse(readFileSync(new URL(import.meta.resolve("@agentclientprotocol/sdk/schema/v1/schema.json")), "utf8")) as Schema;
const ajv = new Ajv2020({ strict: false, validateFormats: false, validateSchema: false, code: { optimize: false } }).addSchema(schema, "acp");

export let checked = 0;

function check(definition: string, value: unknown): void {
  assert.ok(ajv.validate(`acp#/$defs/${definition}`, value), `${definition}: ${ajv.errorsText()} in ${JSON.stringify(value)}`);
}

// The schema's top level lets any payload pass as an extension, so each is held to its method's own definition.
function definitionOf(method: string | undefined, suffix: string): string {
  const found = Object.entries(schema.$defs).find(([name, definition]) => definition["x-method"] === method && name.endsWith(suffix));
  assert.ok(method !== undefined && found, `the schema has no ${suffix} for ${String(method)}`);
  return found[0];
}

/** Returns a stream for each direction, which checks what passes through it. */
export function checkers(): [TransformStream<AnyMessage, AnyMessage>, TransformStream<AnyMessage, AnyMessage>] {
  const checker = (asked: Map<JsonRpcId, string>, askedByPeer: Map<JsonRpcId, string>) =>
    new TransformStream<AnyMessage, AnyMessage>({
      transform(message, controller) {
        assert.equal(message.jsonrpc, "2.0");
        if ("method" in message) {
          check(definitionOf(message.method, "id" in message ? "Request" : "Notification"), message.params);
          if ("id" in message) asked.set(message.id, message.method);
        } else if ("error" in message) {
          check("Error", message.error);
        } else {
          check(definitionOf(askedByPeer.get(message.id), "Response"), message.result);
        }
        checked++;
        controller.enqueue(message);
      },
    });
  const [one, other] = [new Map<JsonRpcId, string>(), new Map<JsonRpcId, string>()];
  return [checker(one, other), checker(other, one)];
}

assert.throws(() => {
  check("SessionNotification", { sessionId: "s", update: { sessionUpdate: "tool_call", toolCallId: "c" } });
}, "a call with no title passed, so the schema checks nothing");
