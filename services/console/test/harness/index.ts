import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";
import { join } from "node:path";
import { Reins } from "./reins";

export { expect };
export { gate, run, say, use } from "./model";

interface Fixtures {
  /** More of the config file. */
  config: string;
  /** A machine on which nothing runs yet. */
  machine: Reins;
  /** The same, with `reins serve` running. */
  reins: Reins;
  /** Signs in by a link for the key, by default the local one, and goes to a page. */
  open: (path?: string, key?: string) => Promise<void>;
}

export const test = base.extend<Fixtures>({
  config: ["", { option: true }],
  machine: async ({ config }, use, info) => {
    const machine = await Reins.prepare();
    machine.configure(config);
    await use(machine);
    await machine.close();
    if (info.status !== "passed") await info.attach("server log", { body: machine.log.slice(-4000) });
  },
  reins: async ({ machine }, use) => {
    await machine.serve();
    await use(machine);
  },
  // Every test also shows that no script failed, and that the page neither broke its policy nor left loopback.
  page: async ({ page }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("dialog", (dialog) => faults.push(`a script opened a dialog: ${dialog.message()}`));
    page.on("console", (line) => {
      if (line.text().includes("Content Security Policy")) faults.push(line.text());
    });
    page.on("request", (request) => {
      if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url())) faults.push(`a request for ${request.url()}`);
    });
    await use(page);
    expect(faults).toEqual([]);
  },
  open: async ({ page, reins }, use) => {
    await use(async (path = "/", key) => {
      const { code } = await reins.as(key).auth.createSignInLink({});
      await page.goto("about:blank");
      await page.goto(`${reins.url}/#signin=${code}`);
      await expect(page.getByRole("navigation", { name: "Main" })).toBeVisible();
      await page.goto(`${reins.url}/#${path}`);
    });
  },
});

export const button = (within: Pick<Page, "getByRole">, name: string) =>
  within.getByRole("button", { name, exact: true });
export const link = (within: Pick<Page, "getByRole">, name: string) => within.getByRole("link", { name, exact: true });

const laptop = { width: 1280, height: 800 };
const phone = { width: 390, height: 780 };

/**
 * Has axe look at the screen, on a phone in the dark theme and on a laptop in the light one, and checks that nothing
 * is wider than the phone. SCREENSHOTS names a folder for pictures of it at both sizes in both themes.
 */
export async function inspect(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  for (const [size, colorScheme, audited] of [
    [phone, "light", false],
    [phone, "dark", true],
    [laptop, "dark", false],
    [laptop, "light", true],
  ] as const) {
    if (!audited && !folder) continue;
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
    if (folder) await page.screenshot({ path: join(folder, `${name}-${size.width}-${colorScheme}.png`) });
    if (!audited) continue;
    const { violations } = await new AxeBuilder({ page })
      .setLegacyMode()
      .options({ resultTypes: ["violations"] })
      .analyze();
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect
      .soft(
        serious.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(" ")}`),
        name,
      )
      .toEqual([]);
    const tooWide = await page
      .locator("html, .scroll, dialog, [role=log], aside")
      .evaluateAll((boxes) => boxes.filter((box) => box.scrollWidth > box.clientWidth + 1).map((box) => box.tagName));
    expect.soft(tooWide, `${name} at ${size.width} pixels`).toEqual([]);
  }
}
