// Chromium, and what every test asks of the page: no error in its log, and no request to anywhere else.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, test } from "node:test";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { PATIENCE, startDaemon } from "./daemon.js";

export const DESKTOP = { viewport: { width: 1280, height: 800 } };
export const PHONE = { viewport: { width: 375, height: 740 }, isMobile: true, hasTouch: true };
export const PIXEL = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

const executablePath = process.env.PATH.split(delimiter)
  .map((folder) => join(folder, "chromium"))
  .find(existsSync);
assert.ok(executablePath, "these tests need `chromium` on PATH");
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
after(() => browser.close());

/**
 * A test with a daemon of its own. `open` gives a browser that `rienda console` has signed in, at a screen.
 * `expectErrors` allows the log lines that a refused request causes.
 */
export function scenario(name, body) {
  test(name, async (context) => {
    const daemon = await startDaemon(context);
    const [errors, expected, visitors] = [[], [], []];

    async function visitor(device = DESKTOP) {
      const profile = await browser.newContext({ ...device, locale: "en-GB", reducedMotion: "reduce" });
      visitors.push(profile);
      profile.setDefaultTimeout(PATIENCE);
      profile.on("console", (line) => line.type() === "error" && errors.push(`${line.text()} ${line.location().url}`));
      profile.on("weberror", (error) => errors.push(error.error().stack));
      profile.on("request", (request) => request.url().startsWith("http://127.0.0.1:") || errors.push(request.url()));
      return profile.newPage();
    }

    async function open(place = "", device = DESKTOP) {
      const page = await visitor(device);
      await page.goto(await daemon.cli("console"));
      await page.getByRole("heading", { name: "Overview" }).waitFor();
      await go(page, place);
      return page;
    }

    try {
      await body({ daemon, mock: daemon.mock, open, visitor, expectErrors: (pattern) => expected.push(pattern) });
      assert.deepEqual(
        errors.filter((error) => !expected.some((pattern) => pattern.test(error))),
        [],
      );
    } catch (failure) {
      for (const error of new Set(errors)) context.diagnostic(`The browser logged: ${error}`);
      throw failure;
    } finally {
      await Promise.all(visitors.map((profile) => profile.close()));
    }
  });
}

export const go = (page, place) => page.evaluate((hash) => (location.hash = hash), `#/${place}`);

export const see = (within, words) => within.getByText(words).first().waitFor();

export const press = (within, name) => within.getByRole("button", { name, exact: true }).first().click();

/** Goes ahead with what the dialog asks. */
export const confirm = (page, verb) => press(page.getByRole("dialog"), verb);

/** The screen as it stands fits its window, and axe finds no fault of any weight, in light or in dark. */
export async function inspect(page, name) {
  await page.locator(".loading").first().waitFor({ state: "detached" });
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  assert.ok(width <= page.viewportSize().width, `${name} is ${width} wide`);
  if (!(await page.evaluate(() => "axe" in window))) await page.evaluate(axe.source);

  for (const [colorScheme, runOnly] of [["dark", ["color-contrast", "link-in-text-block"]], ["light"]]) {
    await page.emulateMedia({ colorScheme });
    const folder = process.env.SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
    const options = { preload: false, resultTypes: ["violations"], ...(runOnly && { runOnly }) };
    const violations = await page.evaluate(async (it) => (await window.axe.run(it)).violations, options);
    const faults = violations.flatMap(({ nodes }) => nodes.map((node) => `${node.html} ${node.failureSummary}`));
    assert.deepEqual(faults, [], `${name}, ${colorScheme}:\n${faults.join("\n")}`);
  }
}
