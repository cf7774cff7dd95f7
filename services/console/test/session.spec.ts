import type { Locator, Page } from "@playwright/test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Mode, PermissionLevel } from "../src/gen/reins/v1/controls_pb";
import { button, expect, gate, inspect, link, run, say, test, use } from "./harness";
import { fix, permission, project, stalledGoal } from "./harness/scenes";

test("the transcript shows calls, diffs, a refusal with its why, and the facts", async ({ page, reins, open }) => {
  const controls = { mode: Mode.DEV, prohibitions: { commands: ["git push"] } };
  const id = await reins.create({ workspace: reins.folder("greeter", project), controls });
  await open(`/sessions/${id}`);
  await expect(page.getByText("Nothing has been said yet")).toBeVisible();
  reins.model.will(...fix.slice(0, -1), run("git push origin main"), ...fix.slice(-1));
  await page.getByLabel("Message").fill("Fix the failing test");
  await button(page, "Send").click();

  const log = page.getByRole("log");
  await expect(log.locator(".facts")).toContainText(/passed.*test\.sh.*modified greet\.sh.*2 ok, 1 failed, 1 denied/);
  await expect(log).toContainText("FAIL: got Helo, world");
  await expect(log.locator(".added mark")).toHaveText("Hello");
  await expect(page.getByLabel("Message")).toHaveValue("");
  await inspect(page, "session");

  await button(log, "Why?").click();
  const why = page.getByRole("dialog");
  await expect(why).toContainText("Refused by the prohibition");
  await expect(why.getByRole("row", { name: "Prohibition" })).toContainText("denies");
  await expect(why.getByRole("row", { name: "Permission" })).toContainText("allows");
  await inspect(page, "why");
  await page.keyboard.press("Escape");
  await expect(button(log, "Why?")).toBeFocused();

  await log.getByRole("button", { name: "edit_file" }).click();
  await expect(log).toContainText("old_text");
  await button(page, "Rename, stop or delete").click();
  await page.getByLabel("Title").fill("Greeting");
  await button(page, "Rename").click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Greeting");
  await button(page, "Rename, stop or delete").click();
  await button(page, "Delete…").click();
  await button(page, "Delete for good").click();
  await expect(page.getByText("No sessions yet")).toBeVisible();
  await page.goto(`${reins.url}/#/sessions/${id}`);
  await expect(page.getByText("It may have been deleted")).toBeVisible();
});

test("images, crews and a command's output appear as they come", async ({ page, reins, open }) => {
  const id = await reins.create();
  await open(`/sessions/${id}`);
  await expect(page.getByLabel("Message")).toBeVisible();
  const picture = await page.screenshot({ clip: { x: 0, y: 0, width: 340, height: 50 } });
  const workspace = reins.folder("project", { "header.png": picture });
  reins.model.will(
    use("crew", { prompt: "Look at the header" }),
    use("read_file", { path: "header.png" }),
    say("The header is in order."),
    run("echo compiling$((1+1)); until [ -e go ]; do sleep 0.05; done; touch built"),
    say("Built."),
  );
  await page.locator("input[type=file]").setInputFiles({ name: "wanted.png", mimeType: "image/png", buffer: picture });
  await page.getByLabel("Message").fill("Does the header match this?");
  await page.keyboard.press("Enter");

  const log = page.getByRole("log");
  await expect(log.locator(".output")).toHaveText("compiling2");
  await expect(log.locator(".depth-1").last()).toHaveText("The header is in order.");
  for (const name of ["wanted.png", "header.png"])
    await expect(log.getByAltText(name)).toHaveJSProperty("naturalWidth", 340);
  await inspect(page, "session-running");
  writeFileSync(join(workspace, "go"), "");
  await expect(log).toContainText("Built.");
});

test("the composer queues, takes back, steers and cancels", async ({ page, reins, open }) => {
  const id = await reins.create();
  await open(`/sessions/${id}`);
  const [box, log, queue] = [
    page.getByLabel("Message", { exact: true }),
    page.getByRole("log"),
    page.getByLabel("Queued"),
  ];
  async function type(text: string, key: string) {
    await box.fill(text);
    await box.press(key);
    await expect(box).toHaveValue("");
  }
  const first = gate();
  reins.model.will({ ...use("list_dir", {}, "Let me"), hold: first.hold }, { text: "Using tabs", hold: gate().hold });
  await type("Tidy up", "Enter");
  await expect(log).toContainText("Let me");
  const attached = button(page, "Remove notes.txt");
  await page
    .locator("[type=file]")
    .setInputFiles({ name: "notes.txt", mimeType: "text/plain", buffer: Buffer.from("Hi") });
  await type("Never mind", "Enter");
  await expect(attached).toHaveCount(0);
  await button(queue, "Take back").click();
  await expect(box).toHaveValue("Never mind");
  await attached.click();
  await type("Then write docs", "Enter");
  await type("Use tabs", "Control+Enter");
  await expect(queue.getByRole("listitem")).toContainText([/queuedThen write docs/, /steeringUse tabs/]);

  first.open(" look.");
  await expect(log).toContainText(/Let me look\..*steering.*Use tabs.*Using tabs/);
  await button(page, "Cancel").click();
  await expect(log).toContainText("The turn was cancelled.");
  await expect(log).toContainText("Not run: Then write docs");
  await expect(box).toHaveValue("Then write docs");
  expect((await reins.state(id))?.queue).toEqual([]);
});

test("each of the five controls changes alone", async ({ page, reins, open }) => {
  const id = await stalledGoal(reins);
  await open(`/sessions/${id}/controls`);
  const control = (name: string) => page.getByRole("region", { name, exact: true });
  await expect(control("Goal")).toContainText(/blocked its rounds are spent.*2 of 2 rounds/);
  await inspect(page, "controls");

  const state = async () => {
    const { controls, goal } = (await reins.state(id)) ?? {};
    const { mode, permission, posture, planGateClosed } = controls ?? {};
    return { mode, permission, posture, planGateClosed, goal: goal?.objective };
  };
  let want = await state();
  const becomes = (change: Partial<typeof want>) => expect.poll(state).toEqual((want = { ...want, ...change }));
  async function choose(name: string, label: string) {
    await control(name).getByRole("combobox").selectOption({ label });
    expect(await state(), "nothing changes until it is applied").toEqual(want);
    await button(control(name), "Apply").click();
  }
  async function explained(): Promise<string[]> {
    await button(page, "Would it be allowed?").click();
    await page.getByLabel("Target").fill("main.go");
    await button(page, "Explain").click();
    await expect(page.getByRole("row").first()).toBeVisible();
    const denying = await page
      .getByRole("row")
      .filter({ has: page.locator(".bad") })
      .getByRole("rowheader")
      .allTextContents();
    await button(page, "Close").click();
    return denying;
  }
  expect(await explained()).toEqual([]);
  await choose("Mode", "dev");
  await becomes({ mode: Mode.DEV });
  await choose("Permission", "read-only");
  await becomes({ permission: PermissionLevel.READ_ONLY });
  await choose("Posture", "audit");
  await becomes({ posture: "audit" });
  await button(page, "Require a plan").click();
  await becomes({ planGateClosed: true });
  expect(await explained()).toEqual(["Plan gate", "Posture", "Permission"]);
  await button(page, "Open the gate").click();
  await becomes({ planGateClosed: false });
  await button(page, "Clear").click();
  await becomes({ goal: undefined });

  reins.model.will({ text: "On it", hold: gate().hold });
  await button(page, "Set a Goal").click();
  await page.getByLabel("Objective").fill("Remove dead code");
  await page.getByLabel("Most rounds").fill("7");
  await button(page, "Set and start").click();
  await becomes({ goal: "Remove dead code" });
  await expect(control("Goal")).toContainText("of 7 rounds");
  await button(page, "Pause").click();
  await expect(control("Goal")).toContainText("a human paused it");
  await button(page, "Resume").click();
  await expect(control("Goal")).toContainText("active");
  await button(page, "Rename, stop or delete").click();
  await inspect(page, "manage");
  await button(page, "Stop everything").click();
  await expect(control("Goal")).toContainText("paused");
});

async function tabTo(page: Page, target: Locator, key = "Tab"): Promise<void> {
  await expect(target).toBeVisible();
  for (let i = 0; i < 30 && !(await target.evaluate((element) => element === document.activeElement)); i++) {
    await page.keyboard.press(key);
  }
  await expect(target).toBeFocused();
}

test("a request is found, answered and followed up from the keyboard alone", async ({ page, reins, open }) => {
  const id = await permission(reins);
  await open();
  await tabTo(page, link(page, "Write the release notes"));
  await page.keyboard.press("Enter");
  await expect(page.getByRole("log")).toBeVisible();
  await inspect(page, "session-waiting");
  reins.model.will(say("Then I will not."), say("You are welcome."));
  await tabTo(page, button(page, "Deny"));
  await expect(button(page, "Deny")).toHaveCSS("outline-style", "solid");
  await expect(button(page, "Deny")).toBeEnabled();
  await page.keyboard.press("Space");
  await expect(page.getByRole("log")).toContainText(/Denied.*Then I will not/);
  await tabTo(page, page.getByLabel("Message"));
  await page.keyboard.type("Thanks");
  await page.keyboard.press("Shift+Enter");
  await page.keyboard.type("anyway");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("log")).toContainText(/Thanks\sanyway.*You are welcome/);
  await tabTo(page, page.getByRole("combobox", { name: "Mode" }));
  for (const key of ["ArrowDown", "Tab", "Enter"]) await page.keyboard.press(key);
  await expect.poll(async () => (await reins.state(id))?.controls?.mode).toBe(Mode.DEV);
  await tabTo(page, link(page, "Review"), "Shift+Tab");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("region", { name: "The model’s claim" })).toContainText("You are welcome.");
});
