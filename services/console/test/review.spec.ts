import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { button, expect, inspect, link, run, say, test } from "./harness";
import { gitServer } from "./harness/git";
import { fix, fixed, project } from "./harness/scenes";

test("review sets the claim beside the facts, shows each turn's diff, and undoes", async ({ page, reins, open }) => {
  const id = await fixed(reins);
  await reins.send(
    id,
    "Add a farewell",
    run("echo 'echo Goodbye' >> greet.sh; echo Notes > NOTES.md"),
    say("All tests pass."),
  );
  await open(`/sessions/${id}/review`);
  const [facts, changes] = [
    page.getByRole("region", { name: "The host’s facts" }),
    page.getByRole("region", { name: "Changes" }),
  ];
  await expect(page.getByRole("region", { name: "The model’s claim" })).toContainText("All tests pass.");
  await expect(facts).toContainText("stale (was passed)");
  await expect(changes.locator(".added code")).toHaveText(["Notes", 'echo "Hello, $name"', "echo Goodbye"]);
  await expect(button(page, "Push")).toHaveCount(0);
  await inspect(page, "review");

  await page.getByLabel("What to review").selectOption({ label: "Turn 2: Add a farewell" });
  await expect(changes.locator(".added code")).toHaveText(["Notes", "echo Goodbye"]);
  reins.folder("greeter", { "NOTES.md": "Mine now\n" });
  const read = (name: string) => readFileSync(join(reins.top, "greeter", name), "utf8");
  await button(page, "Undo from this turn").click();
  await expect(page.getByRole("dialog", { name: "Undo turn 2" })).toContainText(
    "NOTES.md: someone else has changed it",
  );
  await inspect(page, "undo");
  expect(read("greet.sh"), "the preview changes nothing").toContain("Goodbye");
  await button(page, "Undo the changes").click();
  await button(page, "Done").click();
  expect([read("greet.sh"), read("NOTES.md")]).toEqual([project["greet.sh"].replace("Helo", "Hello"), "Mine now\n"]);
  await button(page, "Redo").click();
  await button(page, "Redo the changes").click();
  await button(page, "Done").click();
  expect(read("greet.sh")).toContain("Goodbye");
});

test("an undo takes back only the turn that was shown, and only once", async ({ page, reins, open }) => {
  const workspace = reins.folder("counted");
  const id = await reins.send(await reins.create({ workspace }), "One", run("echo 1 > one"), say("Done."));
  await open(`/sessions/${id}/review`);
  await button(page, "Undo").click();
  await page.getByRole("dialog", { name: "Undo turn 1" }).waitFor();
  await page.route(
    "**/RestoreFiles",
    (route) => reins.send(id, "Two", run("echo 2 > two"), say("Done.")).then(() => route.continue()),
    { times: 1 },
  );
  await button(page, "Undo the changes").click();
  await button(page, "Show what would change now").click();
  await expect(page.getByRole("dialog", { name: "Undo turn 2" })).toContainText("two");
  expect(readdirSync(workspace)).toEqual(["one", "two"]);

  await page.route("**/RestoreFiles", (route) => route.fetch().then(() => route.abort()), { times: 1 });
  await button(page, "Undo the changes").click();
  await expect(page.getByRole("alert")).toContainText("The server did not answer");
  await button(page, "Undo the changes").click();
  await expect(page.getByRole("dialog", { name: "Undo turn 2" })).toContainText("This was done");
  expect(readdirSync(workspace)).toEqual(["one"]);
});

test("a diff tells of binary files, links, modes, moves and line endings", async ({ page, reins, open }) => {
  const files = { crlf: "a\r\nb\r\n", ending: "a\n", gone: "-- x\n", mode: "m\n", old: "same\n" };
  const script = String.raw`printf '\0\1' > binary; printf 'a\r\nB\r\n' > crlf; printf 'a\r\n' > ending; rm gone
    ln -s crlf link; chmod +x mode; mv old 'né w'; seq 5000 > zlong`;
  const id = await reins.send(
    await reins.create({ workspace: reins.folder("odd", files) }),
    "Go",
    run(script),
    say("Done."),
  );
  await open(`/sessions/${id}/review`);
  await expect(page.locator(".patch")).toContainText([
    /^binarycreatedIts content is binary/,
    /^crlf.*-b.*\+B$/,
    /^ending.*\+a‹U\+000D›$/,
    /^gonedeleted.*--- x$/,
    /^linkcreated, a symbolic link/,
    /^modeexecutable/,
    /né w/,
    /^zlongcreated\+5,000.*4,900 lines left$/,
  ]);
  const changes = page.getByRole("region", { name: "Changes" });
  await expect(changes).not.toContainText("no diff");
  await reins.send(id, "More", run("git init -q ."), say("Done."));
  await expect(changes).toContainText("some with no diff");
  await expect(changes.getByRole("listitem").filter({ hasText: ".git" })).toBeVisible();
});

test("a session starts on a git URL, and pushes only the files that were shown", async ({ page, reins, open }) => {
  const remote = await gitServer(reins, project);
  await open("/sessions");
  await link(page, "New session").click();
  await page.getByRole("radio", { name: "Git URL" }).check();
  await page.getByLabel("Repository’s URL").fill(remote.url);
  await page.getByLabel("Branch, tag or commit").fill("missing");
  await page.getByLabel("Prompt").fill("Fix the failing test");
  await button(page, "Start the session").click();
  await expect(page.getByRole("alert")).toContainText("missing");
  await inspect(page, "new-session");
  await page.getByLabel("Branch, tag or commit").fill("");
  reins.model.will(...fix);
  await button(page, "Start the session").click();
  await link(page, "Review this turn").click();
  await expect(page.getByTitle(remote.url)).not.toContainText("ws_");

  await button(page, "Push").click();
  const dialog = page.getByRole("dialog");
  await dialog.getByLabel("Branch").fill("fix/greeting");
  await inspect(page, "push");
  const workspaceId = (await reins.as().workspaces.listWorkspaces({})).workspaces[0]?.id;
  await reins.as().workspaces.writeFile({ workspaceId, path: "unseen.txt", content: { case: "text", value: "x\n" } });
  await button(page, "Push the changes below").click();
  await button(page, "Show the files as they are now").click();
  expect(remote.git("branch")).not.toContain("fix/greeting");
  await expect(dialog).toContainText("unseen.txt");
  await button(page, "Push the changes below").click();
  await expect(dialog).toContainText("Pushed");
  await expect(dialog).toContainText(remote.git("rev-parse", "fix/greeting").slice(0, 12));
  expect(remote.git("show", "fix/greeting:greet.sh")).toContain("Hello");
  remote.close();
});

test("a session starts on a folder, and on an archive that is larger than one message", async ({
  page,
  reins,
  open,
}) => {
  await open("/sessions/new");
  await page.getByLabel("Folder’s path").fill(reins.folder("local", { "here.txt": "" }));
  await page.getByLabel("Prompt").fill("List the files");
  await page.getByLabel("Make it a Goal").check();
  await page.getByLabel("Most rounds").fill("1");
  await page.getByLabel("Permission").selectOption("read-only");
  reins.model.will(run("ls"), say("Listed."));
  await button(page, "Start the session").click();
  await expect(page.getByRole("log")).toContainText(/here\.txt.*its rounds are spent/);
  await expect(page.getByRole("combobox", { name: "Permission" }).locator(":checked")).toHaveText("read-only");

  const large = randomBytes(33 << 20);
  const archive = join(reins.top, "large.tar");
  execFileSync("tar", ["-cf", archive, "-C", reins.folder("packed", { "large.bin": large }), "."]);
  await page.goto(`${reins.url}/#/sessions/new`);
  await page.getByRole("radio", { name: "Archive" }).check();
  await page.getByLabel("Archive file").setInputFiles(archive);
  await page.getByLabel("Prompt").fill("Check the file");
  reins.model.will(run("sha256sum large.bin"), say("Checked."));
  await button(page, "Start the session").click();
  await expect(page.getByRole("log")).toContainText(createHash("sha256").update(large).digest("hex"));
});
