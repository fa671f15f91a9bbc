import assert from "node:assert/strict";
import { PHONE, go, inspect, press, scenario, see } from "./support/browser.js";
import { TOKEN } from "./support/daemon.js";

scenario("a link signs one browser in, until it signs out", async ({ daemon, visitor, expectErrors }) => {
  expectErrors(/401/);
  const [link, first, second] = [await daemon.cli("console"), await visitor(), await visitor()];
  await first.goto(link);
  await see(first, "All is well");
  assert.doesNotMatch(first.url(), /ticket/);
  assert.equal(await first.evaluate(() => document.cookie), "");

  await second.goto(link);
  await second.getByRole("alert").waitFor();
  await second.getByRole("heading", { name: "Sign in" }).waitFor();

  const tab = await first.context().newPage();
  await tab.goto(first.url());
  await press(tab, "Sign out");
  await first.getByRole("heading", { name: "Sign in" }).waitFor();
});

scenario("a token signs in, and leads to the place that was asked for", async ({ daemon, visitor, expectErrors }) => {
  expectErrors(/401.*v1\/session/);
  const page = await visitor(PHONE);
  await page.goto(`${daemon.url}/console/#/inbox`);
  await page.getByLabel("token").fill("a-wrong-one");
  await press(page, "Sign in");
  await page.getByRole("alert").waitFor();
  await inspect(page, "sign-in-phone");
  await page.getByLabel("token").fill(`${TOKEN} `);
  await page.keyboard.press("Enter");
  await see(page, "Nothing waits for you");
});

scenario("it says when the daemon is lost, offers no action, and recovers", async ({ daemon, open, expectErrors }) => {
  expectErrors(/net::ERR_/);
  await daemon.run("pay_back", { order: "A-1" }, "held");
  const page = await open("inbox");
  await see(page, "Run refund?");

  await daemon.kill();
  await see(page.getByRole("alert"), "The daemon does not answer");
  assert.ok(await page.getByRole("button", { name: "Approve" }).isDisabled());
  await inspect(page, "lost-desktop");

  await daemon.start();
  await press(page, "Approve");
  await see(page.getByRole("article"), "Approved");
  assert.equal(await page.getByRole("alert").textContent(), "");
});

scenario("a chosen theme outlasts a reload, and an unknown job is named", async ({ open, expectErrors }) => {
  expectErrors(/404/);
  const page = await open();
  await press(page, "Use dark colours");
  await page.reload();
  await page.getByRole("button", { name: "Use light colours" }).waitFor();
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  await go(page, "job?id=nosuchjob");
  await see(page, /no.* job nosuchjob/);
});
