import { Role } from "../src/gen/reins/v1/admin_pb";
import { button, expect, inspect, link, test } from "./harness";
import { programs } from "./harness/reins";

test("the link from reins console signs in, once", async ({ page, machine }) => {
  const address = await machine.firstLine(
    programs.reins,
    "console",
    "--no-browser",
    "--listen",
    new URL(machine.url).host,
  );
  await page.goto(address);
  await expect(page.getByText("Nothing waits for you")).toBeVisible();
  expect(page.url()).not.toContain("signin");
  await inspect(page, "inbox-empty");
  await page.reload();
  await link(page, "Sessions").click();
  await expect(page.getByText("No sessions yet")).toBeVisible();

  await button(page, "Account: local").click();
  await page.getByRole("radio", { name: "Dark" }).check();
  await expect(page.locator("html")).toHaveCSS("color-scheme", "dark");
  await page.getByRole("radio", { name: "System" }).check();
  await button(page, "Sign out").click();
  await expect(page.getByLabel("API key")).toBeVisible();
  await page.goto(address);
  await expect(page.getByRole("alert")).toContainText("link");
  await expect(page.getByLabel("API key")).toBeVisible();
});

test("a pasted key signs in, is not stored, and signs out when it is revoked", async ({ page, reins }) => {
  const { secret } = await reins.as().admin.createKey({ name: "reviewer", role: Role.MEMBER });
  await page.goto(`${reins.url}/#/sessions`);
  await page.getByLabel("API key").fill("not-a-key");
  await page.keyboard.press("Enter");
  await expect(page.getByRole("alert")).toContainText("key");
  await page.getByLabel("API key").fill(` ${secret} `);
  await page.keyboard.press("Enter");
  await expect(page.getByRole("heading", { name: "Sessions", exact: true })).toBeVisible();
  const stored = await page.evaluate(() => JSON.stringify([sessionStorage, localStorage, document.cookie]));
  expect(stored).toContain("token");
  expect(stored).not.toContain(secret);

  await reins.as().admin.revokeKey({ keyId: "reviewer" });
  await reins.create();
  await expect(page.getByRole("alert")).toContainText("expired or was revoked");
});

test("OIDC signs in with PKCE, renews its token, and refuses an answer that it did not ask for", async ({
  page,
  machine,
}) => {
  const issuer = await machine.firstLine(programs.issuer, "-tenant", "acme");
  machine.configure(`[tenants.acme]\n[auth.oidc]\nissuer = "${issuer}"\naudience = "reins"\nclient_id = "console"\n`);
  await machine.serve();
  await page.goto(`${machine.url}/?code=forged&state=forged`);
  await expect(page.getByRole("alert")).toContainText("not started in this tab");
  await page.goto("about:blank");
  await page.goto(`${machine.url}/#/sessions/new`);
  await expect(button(page, "Continue with single sign-on")).toBeVisible();
  await inspect(page, "sign-in");
  await button(page, "Continue with single sign-on").click();
  await page.waitForURL(/code_challenge_method=S256/);
  await link(page, "member").click();
  await expect(page.getByRole("radio", { name: "Git URL" })).toBeChecked();
  await expect(page.getByRole("radio", { name: "Folder" })).toHaveCount(0);
  expect(page.url()).toBe(`${machine.url}/#/sessions/new`);

  await page.evaluate(() => {
    const credential = JSON.parse(sessionStorage.getItem("reins.credential") ?? "") as object;
    sessionStorage.setItem("reins.credential", JSON.stringify({ ...credential, token: "no.longer.valid" }));
  });
  await page.reload();
  await page.getByRole("button", { name: "Account: oidc:" }).click();
  await expect(page.getByRole("dialog")).toContainText("acme");
});
