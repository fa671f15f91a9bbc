// The page that an approval link opens.

import assert from "node:assert/strict";
import { PHONE, inspect, press, scenario, see } from "./support/browser.js";
import { until } from "./support/daemon.js";

scenario("a link decides one call on a phone, with no sign-in", async ({ daemon, mock, visitor, expectErrors }) => {
  expectErrors(/(409|410).*decide/);
  const input = { order: "A-17", amount: 42.5, reason: "<b>Arrived</b> broken", lines: [{ item: "Teapot", count: 1 }] };
  const { id } = await daemon.run("pay_back", input, "held");
  const { link } = JSON.parse(await until("the alert", () => mock.sent("alert")[0]));
  const page = await visitor(PHONE);
  await page.goto(link);
  await see(page, "<b>Arrived</b> broken");
  await inspect(page, "link-phone");

  await press(page, "Approve");
  await page.locator("main.good").waitFor();
  await inspect(page, "link-decided-phone");
  await daemon.reaches(id, "done");

  await page.goto(link);
  await inspect(page, "link-spent-phone");
  assert.equal(await page.getByRole("button").count(), 0);
  assert.equal(mock.sent("refund").length, 1);
});
