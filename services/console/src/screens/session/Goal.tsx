import { durationMs, type Duration } from "@bufbuild/protobuf/wkt";
import { useState } from "react";
import { sessionRpc, sessions } from "../../api/client";
import { useChange } from "../../api/queries";
import { useCan } from "../../auth/caller";
import { GoalPhase, type Goal as GoalState, type GoalSpend } from "../../gen/reins/v1/goal_pb";
import type { Session } from "../../gen/reins/v1/session_pb";
import { Badge, Button, Dialog, Field, Form, Meter } from "../../ui/basics";
import { compact, count, spend, tokens } from "../../ui/format";
import { Problem } from "../../ui/states";
import { goalReason, goalState } from "../../ui/status";
import { clean } from "../../ui/text";
import { BudgetFields, budgetsIn } from "../choices";

export function Goal({ session: { id: sessionId, goal } }: { session: Session }) {
  const member = useCan()(sessionRpc.setGoal);
  const change = useChange(sessionId);
  const [editing, setEditing] = useState(false);
  const going = goal?.phase === GoalPhase.ACTIVE && goal.armed;
  const complete = goal?.phase === GoalPhase.COMPLETE;
  const button = (label: string, call: (request: { sessionId: string }) => Promise<{ session?: Session }>) => (
    <Button className="small" busy={change.isPending} onClick={() => change.mutate(() => call({ sessionId }))}>
      {label}
    </Button>
  );
  return (
    <>
      {goal && (
        <>
          <p className="objective prewrap">{clean(goal.objective)}</p>
          <p className="hint">
            <Badge tone={going ? "live" : complete ? "good" : "warn"}>{goalState(goal.phase, goal.armed)}</Badge>{" "}
            {complete ? "says the model" : goalReason(goal.reason)}
          </p>
          {!complete && <Budgets goal={goal} />}
          <p className="hint">
            In all: {count(goal.spent?.rounds ?? 0, "round")} · {spend(goal.spent?.usage)}
          </p>
        </>
      )}
      <div className={goal ? "row" : "row spread"}>
        {!goal && <p className="value">None</p>}
        {member &&
          goal &&
          !complete &&
          (going ? button("Pause", sessions.pauseGoal) : button("Resume", sessions.resumeGoal))}
        {member && (
          <Button className="small" onClick={() => setEditing(true)}>
            {goal && !complete ? "Edit" : "Set a Goal"}
          </Button>
        )}
        {member && goal && button("Clear", sessions.clearGoal)}
      </div>
      <Problem error={change.error} />
      {editing && <GoalForm sessionId={sessionId} goal={complete ? undefined : goal} close={() => setEditing(false)} />}
    </>
  );
}

const minutes = (time?: Duration) => (time ? durationMs(time) / 60_000 : 0);

/** Budgets count from the last resume. */
function Budgets({ goal: { budgets, spent, allowanceStart } }: { goal: GoalState }) {
  const since = (amount: (spend?: GoalSpend) => number) => amount(spent) - amount(allowanceStart);
  const rows: [string, number, number][] = [
    ["rounds", since((spend) => spend?.rounds ?? 0), budgets?.maxRounds ?? 0],
    ["tokens", since((spend) => tokens(spend?.usage)), Number(budgets?.maxTokens ?? 0)],
    ["minutes", since((spend) => minutes(spend?.time)), minutes(budgets?.maxTime)],
  ];
  return rows.map(
    ([unit, used, limit]) =>
      limit > 0 && (
        <div key={unit}>
          <p className="hint">
            {compact(used)} of {compact(limit)} {unit}
          </p>
          <Meter label={`Budget of ${unit}`} used={used} of={limit} />
        </div>
      ),
  );
}

function GoalForm({ sessionId, goal, close }: { sessionId: string; goal?: GoalState; close: () => void }) {
  const change = useChange(sessionId);
  return (
    <Dialog title={goal ? "Edit the Goal" : "Set a Goal"} onClose={close}>
      <Form
        onSubmit={(field) => {
          const request = { sessionId, objective: field("objective"), budgets: budgetsIn(field), edit: !!goal };
          change.mutate(() => sessions.setGoal(request), { onSuccess: close });
        }}
      >
        <Field
          label="Objective"
          hint="The agent works round after round, until it declares this done or a budget is spent."
        >
          <textarea name="objective" rows={3} required defaultValue={goal?.objective} />
        </Field>
        <BudgetFields empty={goal && "As it is"} />
        <p className="hint">0 turns a budget off.</p>
        <Problem error={change.error} />
        <Button type="submit" className="primary" busy={change.isPending}>
          {goal ? "Save" : "Set and start"}
        </Button>
      </Form>
    </Dialog>
  );
}
