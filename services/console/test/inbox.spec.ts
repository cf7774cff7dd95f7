import { join } from "node:path";
import { Role } from "../src/gen/reins/v1/admin_pb";
import { PermissionAnswer } from "../src/gen/reins/v1/interaction_pb";
import { button, expect, inspect, link, say, test, use } from "./harness";
import { fixed, permission, plan, question, stalledGoal } from "./harness/scenes";

test("the inbox shows and answers a question, a permission request and a plan, as they come", async ({
  page,
  reins,
  open,
}) => {
  await open();
  const [granted, planned, asked] = [await permission(reins), await plan(reins), await question(reins)];
  await expect(page.getByRole("article")).toHaveCount(3);
  await expect(page).toHaveTitle("(3) Inbox · Reins");
  const request = page.getByRole("article", { name: "Write the release notes" });
  const targets = ["CHANGELOG.md", "docs"].map((name) => `Write ${join(reins.top, "project", name)}`);
  await expect(request.getByRole("listitem")).toHaveText(targets);
  await expect(page.getByText("no downtime")).toHaveCSS("font-weight", "600");
  await inspect(page, "inbox");

  const last = page.getByRole("article").last();
  const place = () => last.evaluate((card: HTMLElement) => card.offsetTop);
  const before = await place();
  reins.model.will(say("Written."));
  await button(request, "Allow for session").click();
  await expect(request).toContainText("You answered");
  expect(await place(), "an answer moves no other request").toBe(before);
  await reins.settle(granted);
  expect((await reins.state(granted))?.humanGrants.map(({ once }) => once)).toEqual([false, false]);

  reins.model.will(say("Now with a backup first."));
  await page.getByLabel("What should change?").fill("Take a backup first");
  await button(page, "Revise").click();
  await expect(page.getByText("Now with a backup first.")).toBeVisible();
  await expect(button(page, "Approve revision 1")).toHaveCount(0);
  reins.model.will(say("Migrated."));
  await button(page, "Approve revision 2").click();
  await expect(page).toHaveTitle("(1) Inbox · Reins");
  await reins.settle(planned);
  expect((await reins.state(planned))?.controls?.planGateClosed).toBe(false);

  reins.model.will(say("Stored."));
  await button(page, "PostgreSQL").click();
  await expect(page.getByText("You answered")).toHaveCount(4);
  await button(page, "Clear the answered").click();
  await expect(page.getByText("Nothing waits for you")).toBeVisible();
  await page.goto(`${reins.url}/#/sessions/${asked}`);
  await expect(page.getByRole("log")).toContainText("Answered: PostgreSQL");
});

test("an answer that comes too late does not pass for the one that counted", async ({ page, reins, open }) => {
  const sessionId = await permission(reins);
  const interactionId = (await reins.state(sessionId))?.pending?.id;
  await open();
  reins.model.will(say("Written."));
  await page.route("**/AnswerInteraction", async (route) => {
    const answer = { kind: { case: "permission", value: PermissionAnswer.SESSION } } as const;
    await reins.as().sessions.answerInteraction({ sessionId, interactionId, answer });
    await route.continue();
  });
  await button(page, "Deny").click();
  await expect(page.getByText("No longer waiting.")).toBeVisible();
  await expect(page.getByRole("alert")).toBeVisible();
  await expect(page.getByText("You answered")).toHaveCount(0);
  await inspect(page, "inbox-late");
});

test("a click that lands on a request as it appears allows nothing", async ({ page, reins, open }) => {
  const sessionId = await reins.create();
  await open(`/sessions/${sessionId}`);
  await page.getByLabel("Message").waitFor();
  let answers = 0;
  page.on("request", (request) => request.url().endsWith("/AnswerInteraction") && answers++);
  await page.evaluate(() => {
    new MutationObserver((_, observer) => {
      const allow = document.querySelector<HTMLElement>(".asking .primary");
      if (!allow) return;
      observer.disconnect();
      allow.click();
    }).observe(document.body, { childList: true, subtree: true });
  });
  await reins.send(
    sessionId,
    "Look",
    use("request_permissions", { write_paths: [reins.folder("other")], reason: "To write." }),
  );
  await expect(button(page, "Allow once")).toBeEnabled();
  expect(answers).toBe(0);
  reins.model.will(say("Looked."));
  await button(page, "Allow once").click();
  await expect(page.getByRole("log")).toContainText("Allowed once");
  expect(answers).toBe(1);
});

test("the list of sessions is live, filtered and paged", async ({ page, reins, open }) => {
  await open("/sessions");
  await expect(page.getByText("No sessions yet")).toBeVisible();
  const [done] = [await fixed(reins), await stalledGoal(reins), await question(reins), await plan(reins)];
  await reins.send(await reins.create({ private: true }), "Upgrade the compiler", { status: 400, text: "No." });
  const { secret } = await reins.as().admin.createKey({ name: "ci-bot", role: Role.MEMBER });
  const session = { workspace: reins.folder("site"), title: "Nightly triage", labels: { team: "web" } };
  await reins.as(secret).sessions.createSession({ session });

  const row = (name: string) => page.getByRole("row", { name });
  const titles = page.locator("tbody").getByRole("link");
  await expect(row("Fix the failing test")).toContainText(/Completed.*local.*16\.8K tokens.*cost 0\.0276/);
  await expect(row("Halve the test")).toContainText(/Goal stopped.*Blocked.*2 rounds · 1 of 2 steps/);
  await expect(row("Nightly triage")).toContainText("ci-bot");
  await inspect(page, "sessions");

  await page.getByLabel("State").selectOption("Failed");
  await expect(titles).toHaveText(["Upgrade the compiler"]);
  await page.getByLabel("Search titles").fill("MIGRATE");
  await expect(page.getByText("No session matches")).toBeVisible();
  await page.getByLabel("State").selectOption("Waiting");
  await expect(titles).toHaveText(["Migrate the users table"]);
  await page.getByLabel("Owner").fill("ci-bot");
  await button(page, "Clear the filters").click();
  await page.getByLabel("Owner").fill("ci-bot");
  await expect(titles).toHaveText(["Nightly triage"]);
  await page.getByLabel("Only mine").check();
  await button(page, "Clear the filters").click();

  await reins.as().sessions.deleteSession({ sessionId: done });
  await expect(titles).toHaveCount(5);
  for (let i = 0; i < 22; i++) await reins.create();
  await expect(titles).toHaveCount(25);
  await button(page, "Show more").click();
  await expect(titles).toHaveCount(27);
});

test("a viewer sees no control that it cannot use, where a member does", async ({ page, reins, open }) => {
  const { workspace } = await reins.as().workspaces.createWorkspace({});
  const pushable = await reins.send(await reins.create({ workspace: workspace?.id }), "Hello", say("Hello."));
  const [waiting, goal] = [await permission(reins), await stalledGoal(reins)];
  const screens = [
    { path: "/", shows: "The release notes go in these.", control: "Allow once" },
    { path: "/sessions", shows: "Goal stopped", control: "New session" },
    { path: "/sessions/new", shows: "New session", control: "Start the session" },
    { path: `/sessions/${waiting}`, shows: "Gate open", control: "Deny" },
    { path: `/sessions/${goal}`, shows: "Still working.", control: "Resume" },
    { path: `/sessions/${pushable}/review`, shows: "No file differs.", control: "Push" },
  ];
  // What only reads: opening a call, asking why, filtering, and choosing what to look at.
  const controls = page.locator("main :is(button, .button, select, input, textarea):not(.call > button, search *)");
  const harmless = ["Would it be allowed?", "Back to the sessions", "What to review"];

  for (const role of [Role.MEMBER, Role.VIEWER]) {
    await open("/", (await reins.as().admin.createKey({ name: `role-${role}`, role })).secret);
    for (const { path, shows, control } of screens) {
      await page.goto(`${reins.url}/#${path}`);
      await expect(page.getByRole("main")).toContainText(shows);
      const names = async () => {
        const all = await controls.evaluateAll((found) => found.map((one) => one.ariaLabel ?? one.textContent.trim()));
        return all.filter((name) => !harmless.includes(name));
      };
      if (role === Role.MEMBER) await expect.poll(names).toContain(control);
      else expect(await names(), path).toEqual([]);
    }
    await link(page, "Quotas").click();
    await expect(page.getByRole("heading", { name: "Quotas left" })).toBeVisible();
    await expect(link(page, "Keys")).toHaveCount(0);
    await page.goto(`${reins.url}/#/admin/keys`);
    await expect(page.getByText("Keys and the audit trail are for admins.")).toBeVisible();
  }
});
