import type { Request } from "@playwright/test";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { button, expect, gate, inspect, run, say, test, use } from "./harness";
import type { Reply } from "./harness/model";
import { question } from "./harness/scenes";

test("across a crash and a deploy in mid-stream, no event is lost or doubled", async ({ page, reins, open }) => {
  const sessionId = await reins.create();
  await page.setViewportSize({ width: 1280, height: 2400 });
  await open(`/sessions/${sessionId}`);
  const [log, banner] = [page.getByRole("log"), page.getByText("Disconnected.")];
  await expect(page.getByLabel("Message")).toBeVisible();
  reins.model.will(run("echo one", "Step 1."), { text: "Half a sent", hold: gate().hold });
  await reins.as().sessions.sendInput({ sessionId, text: "Count" });
  await expect(log).toContainText("Half a sent");

  // The page is kept from the restarted server for a while, so that there are events for it to catch up on.
  await page.route("**/reins.v1.*/*", (route) => route.abort());
  await reins.stop("SIGKILL");
  await expect(banner).toBeVisible();
  await inspect(page, "disconnected");
  await page.setViewportSize({ width: 1280, height: 2400 });
  await reins.serve();
  reins.model.will(run("echo waiting$((1+1)); until [ -e go ]; do sleep 0.05; done; rm go", "Step 2."));
  await reins.as().sessions.sendInput({ sessionId, text: "Go on" });
  await page.unrouteAll();
  await expect(log).toContainText("waiting2");
  await expect(log).not.toContainText("Half a sent");
  await expect(banner).toBeHidden();

  reins.model.will(run("echo three", "Step 3."), say("Step 4."));
  const stopped = reins.stop("SIGTERM");
  await expect
    .poll(() =>
      reins
        .as()
        .sessions.listChoices({})
        .then(
          () => reins.log.includes("stopping"),
          () => true,
        ),
    )
    .toBe(true);
  writeFileSync(join(reins.folder("project"), "go"), "");
  await stopped;
  await reins.serve();
  await expect(log.locator(".facts")).toHaveCount(2);
  await expect(log.locator(".reply")).toHaveText(["Step 1.", "Step 2.", "Step 3.", "Step 4."]);
  await expect(log).toContainText("A server has taken the work over");

  const rows = () => log.locator("[data-entry]").evaluateAll((all) => all.map((row) => row.dataset.entry));
  const shown = ["turnEnded", "toolStarted", "modelReplied", "notice", "handedOver", "takenOver"];
  const logged = (await reins.events(sessionId)).flatMap(({ seq, kind }) => {
    if (kind.case === "turnStarted") return `${seq.toString()}.input`;
    return shown.includes(kind.case ?? "") ? seq.toString() : [];
  });
  expect(await rows()).toEqual([...logged, ".end"]);
});

test("a message whose answer was lost is not sent twice, and the inbox catches up", async ({ page, reins, open }) => {
  const sessionId = await reins.create();
  await open(`/sessions/${sessionId}`);
  reins.model.will(say("Once."));
  await page.route("**/SendInput", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await page.getByLabel("Message").fill("Hello");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("The server did not answer");
  await expect(page.getByRole("log")).toContainText("Once.");
  await button(page, "Send").click();
  await expect(page.getByLabel("Message")).toHaveValue("");
  expect((await reins.as().sessions.listTurns({ sessionId })).turns).toHaveLength(1);

  await page.goto(`${reins.url}/#/`);
  await expect(page.getByText("Nothing waits for you")).toBeVisible();
  await page.context().setOffline(true);
  // Chromium may tell the page before it blocks new requests, and it cuts no stream that is open.
  await page.evaluate(() => window.dispatchEvent(new Event("offline")));
  await expect(page.getByText("Disconnected.")).toBeVisible();
  await question(reins);
  await page.context().setOffline(false);
  await expect(page.getByText("Which database should it use?")).toBeVisible();
});

test("a page says that it is loading, or that it could not, and a hidden one lets go of its streams", async ({
  page,
  reins,
  open,
}) => {
  const id = await reins.send(await reins.create(), "Hello", say("Hello."));
  const streams = new Set<Request>();
  page.on("request", (request) => request.url().includes("/Watch") && streams.add(request));
  page.on("requestfailed", (request) => streams.delete(request));
  await open();
  const slow = gate();
  await page.route("**/ListKeys", (route) => slow.hold.then(() => route.abort()));
  await page.goto(`${reins.url}/#/admin/keys`);
  await expect(page.getByText("Loading the keys…")).toBeVisible();
  slow.open("");
  await expect(page.getByRole("alert")).toContainText(/Could not load the keys.*Check that it is running/);
  await page.unrouteAll();
  await button(page, "Try again").click();
  await expect(page.getByText("No keys yet")).toBeVisible();

  const hide = (value: boolean) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await page.goto(`${reins.url}/#/sessions/${id}`);
  await expect.poll(() => streams.size).toBe(2);
  await hide(true);
  await expect.poll(() => streams.size).toBe(0);
  await reins.send(id, "Are you there?", say("Still here."));
  await hide(false);
  await expect(page.locator(".reply")).toHaveText(["Hello.", "Still here."]);
});

test("a session of 10,000 events opens at its end and scrolls, with few nodes in the page", async ({
  page,
  reins,
  open,
}) => {
  const id = await reins.create({ workspace: reins.folder("long", { "a.txt": "one\n".repeat(100) }) });
  const steps = Array.from({ length: 100 }, (_, step): Reply => ({
    text: `Step **${step}**, with \`code\` and a list:\n\n- one\n- two`,
    calls: Array.from({ length: 50 }, (_, i) => ["read_file", { path: "a.txt", offset: step + 1, limit: i + 1 }]),
  }));
  await reins.send(id, "Read it all", ...steps, say("That was all."));
  const events = Number((await reins.state(id))?.cursor);
  expect(events).toBeGreaterThan(10_000);

  await open();
  const began = Date.now();
  await page.goto(`${reins.url}/#/sessions/${id}`);
  const log = page.getByRole("log");
  await log.locator(".facts").waitFor();
  const opened = Date.now() - began;
  await expect(page.getByText("That was all.")).toBeInViewport();

  const { frames, nodes } = await log.evaluate(async (box) => {
    const measured = { frames: [] as number[], nodes: 0 };
    for (let last = performance.now(); measured.frames.length < 120;) {
      box.scrollTop -= 200;
      await new Promise(requestAnimationFrame);
      measured.frames.push(-last + (last = performance.now()));
      measured.nodes = Math.max(measured.nodes, document.getElementsByTagName("*").length);
    }
    return measured;
  });
  expect(nodes).toBeLessThan(1500);
  const percentile = (p: number) => frames.toSorted((a, b) => a - b)[Math.floor(frames.length * p)]?.toFixed(0) ?? "";
  console.log(
    `${events} events: open in ${opened} ms; at most ${nodes} nodes; frames of ${percentile(0.5)} ms (median), ${percentile(0.95)} ms (p95)`,
  );

  await log.press("Home");
  await log.press("End");
  await expect(page.getByText("That was all."), "the later key counts").toBeInViewport();
  await log.press("Home");
  await expect(log.getByText("Read it all")).toBeInViewport();
  await reins.send(id, "And now?", use("list_dir", {}), say("Nothing more."));
  await expect(page.getByText("Completed")).toBeVisible();
  await expect(log.getByText("Read it all"), "new events leave a reader where they are").toBeInViewport();
  await button(page, "Follow the latest").click();
  await expect(page.getByText("Nothing more.")).toBeInViewport();
});
