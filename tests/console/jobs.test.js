import assert from "node:assert/strict";
import { PHONE, confirm, press, scenario, see } from "./support/browser.js";
import { until } from "./support/daemon.js";

const rows = (page, count) => until(`${count} rows`, async () => (await page.locator(".row").count()) === count);

scenario("a search and its filters are in the address, and lists have pages", async ({ daemon, open }) => {
  await daemon.run("dispatch", { order: "tea & cups" }, "dead");
  await daemon.run("echo", "tea & cups");
  await Promise.all(Array.from({ length: 50 }, (_, row) => daemon.submit("echo", `saucer ${row}`)));
  const page = await open("jobs");
  await rows(page, 50);
  await page.getByRole("link", { name: "Older" }).click();
  await rows(page, 2);
  await page.getByRole("link", { name: "Newest" }).click();
  await rows(page, 50);

  await page.keyboard.press("/");
  await page.keyboard.type("tea");
  await page.waitForURL(/q=tea$/);
  await page.keyboard.type(" & cups");
  await page.waitForURL(/cups$/);
  await rows(page, 2);
  await page.getByRole("navigation", { name: "State" }).getByRole("link", { name: "Dead" }).click();
  await rows(page, 1);
  await page.reload();
  await see(page.locator(".row"), "dispatch");
  assert.equal(await page.getByRole("searchbox").inputValue(), "tea & cups");
  await page.getByLabel("Task").selectOption("echo");
  await see(page, "No job fits");
});

scenario("an answer is shown as it is written, after the attempt that failed", async ({ daemon, mock, open }) => {
  let finish;
  Object.assign(mock, { overloads: 1, gate: new Promise((resolve) => (finish = resolve)) });
  const page = await open(`job?id=${await daemon.submit("echo", "Slowly does it")}`);
  await see(page.locator(".draft"), /^Slowly $/);
  await see(page, "Provider overloaded (529)");
  finish();
  await see(page.locator(".message.model"), "Slowly does it");
  await see(page.locator(".title"), "Done");
  await see(page.locator(".facts"), "0.00079");
  const spans = page.locator(".span", { hasText: "×2" }).locator(".track span");
  assert.match(await spans.evaluateAll((all) => all.map((it) => it.title).join()), /Failed.*Waiting.*Working/);
});

scenario("a thread reads as a chat, and follows new messages", async ({ daemon, open }) => {
  const thread = "ana/#1?";
  await daemon.run("support", { order: "A-17", text: "Where is it?" }, "done", { thread });
  const page = await open("threads", PHONE);
  await page.getByRole("link", { name: thread }).click();
  await see(page, "Order A-17: Where is it?");
  await daemon.submit("support", { order: "A-17", text: "It is broken." }, { thread });
  await press(page, "Approve");
  await see(page, "I have refunded");
  const said = await page.locator(".bubble").allTextContents();
  assert.deepEqual(
    said.map((words) => words.slice(0, 17)),
    ["Order A-17: Where", "It was delivered ", "Order A-17: It is", "I am sorry about "],
  );
});

scenario("a workflow leads to its children, and is signalled or cancelled", async ({ daemon, open }) => {
  const { id } = await daemon.run("claim", { reviews: ["It leaks", "Lovely"] }, "signal");
  const page = await open(`job?id=${id}`);
  await page.locator(".row", { hasText: "It leaks" }).click();
  await see(page.locator(".message.model"), "bad");
  await page.getByRole("link", { name: id }).click();
  await press(page, "Send signed");
  await page.getByRole("dialog").getByRole("textbox").fill('{"by": "Ana"}');
  await confirm(page, "Send");
  assert.deepEqual((await daemon.reaches(id, "done")).output, { by: "Ana" });

  const other = await daemon.run("claim", { reviews: [] }, "signal");
  await page.goto(page.url().replace(id, other.id));
  await see(page, other.id);
  await press(page, "Cancel");
  await confirm(page, "Cancel the job");
  await daemon.reaches(other.id, "cancelled");
});

scenario("10,000 steps and a result of 1 MB make a small page", async ({ daemon, open }) => {
  const id = await daemon.submit("huge", { items: Array.from({ length: 10_000 }, (_, item) => item) });
  await daemon.reaches(id, "done", 180_000);
  const page = await open(`job?id=${id}`);
  await see(page.locator(".timeline"), "naps.item-10000");
  await page.locator(".result").getByText("20,000 items").click();
  await press(page.locator(".result"), "Show 200 more of 19,970");
  await see(page.locator(".result"), /^230$/);
  const { elements, characters } = await page.evaluate(() => ({
    elements: document.querySelectorAll("*").length,
    characters: document.body.textContent.length,
  }));
  assert.ok(elements < 6000 && characters < 20_000, `${elements} elements and ${characters} characters`);
});

scenario("a thread is erased, and others stay", async ({ daemon, open }) => {
  await daemon.run("echo", "My address", "done", { thread: "ana" });
  await daemon.run("echo", "Good morning", "done", { thread: "ben" });
  const page = await open("thread?name=ana&client=maria");
  await press(page, "Erase");
  await confirm(page, "Erase");
  await see(page, "Erased 1 job");
  await rows(page, 1);
  assert.deepEqual(
    (await daemon.api("jobs")).jobs.map(({ input }) => input),
    ["Good morning"],
  );
});
