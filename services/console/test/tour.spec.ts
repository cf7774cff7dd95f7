import { expect, inspect, link, test } from "./harness";
import { programs } from "./harness/reins";

test("every session of the tour opens, and says that it is scripted", async ({ page, machine }) => {
  await page.goto(await machine.firstLine(programs.reins, "tour", "--console", "--no-browser"));
  await link(page, "Sessions").click();
  const titles = page.locator("tbody").getByRole("link");
  await expect(titles.nth(4)).toBeVisible();
  for (const address of await titles.evaluateAll((links: HTMLAnchorElement[]) => links.map(({ href }) => href))) {
    await page.goto(address);
    await expect(page.getByRole("heading", { level: 1 })).toContainText("Scripted");
    await expect(page.getByRole("log").or(page.getByText("Nothing has been said yet"))).toBeVisible();
    await expect(page.getByText("could not be shown")).toHaveCount(0);
  }
  await page.getByRole("link", { name: "Inbox" }).click();
  await expect(page.getByRole("article").nth(2)).toBeVisible();
  await inspect(page, "tour");
});
