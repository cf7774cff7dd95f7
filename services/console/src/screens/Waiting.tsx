import type { MessageInitShape } from "@bufbuild/protobuf";
import { ClipboardList, MessageCircleQuestion, Plug, ShieldQuestion } from "lucide-react";
import { lazy, Suspense, useEffect, useState, type ReactNode } from "react";
import { sessionRpc, sessions } from "../api/client";
import type { Change } from "../api/queries";
import { useCan } from "../auth/caller";
import {
  PermissionAnswer,
  PlanDecision,
  type AnswerSchema,
  type Interaction,
  type PermissionRequest,
} from "../gen/reins/v1/interaction_pb";
import { ActionLine, describe } from "../ui/authority";
import { Button, Form } from "../ui/basics";
import { Steps } from "../ui/facts";
import { Boundary } from "../ui/states";
import { clean, pieces, reveal } from "../ui/text";

const Markdown = lazy(() => import("../ui/Markdown"));

/** A plan can be read, as it was typed, while the code for Markdown loads or if that fails. */
function PlanText({ text }: { text: string }) {
  const plain = <p className="prewrap">{clean(text)}</p>;
  return (
    <Boundary fallback={plain}>
      <Suspense fallback={plain}>
        <Markdown text={text} />
      </Suspense>
    </Boundary>
  );
}

function Heading({ children }: { children: ReactNode }) {
  return <p className="asks">{children}</p>;
}

function Permission({ request }: { request: PermissionRequest }) {
  const odd = request.actions.some((action) => pieces(describe(action).target).some(({ kind }) => kind !== "plain"));
  return (
    <>
      <Heading>
        <ShieldQuestion /> The model asks for permission to
      </Heading>
      <ul className="targets">
        {request.actions.map((action, i) => (
          <li key={i}>
            <ActionLine action={action} />
          </li>
        ))}
      </ul>
      {odd && (
        <p className="callout warn">The marked characters are invisible or not ASCII. Check the target closely.</p>
      )}
      {request.modelReason && (
        <figure className="says">
          <figcaption>The model’s reason, which the host has not checked</figcaption>
          <p className="prewrap">{clean(request.modelReason)}</p>
        </figure>
      )}
    </>
  );
}

/** What an interaction asks. `brief` leaves out a plan's text, where it is the reply just above. */
export function Request({ interaction: { kind }, brief }: { interaction: Interaction; brief?: boolean }) {
  switch (kind.case) {
    case "permission":
      return <Permission request={kind.value} />;
    case "question":
      return (
        <>
          <Heading>
            <MessageCircleQuestion /> The model asks
          </Heading>
          <p className="says prewrap">{clean(kind.value.text)}</p>
        </>
      );
    case "plan":
      return (
        <>
          <Heading>
            <ClipboardList /> Plan, revision {kind.value.revision}
          </Heading>
          {!brief && kind.value.text && (
            <div className="says">
              <PlanText text={kind.value.text} />
            </div>
          )}
          <Steps steps={kind.value.steps} />
        </>
      );
    case "clientTool":
      return (
        <Heading>
          <Plug /> The session’s own client is to run <code>{reveal(kind.value.name)}</code>
        </Heading>
      );
    case undefined:
      return <Heading>This version of the console cannot show the request. Reload the page.</Heading>;
  }
}

/** A request can appear under a pointer that was aimed at something else, such as the request before it. */
const ignoreClicksForMs = 700;

/** The ways to answer an interaction. The caller shows how `change` went, which matters most once nothing waits. */
export function Answers(props: { sessionId: string; interaction: Interaction; change: Change }) {
  const { sessionId, interaction, change } = props;
  const can = useCan();
  const [text, setText] = useState("");
  const [justShown, setJustShown] = useState(true);
  useEffect(() => {
    const timer = setTimeout(() => setJustShown(false), ignoreClicksForMs);
    return () => clearTimeout(timer);
  }, []);
  const { kind } = interaction;
  if (kind.case === "clientTool" || kind.case === undefined) return null;
  if (!can(sessionRpc.answerInteraction)) {
    return <p className="hint">Your role cannot answer this. Ask a member of the tenant.</p>;
  }

  type Kind = MessageInitShape<typeof AnswerSchema>["kind"];
  const send = (answer: Kind) =>
    change.mutate(() =>
      sessions.answerInteraction({ sessionId, interactionId: interaction.id, answer: { kind: answer } }),
    );
  const choice = (label: string, answer: Kind, className?: string) => (
    <Button key={label} className={className} busy={justShown || change.isPending} onClick={() => send(answer)}>
      {label}
    </Button>
  );
  const input = (label: string, required: boolean) => (
    <input
      className="grow"
      aria-label={label}
      placeholder={label}
      required={required}
      value={text}
      onChange={(event) => setText(event.target.value)}
    />
  );
  const plan = (decision: PlanDecision): Kind => ({
    case: "plan",
    value: { revision: kind.case === "plan" ? kind.value.revision : 0, decision, feedback: text },
  });

  return (
    <>
      {kind.case === "permission" && (
        <div className="row">
          {choice("Allow once", { case: "permission", value: PermissionAnswer.ONCE }, "primary")}
          {choice("Allow for session", { case: "permission", value: PermissionAnswer.SESSION })}
          {choice("Deny", { case: "permission", value: PermissionAnswer.DENY }, "danger")}
        </div>
      )}
      {kind.case === "question" && (
        <Form className="row" onSubmit={() => send({ case: "text", value: text })}>
          {[...new Set(kind.value.options)].map((option) => choice(clean(option), { case: "text", value: option }))}
          {input("Your answer", true)}
          <Button type="submit" className="primary" busy={change.isPending}>
            Answer
          </Button>
        </Form>
      )}
      {kind.case === "plan" && (
        <Form className="row" onSubmit={() => send(plan(PlanDecision.REVISE))}>
          {choice(`Approve revision ${kind.value.revision}`, plan(PlanDecision.APPROVE), "primary")}
          {choice("Reject", plan(PlanDecision.REJECT), "danger")}
          {input("What should change?", true)}
          <Button type="submit" busy={change.isPending}>
            Revise
          </Button>
        </Form>
      )}
    </>
  );
}
