import { PermissionLevel } from "../../src/gen/reins/v1/controls_pb";
import { run, say, use, type Reply } from "./model";
import type { Reins } from "./reins";

export const project = {
  "greet.sh": '#!/bin/sh\nname=${1:-world}\necho "Helo, $name"\n',
  "test.sh":
    '#!/bin/sh\ngot=$(./greet.sh)\n[ "$got" = "Hello, world" ] || { echo "FAIL: got $got"; exit 1; }\necho ok\n',
};

export const fix: Reply[] = [
  run("./test.sh", "First I will run the test."),
  use("edit_file", { path: "greet.sh", old_text: "Helo", new_text: "Hello" }, "The greeting has a **typo**."),
  run("./test.sh"),
  say("Fixed: `greet.sh` now spells its greeting correctly, and the test passes."),
];

export async function fixed(reins: Reins): Promise<string> {
  return reins.send(
    await reins.create({ workspace: reins.folder("greeter", project) }),
    "Fix the failing test",
    ...fix,
  );
}

export async function question(reins: Reins): Promise<string> {
  const ask = use("ask_user", { question: "Which database should it use?", options: ["SQLite", "PostgreSQL"] });
  return reins.send(await reins.create(), "Add storage to the notes service", ask);
}

export async function permission(reins: Reins, write_paths = ["CHANGELOG.md", "docs"]): Promise<string> {
  const id = await reins.create({ controls: { permission: PermissionLevel.READ_ONLY } });
  const ask = use("request_permissions", { reason: "The release notes go in these.", write_paths });
  return reins.send(id, "Write the release notes", ask);
}

export async function plan(reins: Reins): Promise<string> {
  const steps = ["Add the column", "Fill it in batches", "Drop the old one"].map((step) => ({
    step,
    status: "pending",
  }));
  const id = await reins.create({ controls: { planGateClosed: true } });
  return reins.send(
    id,
    "Migrate the users table",
    use("update_plan", { plan: steps }),
    say("Three steps, with **no downtime**."),
  );
}

export async function stalledGoal(reins: Reins): Promise<string> {
  const sessionId = await reins.create();
  const steps = [
    { step: "Find the slow tests", status: "completed" },
    { step: "Make them fast", status: "in_progress" },
  ];
  reins.model.will(use("update_plan", { plan: steps }), say("Found them."), say("Still working."));
  await reins.as().sessions.setGoal({ sessionId, objective: "Halve the test suite’s time", budgets: { maxRounds: 2 } });
  await reins.settle(sessionId);
  return sessionId;
}
