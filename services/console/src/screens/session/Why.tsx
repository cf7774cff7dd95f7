import type { MessageInitShape } from "@bufbuild/protobuf";
import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { sessions } from "../../api/client";
import { present } from "../../api/queries";
import { Decision, Layer, type Verdict } from "../../gen/reins/v1/authority_pb";
import type { ExplainRequestSchema } from "../../gen/reins/v1/session_pb";
import { ActionLine } from "../../ui/authority";
import { Badge, Button, Dialog, Form } from "../../ui/basics";
import { capital, word } from "../../ui/format";
import { Loaded } from "../../ui/states";
import { clean, reveal } from "../../ui/text";

export interface Refusal {
  tool: string;
  verdict: Verdict;
}

function Answer({ verdict }: { verdict: Verdict }) {
  if (verdict.decision === Decision.ALLOW) return <p className="callout good">Allowed.</p>;
  const head =
    verdict.decision === Decision.ASK ? "A human would be asked" : `Refused by the ${word(Layer, verdict.layer)}`;
  return (
    <>
      <p className="callout warn">
        <b>{head}.</b> {clean(verdict.reason)}
      </p>
      {verdict.wayOut && <p className="hint">The model is told: {clean(verdict.wayOut)}</p>}
    </>
  );
}

/** The server's answer, layer by layer. The console works out none of it. */
function Explanation({ request, known }: { request: MessageInitShape<typeof ExplainRequestSchema>; known?: Verdict }) {
  const query = useQuery({
    queryKey: ["session", request.sessionId, "explain", request],
    queryFn: async () => present((await sessions.explain(request)).explanation),
    gcTime: 0,
  });
  return (
    <Loaded query={query} what="the explanation">
      {({ verdict, layers }) => (
        <>
          {verdict && verdict.reason !== known?.reason && <Answer verdict={verdict} />}
          <table className="layers">
            <tbody>
              {layers.map(({ layer, allows, detail }, i) => (
                <tr key={i}>
                  <th scope="row">{capital(word(Layer, layer))}</th>
                  <td>
                    <Badge tone={allows ? "good" : "bad"}>{allows ? "allows" : "denies"}</Badge>
                  </td>
                  <td>{clean(detail)}</td>
                </tr>
              ))}
            </tbody>
          </table>
        </>
      )}
    </Loaded>
  );
}

export function Why({ sessionId, refusal, close }: { sessionId: string; refusal: Refusal; close: () => void }) {
  const { tool, verdict } = refusal;
  return (
    <Dialog title="Why it was refused" onClose={close}>
      <p>{verdict.action ? <ActionLine action={verdict.action} /> : <code>{reveal(tool)}</code>}</p>
      <Answer verdict={verdict} />
      <h3>As the controls stand now</h3>
      <Explanation request={{ sessionId, tool, action: verdict.action }} known={verdict} />
    </Dialog>
  );
}

const verbs = { Write: "writePath", Read: "readPath", Run: "command", Reach: "host", Call: "mcpTool" } as const;

export function WhatIf({ sessionId, close }: { sessionId: string; close: () => void }) {
  const [target, setTarget] = useState<{ case: (typeof verbs)[keyof typeof verbs]; value: string }>();
  return (
    <Dialog title="Would it be allowed?" onClose={close}>
      <Form
        className="row"
        onSubmit={(field) => setTarget({ case: verbs[field("verb") as keyof typeof verbs], value: field("target") })}
      >
        <select name="verb" aria-label="Action">
          {Object.keys(verbs).map((verb) => (
            <option key={verb}>{verb}</option>
          ))}
        </select>
        <input
          name="target"
          className="grow"
          aria-label="Target"
          placeholder="A path, command, host or tool"
          required
        />
        <Button type="submit">Explain</Button>
      </Form>
      {target && <Explanation request={{ sessionId, action: { target } }} />}
    </Dialog>
  );
}
