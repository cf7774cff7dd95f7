import type { ComponentProps } from "react";
import { Mode, PermissionLevel } from "../gen/reins/v1/controls_pb";
import { Field } from "../ui/basics";
import { word } from "../ui/format";

/** The options of a select for an enum, named as the command line names them. */
export function optionsOf(names: Record<number, string>) {
  return Object.keys(names)
    .map(Number)
    .filter((value) => value > 0)
    .map((value) => (
      <option key={value} value={value}>
        {word(names, value, "-")}
      </option>
    ));
}

/** The enum's value that such a select holds. */
export function chosen<Value extends number>(names: Record<string, Value | string>, text: string): Value | undefined {
  return Object.values(names).find((value): value is Value => value === Number(text));
}

export const modeOptions = optionsOf(Mode);
export const levelOptions = optionsOf(PermissionLevel);

export function namedOptions(none: string, names: string[]) {
  return ["", ...new Set(names.filter(Boolean))].map((name) => (
    <option key={name} value={name}>
      {name || none}
    </option>
  ));
}

function Budget({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return (
    <Field label={label}>
      <input type="number" min={0} max={4_000_000_000} step={1} {...rest} />
    </Field>
  );
}

export function BudgetFields({ empty = "Default" }: { empty?: string }) {
  return (
    <div className="columns">
      <Budget label="Most rounds" name="rounds" placeholder={empty} />
      <Budget label="Most tokens" name="tokens" placeholder={empty} />
      <Budget label="Most minutes" name="minutes" placeholder={empty} />
    </div>
  );
}

/** The budgets in a form with BudgetFields. An empty one is left to the server. */
export function budgetsIn(field: (name: string) => string) {
  const value = (name: string) => (field(name) === "" ? undefined : Number(field(name)));
  const [rounds, tokens, minutes] = [value("rounds"), value("tokens"), value("minutes")];
  return {
    maxRounds: rounds,
    maxTokens: tokens === undefined ? undefined : BigInt(tokens),
    maxTime: minutes === undefined ? undefined : { seconds: BigInt(minutes * 60) },
  };
}
