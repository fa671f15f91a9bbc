import assert from "node:assert/strict";
import { PHONE, confirm, press, scenario, see } from "./support/browser.js";

const card = (page, words) => page.getByRole("article").filter({ hasText: words });

scenario("a call appears by itself, and a tap approves it without moving the next", async ({ daemon, mock, open }) => {
  const page = await open("inbox", PHONE);
  await see(page, "Nothing waits for you");
  const first = await daemon.run("pay_back", { order: "A-1" }, "held");
  await see(card(page, "A-1"), "Pay an order back");
  await daemon.run("pay_back", { order: "A-2" }, "held");
  const place = await card(page, "A-2").boundingBox();

  await card(page, "A-1").getByRole("button", { name: "Approve" }).tap();
  await daemon.reaches(first.id, "done");
  await see(page, "1 job waiting");
  await see(card(page, "A-1"), "Approved");
  assert.deepEqual(mock.sent("refund"), ['{"order":"A-1"}']);
  assert.deepEqual(await card(page, "A-2").boundingBox(), place);
});

scenario("the keyboard alone rejects a call, with a reason", async ({ daemon, mock, open }) => {
  const { id } = await daemon.run("support", { order: "A-1", text: "It is broken." }, "held");
  const page = await open();
  const focused = () => page.evaluate(() => document.activeElement.textContent);
  async function choose(name) {
    for (let tabs = 0; !name.test(await focused()); tabs++) {
      assert.ok(tabs < 60, `Tab never reaches ${name}`);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  }
  await choose(/^Inbox/);
  await see(page, "Run refund?");
  await choose(/^Reject$/);
  await page.getByRole("dialog").waitFor();
  await page.keyboard.press("Escape");
  await page.locator("dialog, [aria-disabled=true]").first().waitFor({ state: "detached" });
  assert.equal(await focused(), "Reject");

  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor();
  await page.keyboard.type("Out of warranty");
  await choose(/^Reject$/);
  await daemon.reaches(id, "done");
  const { journal } = await daemon.api(`jobs/${id}`);
  assert.match(journal.find(({ kind }) => kind === "rejected").why, /Out of warranty$/);
  assert.deepEqual(mock.sent("refund"), []);
});

scenario("of two people who decide, the second is told", async ({ daemon, mock, open, expectErrors }) => {
  expectErrors(/409/);
  const { id } = await daemon.run("pay_back", { order: "A-1" }, "held");
  const [quick, slow] = [await open("inbox"), await open("inbox")];
  await press(slow, "Reject");
  await press(quick, "Approve");
  await daemon.reaches(id, "done");
  await confirm(slow, "Reject");
  await slow.getByRole("status").locator("[data-tone=bad]").waitFor();
  await see(slow, "Settled elsewhere");
  assert.equal(mock.sent("refund").length, 1);
});

scenario("a doubt is settled with a result, whose numbers keep their digits", async ({ daemon, mock, open }) => {
  const { id } = await daemon.run("bill", { order: "B-7" }, "in_doubt");
  const page = await open(`job?id=${id}`);
  await see(card(page, "Did charge run?"), "gateway fell over");
  assert.doesNotMatch(await page.getByRole("main").textContent(), /rienda resolve/);
  await press(page, "It ran");
  const box = page.getByRole("dialog").getByRole("textbox");
  await box.fill("not JSON");
  assert.match(await box.evaluate((it) => it.validationMessage), /not JSON/);
  await box.fill('{"payment": 123456789012345678901234567890}');
  await confirm(page, "It ran");

  await see(page.locator(".result"), /^123456789012345678901234567890$/);
  assert.match(await daemon.cli("--json", "wait", id), /"output":\{"payment":123456789012345678901234567890\}/);
  assert.equal(mock.sent("charge").length, 1);
});
