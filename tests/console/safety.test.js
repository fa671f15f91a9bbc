// What users and models write stays text.

import assert from "node:assert/strict";
import { go, scenario, see } from "./support/browser.js";

const MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script><a href="javascript:window.ran=1">';
const DOCUMENTS = {
  "<b>page.html": "<!doctype html><script>window.ran=1</script>",
  "drawing.svg": '<svg xmlns="http://www.w3.org/2000/svg" onload="window.ran=1"/>',
};

scenario("markup in inputs, answers, names and filters is shown as text", async ({ daemon, open }) => {
  const answered = await daemon.run("echo", MARKUP, "done", { thread: MARKUP, key: MARKUP });
  const held = await daemon.run("pay_back", { [MARKUP]: MARKUP, key: { onclick: MARKUP } }, "held");
  const page = await open();
  const name = encodeURIComponent(MARKUP);
  for (const [place, within] of [
    [`job?id=${answered.id}`, ".message.model"],
    ["inbox", ".question .name"],
    [`job?id=${held.id}`, ".call"],
    ["threads", ".row strong"],
    [`thread?name=${name}&client=maria`, ".message.user"],
    ["jobs", ".said"],
    [`jobs?thread=${name}&client=maria`, ".chip"],
  ]) {
    await go(page, place);
    await see(page.locator(within), MARKUP);
    assert.equal(await page.locator("body :is(img, script, [href^=javascript], [onclick])").count(), 0, place);
  }
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

scenario("uploaded HTML and SVG are only ever downloads, whatever type they claim", async ({ daemon, open }) => {
  const uploads = Object.entries(DOCUMENTS).map(([name, bytes]) =>
    daemon.api(`files?name=${encodeURIComponent(name)}`, bytes),
  );
  const [html, svg] = await Promise.all(uploads);
  const input = { html, svg: { ...svg, type: "image/svg+xml" }, odd: { ...svg, $file: "../status" } };
  const page = await open(`job?id=${(await daemon.run("pay_back", input, "held")).id}`);
  const card = page.getByRole("article");
  await see(card, "../status");
  assert.equal(await card.getByRole("link").count(), 2);
  assert.equal(await page.locator("img, iframe, object, embed").count(), 0);

  for (const link of await card.getByRole("link").all()) {
    // As if its address were opened by hand, which ignores the link's `download`.
    await Promise.all([page.waitForEvent("download"), link.evaluate(({ href }) => location.assign(href))]);
  }
  assert.equal(await page.evaluate(() => window.ran), undefined);
});

scenario("the browser itself refuses to make markup or script from text", async ({ open, expectErrors }) => {
  expectErrors(/Trusted/);
  const page = await open();
  const attempts = [
    `document.body.innerHTML = "<b>"`,
    `document.createElement("script").text = "window.ran=1"`,
    `trustedTypes.createPolicy("default", {})`,
  ];
  for (const attempt of attempts) await assert.rejects(page.evaluate(attempt), /Trusted/);
});
