import { Role } from "../src/gen/reins/v1/admin_pb";
import { button, expect, inspect, link, test } from "./harness";
import { fixed, question } from "./harness/scenes";

test.use({ config: `[quotas]\nperiod = "monthly"\ntokens = 100_000\nsessions = 20\n` });

test("an admin sees usage, quotas left and the audit trail, and manages keys", async ({ page, reins, open }) => {
  await fixed(reins);
  await open();
  await link(page, "Admin").click();
  await expect(page.getByRole("img", { name: /^Tokens by the day.*: 16\.8K$/ }).locator("canvas")).toBeVisible();
  await expect(page.getByRole("row", { name: "scripted-model" })).toContainText("16,800");
  await expect(page.getByRole("region", { name: "Quotas left" })).toContainText(/83\.2K left.*19 left/);
  await inspect(page, "usage");
  await page.getByRole("radio", { name: "Cost" }).check();
  await page.getByRole("radio", { name: "24 hours" }).check();
  await expect(page.getByRole("img", { name: /^Cost by the hour.*: 0\.0/ })).toBeVisible();

  await link(page, "Keys").click();
  await expect(page.getByText("No keys yet")).toBeVisible();
  await button(page, "New key").click();
  await page.getByLabel("Name").fill("dashboard");
  await button(page, "Create the key").click();
  const secret = await page.getByLabel("Secret").inputValue();
  await button(page, "Done").click();
  expect((await reins.as(secret).auth.getCaller({})).role).toBe(Role.VIEWER);
  await expect(button(page, "Revoke dashboard")).toBeVisible();
  await inspect(page, "keys");
  await button(page, "Revoke dashboard").click();
  await button(page, "Revoke the key").click();
  await expect(page.getByRole("row", { name: "dashboard" })).toContainText("revoked");
  await expect(reins.as(secret).auth.getCaller({})).rejects.toThrow("unauthenticated");

  await link(page, "Audit trail").click();
  await expect(page.getByRole("row", { name: "Verdict: edit_file" })).toContainText("allow");
  await inspect(page, "audit");
  await page.getByLabel("Kind").selectOption("key");
  await expect(page.locator("td.lead")).toContainText([/created.*dashboard/, /revoked.*dashboard/]);
});

test("an operator can stop a session, and reads nothing of it", async ({ page, reins, open }) => {
  const id = await question(reins);
  await open("/", (await reins.as().admin.createKey({ name: "on-call", role: Role.OPERATOR })).secret);
  const row = page.getByRole("row", { name: id });
  await expect(row).toContainText("Has a question");
  await expect(link(page, "Sessions")).toHaveCount(0);
  await inspect(page, "tenants");
  await button(row, `Stop ${id}`).click();
  await expect(page.getByRole("dialog")).toContainText(id);
  await button(page, "Stop the session").click();
  await expect(row).toContainText("Cancelled");
  await page.goto(`${reins.url}/#/sessions/${id}`);
  await expect(page.getByRole("alert")).toContainText(/You may not see the session.*Ask an admin/);
  await inspect(page, "refused");
});
