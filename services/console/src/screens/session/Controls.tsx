import { useQuery } from "@tanstack/react-query";
import { ClipboardList, Compass, Flag, KeyRound, Shield, type LucideIcon } from "lucide-react";
import { useState, type ReactNode } from "react";
import { sessionRpc, sessions } from "../../api/client";
import { choicesQuery, useChange } from "../../api/queries";
import { useCan } from "../../auth/caller";
import { Mode, PermissionLevel } from "../../gen/reins/v1/controls_pb";
import type { Session } from "../../gen/reins/v1/session_pb";
import { ActionLine, Exact } from "../../ui/authority";
import { Button, Form } from "../../ui/basics";
import { Steps } from "../../ui/facts";
import { word } from "../../ui/format";
import { Problem } from "../../ui/states";
import { chosen, levelOptions, modeOptions, namedOptions } from "../choices";
import { Goal } from "./Goal";
import { WhatIf } from "./Why";

function Control(props: { icon: LucideIcon; name: string; about: string; children: ReactNode }) {
  return (
    <section aria-label={props.name}>
      <h2>
        <props.icon /> {props.name} <span className="hint">{props.about}</span>
      </h2>
      {props.children}
    </section>
  );
}

interface ChoiceProps {
  sessionId: string;
  name: string;
  value: string;
  shown: string;
  options: ReactNode;
  /** Absent if the caller may not change it. */
  set?: (value: string) => Promise<{ session?: Session }>;
}

/** A choice takes effect when it is applied, because arrow keys go through every option on the way to one. */
function Choice({ sessionId, name, value, shown, options, set }: ChoiceProps) {
  const change = useChange(sessionId);
  const [picked, setPicked] = useState<string>();
  if (!set) return <p className="value">{shown}</p>;
  const wanted = picked ?? value;
  return (
    <>
      <Form
        className="row nowrap"
        onSubmit={() => {
          change.mutate(() => set(wanted), { onSettled: () => setPicked(undefined) });
          document.getElementById(`control-${name}`)?.focus();
        }}
      >
        <select
          id={`control-${name}`}
          className="grow"
          aria-label={name}
          value={wanted}
          onChange={(event) => setPicked(event.target.value === value ? undefined : event.target.value)}
        >
          {options}
        </select>
        {wanted !== value && (
          <Button type="submit" className="primary" busy={change.isPending}>
            Apply
          </Button>
        )}
      </Form>
      {wanted !== value && <p className="hint text-warn">It is still {shown}.</p>}
      <Problem error={change.error} />
    </>
  );
}

export function Controls({ session }: { session: Session }) {
  const can = useCan();
  const [asking, setAsking] = useState(false);
  const choices = useQuery(choicesQuery).data;
  const gate = useChange(session.id);
  const sessionId = session.id;
  const { mode = Mode.CHAT, permission = 0, posture = "", planGateClosed, prohibitions } = session.controls ?? {};
  const { commands = [], paths = [], hosts = [], tools = [] } = prohibitions ?? {};
  const prohibited = [...commands, ...paths, ...hosts, ...tools];
  const modeName = word(Mode, mode, "-");
  return (
    <aside className="controls" aria-label="Controls" tabIndex={0}>
      <Control icon={Compass} name="Mode" about="how it works">
        <Choice
          {...{ sessionId, name: "Mode", value: String(mode), shown: modeName, options: modeOptions }}
          set={
            can(sessionRpc.setMode) ? (value) => sessions.setMode({ sessionId, mode: chosen(Mode, value) }) : undefined
          }
        />
        <p className="hint">{choices?.modes.find(({ name }) => name === modeName)?.description}</p>
        {session.planPhase && <p className="hint">The model has entered its plan phase.</p>}
      </Control>
      <Control icon={KeyRound} name="Permission" about="what it may touch">
        <Choice
          {...{ sessionId, name: "Permission", value: String(permission), options: levelOptions }}
          shown={word(PermissionLevel, permission, "-")}
          set={
            can(sessionRpc.setPermission)
              ? (value) => sessions.setPermission({ sessionId, permission: chosen(PermissionLevel, value) })
              : undefined
          }
        />
        {session.humanGrants.map(({ id, action, once }) => (
          <p key={id} className="hint">
            Granted{once && " once"}: {action && <ActionLine action={action} />}
          </p>
        ))}
        {prohibited.map((rule, i) => (
          <p key={i} className="hint">
            Prohibited: <Exact text={rule} />
          </p>
        ))}
      </Control>
      <Control icon={Shield} name="Posture" about="a named, tighter limit">
        <Choice
          {...{ sessionId, name: "Posture", value: posture, shown: posture || "off" }}
          options={namedOptions("off", [...(choices?.postures.map(({ name }) => name) ?? []), posture])}
          set={can(sessionRpc.setPosture) ? (value) => sessions.setPosture({ sessionId, posture: value }) : undefined}
        />
        <p className="hint">{choices?.postures.find(({ name }) => name === posture)?.description}</p>
      </Control>
      <Control icon={ClipboardList} name="Plan" about="whether it needs approval">
        <div className="row spread">
          <p className="value">{planGateClosed ? "Gate closed" : "Gate open"}</p>
          {can(sessionRpc.setPlanGate) && (
            <Button
              className="small"
              busy={gate.isPending}
              onClick={() => gate.mutate(() => sessions.setPlanGate({ sessionId, closed: !planGateClosed }))}
            >
              {planGateClosed ? "Open the gate" : "Require a plan"}
            </Button>
          )}
        </div>
        {planGateClosed && <p className="hint">Nothing is written until a human approves a plan.</p>}
        <Problem error={gate.error} />
        <Steps steps={session.ledger} />
      </Control>
      <Control icon={Flag} name="Goal" about="whether it keeps going">
        <Goal session={session} />
      </Control>
      <footer>
        <Button className="small" onClick={() => setAsking(true)}>
          Would it be allowed?
        </Button>
        <p className="hint">A narrower control holds from the next call, and a wider one from the next turn.</p>
      </footer>
      {asking && <WhatIf sessionId={sessionId} close={() => setAsking(false)} />}
    </aside>
  );
}
