import type { Page } from "@playwright/test";
import { clean, pieces, reveal } from "../src/ui/text";
import { expect, inspect, link, run, say, test, use } from "./harness";
import { listen } from "./harness/model";
import { permission } from "./harness/scenes";

// With the Content-Security-Policy out of the way, what is shown to be safe is the console's own handling of text.
test.use({ bypassCSP: true });

const invisible = /[\u202a-\u202e\u2066-\u2069\u001b]/;

async function expectOnlyText(page: Page): Promise<void> {
  await expect(page.locator("main :is(script, iframe, img, style, object, embed, [onerror], [onload])")).toHaveCount(0);
  expect(await page.evaluate(() => "ran" in window)).toBe(false);
  expect(await page.getByRole("main").textContent()).not.toMatch(invisible);
}

test("what a model, a tool or a file wrote stays text on every screen", async ({ page, reins, open }) => {
  const fetched: string[] = [];
  const elsewhere = await listen((request, response) => {
    fetched.push(request.url ?? "");
    response.writeHead(404).end();
  });
  const html = `<img src="${elsewhere.url}/tag" onerror="window.ran=1"><script>window.ran=1</script>`;
  const markdown = [
    html,
    `![picture](${elsewhere.url}/markdown) ![inline](data:image/svg+xml,x)`,
    `[one](javascript:window.ran=1) [two](JaVa&#x53;cript:window.ran=1) [three](data:text/html,x) [four](/#signin=x)`,
    `[five](${reins.url}/#signin=x) [https://bank.example](${elsewhere.url}/link)`,
    "[unused]: /words-that-markdown-would-hide",
    "abc&#x202e;def \u202eghi \u001b]0;title\u0007",
  ].join("\n\n");
  const id = await reins.create({ title: html.slice(0, 200), labels: { note: html } });
  await reins.send(
    id,
    html,
    use("write_file", { path: "<img src=x onerror=ran=1>\u202etxt.sh", content: `${html}\nif \u2066admin\u200b\n` }),
    run(`cat ./*.sh; printf '\\033[31mred\\033[0m\\033[2J'`),
    say(markdown),
  );
  await open(`/sessions/${id}`);
  const log = page.getByRole("log");
  await expect(log).toContainText("words-that-markdown-would-hide");
  await expect(log).toContainText("Image not loaded: picture");
  await expect(log).toContainText("abc‹U+202E›def ‹U+202E›ghi ‹U+001B›]0;title‹U+0007›");
  await expect(log.locator(".output")).toContainText("red‹U+001B›[2J");
  await expect(log.locator(".markdown")).toContainText(html);
  await expect(log.locator(".markdown a")).toHaveText([`https://bank.example (127.0.0.1:${elsewhere.port})`]);
  await expect(log.locator(".markdown a")).toHaveAttribute("rel", /noopener noreferrer/);
  await expectOnlyText(page);
  await inspect(page, "hostile");

  await link(page, "Review").click();
  await expect(page.locator(".added code")).toHaveText([html, "if ‹U+2066›admin‹U+200B›"]);
  await expect(page.locator(".patch summary")).toContainText("<img src=x onerror=ran=1>‹U+202E›txt.sh");
  await expectOnlyText(page);

  // Parsed, these would overflow the stack, and make a table of nine million cells.
  const nested = "> ".repeat(5000) + "deep";
  const table = `${"|a".repeat(3000)}\n${"|-".repeat(3000)}\n${"a\n".repeat(3000)}`;
  await reins.send(id, "Tabulate", say(table));
  await expect(page.locator(".markdown > .prewrap")).toContainText("|a|a");
  await reins.send(id, "Go on", use("ask_user", { question: markdown, options: [html] }, nested));
  for (const [path, shows] of [
    [`/sessions/${id}`, nested],
    ["/", html],
    ["/sessions", `note=${html}`],
    ["/admin/audit", "write_file"],
  ]) {
    await page.goto(`${reins.url}/#${path ?? ""}`);
    await expect(page.getByRole("main")).toContainText(shows ?? "");
    await expectOnlyText(page);
  }
  expect(fetched).toEqual([]);

  // The same text does run, and does fetch, once it is taken for HTML.
  await page.evaluate((text) => document.body.insertAdjacentHTML("beforeend", text), html);
  await expect.poll(() => page.evaluate(() => "ran" in window)).toBe(true);
  expect(fetched).toEqual(["/tag"]);
  elsewhere.close();
});

test("no character disguises the target of a permission request", async ({ page, reins, open }) => {
  await permission(reins, ["notes\u202edm.sh", "a\u200bb\nWrite c", "\u0430pp.go", "\u05d0/\u05d1"]);
  await open();
  const targets = page.locator(".targets .exact");
  await expect(targets).toContainText([
    "/notes‹U+202E›dm.sh",
    "/a‹U+200B›b‹U+000A›Write c",
    "/\u0430pp.go",
    "/\u05d0/\u05d1",
  ]);
  await expect(targets.nth(2).locator("mark")).toHaveText("\u0430");
  await expect(page.getByText("The marked characters are invisible or not ASCII")).toBeVisible();
  const [folder = 0, file = 0] = await targets
    .nth(3)
    .locator("mark")
    .evaluateAll((marks) => marks.map((mark) => mark.getBoundingClientRect().x));
  expect(folder, "right-to-left names keep their order").toBeLessThan(file);
  await inspect(page, "hostile-request");
});

test("every invisible character is spelled out in a target, and honest prose is left alone", () => {
  for (const character of "\u0000\r\u007f\u0085\u00a0\u00ad\u061c\u200f\u2028\u2800\u3164\ufe0f\ufeff\u{e0041}") {
    expect(reveal(`a${character}b`)).toMatch(/^a‹U\+[0-9A-F]{4,5}›b$/);
  }
  expect(pieces(" a b ").map(({ text }) => text)).toEqual(["‹U+0020›", "a b", "‹U+0020›"]);
  expect(pieces("src/main.go")).toEqual([{ text: "src/main.go", kind: "plain" }]);
  const prose = "👩‍💻 می‌خواهم\tcafé\n";
  expect(clean(prose)).toBe(prose);
});
