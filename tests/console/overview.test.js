import assert from "node:assert/strict";
import { confirm, go, press, scenario, see } from "./support/browser.js";

scenario("pausing and draining stop jobs, are shown, and are undone with a button", async ({ daemon, open }) => {
  await daemon.run("echo", "first");
  const page = await open();
  await see(page.getByRole("figure").filter({ hasText: "Throughput" }), /^1$/);
  await see(page.getByRole("figure").filter({ hasText: "Spend" }), "0.00079");

  await press(page, "Pause acme");
  await confirm(page, "Pause");
  await see(page, "acme is paused");
  const { id } = await daemon.run("echo", "second", "paused");
  await press(page, "Resume acme");
  await daemon.reaches(id, "done");

  await press(page, "Drain");
  await confirm(page, "Drain");
  await see(page, "The daemon is draining");
  await press(page, "Resume");
  await see(page, "All is well");
  assert.equal((await daemon.api("status")).draining, false);
});

scenario("a halt says what to do, and its dead jobs are retried apart from others", async ({ daemon, mock, open }) => {
  const unpaid = await daemon.run("digest", "Sum up the week", "dead");
  const unshipped = await Promise.all(["C-1", "C-2"].map((order) => daemon.run("dispatch", { order }, "dead")));
  const page = await open();
  await see(page, "Add credit at the provider");
  assert.doesNotMatch(await page.getByRole("main").textContent(), /rienda provider/);
  Object.assign(mock, { hasCredit: true, canShip: true });
  await press(page, "Try now prepaid");
  await page.getByText("is halted").waitFor({ state: "detached" });

  await page.getByRole("link", { name: "See why" }).click();
  await press(page, "Retry 2 jobs");
  await confirm(page, "Retry");
  await Promise.all(unshipped.map(({ id }) => daemon.reaches(id, "done")));
  assert.equal((await daemon.api(`jobs/${unpaid.id}`)).state, "dead");

  await go(page, `job?id=${unpaid.id}`);
  await press(page, "Retry");
  await see(page.locator(".message.model"), "Sum up the week");
});
