import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { PIXEL, confirm, go, press, scenario, see } from "./support/browser.js";

scenario("a form starts a job with its text and its picture", async ({ daemon, open }) => {
  const page = await open("run");
  await page.getByLabel("Task").selectOption("support");
  await page.getByLabel("order").fill("007");
  await page.getByLabel("text").fill("Où est ma théière ?\nMerci");
  await page.getByLabel("photo").setInputFiles({ name: "teapot.png", mimeType: "image/png", buffer: PIXEL });
  await press(page, "Run");
  await see(page, "It was delivered three days ago");
  await page.getByRole("img", { name: "teapot.png" }).evaluate((picture) => picture.decode());
  const [{ input }] = (await daemon.api("jobs")).jobs;
  assert.deepEqual([input.order, input.text], ["007", "Où est ma théière ?\nMerci"]);
});

scenario(
  "a form sent again after a lost answer makes one job, with exact numbers",
  async ({ daemon, mock, open, expectErrors }) => {
    expectErrors(/net::ERR_/);
    const input = '{"account":9007199254740993,"amount":0.1234567890123456789,"note":"9007199254740993"}';
    const page = await open("run?task=pay_back");
    await page.getByLabel("Input").fill(input);
    await page.route("**/v1/jobs", (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await press(page, "Run");
    await see(page.getByRole("status"), "It may have got the request");
    await press(page, "Run");

    await see(page.getByRole("article"), "0.1234567890123456789");
    await press(page, "Approve");
    await see(page.locator(".title"), "Done");
    assert.equal((await daemon.api("jobs")).jobs.length, 1);
    assert.deepEqual(mock.sent("refund"), [input]);
  },
);

scenario("a sheet is dropped, sampled, run and downloaded", async ({ daemon, open, expectErrors }) => {
  expectErrors(/400.*v1\/batches/);
  const page = await open("run?from=sheet&task=classify");
  async function drop(content) {
    const dataTransfer = await page.evaluateHandle((bytes) => {
      const transfer = new DataTransfer();
      transfer.items.add(new File([bytes], "reviews.csv"));
      return transfer;
    }, content);
    await page.locator(".drop").dispatchEvent("drop", { dataTransfer });
    await press(page, "Try 10 rows");
  }
  await drop("id,opinion\n1,Lovely\n");
  await see(page.getByRole("status"), /review/);
  await drop("id,review\n");
  await see(page.getByRole("status"), "reviews.csv has no rows");
  await drop("id,review\n1,Lovely\n2,Fine\nTotal,\n");
  await see(page.getByRole("status"), "the option “Run every row, even totals”");

  await drop(`id,Review\n${Array.from({ length: 25 }, (_, row) => `${row},Teapot ${row} leaks\n`).join("")}`);
  await see(page, "10 of 10 rows finished");
  await see(page, "All rows should cost about 0.020");
  await press(page, "Run the rest");
  await see(page, "25 of 25 rows finished");
  assert.equal((await daemon.api("jobs")).jobs.length, 25);

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "CSV" }).click(),
  ]);
  const lines = (await text(await download.createReadStream())).trim().split("\n");
  assert.equal(lines.length, 26);
  assert.match(lines[25], /^24,Teapot 24 leaks,bad,done/);
});

scenario("after a reload, a sample goes on with the same file chosen again", async ({ daemon, open }) => {
  const sheet = `review\n${Array.from({ length: 6 }, (_, row) => `Teapot ${row} is lovely\n`).join("")}`;
  await daemon.api("batches?task=classify&file_name=reviews.csv&sample=2", sheet);
  const page = await open();
  await go(page, "run");
  await page.getByRole("link", { name: "reviews.csv" }).click();
  await page.getByRole("link", { name: "Run the rest" }).click();
  await page
    .getByLabel("the same file")
    .setInputFiles({ name: "reviews.csv", mimeType: "text/csv", buffer: Buffer.from(sheet) });
  await press(page, "Run the rest");
  await see(page, "6 of 6 rows finished");
  assert.equal((await daemon.api("jobs")).jobs.length, 6);
});

scenario("a batch that runs out of money says so, and is stopped", async ({ daemon, open }) => {
  const sheet = `review\n${Array.from({ length: 120 }, (_, row) => `Teapot ${row} is lovely\n`).join("")}`;
  const page = await open("run?from=sheet&task=classify");
  await page
    .getByLabel("Drop a sheet")
    .setInputFiles({ name: "reviews.csv", mimeType: "text/csv", buffer: Buffer.from(sheet) });
  await page.getByText("Options").click();
  await page.getByLabel("Spend at most").fill("0.003");
  await press(page, "Run all rows");
  await page.getByRole("link", { name: "Spend more" }).waitFor();
  await go(page, "");
  await see(page, "Jobs wait for a budget");

  await page.goBack();
  await press(page, "Stop");
  await confirm(page, "Stop");
  await see(page, "120 of 120 rows finished");
  assert.ok((await daemon.api("status")).jobs.cancelled > 100);
});
