// Every screen, empty and full, on a desktop and a phone, in light and dark.

import { DESKTOP, PHONE, PIXEL, go, inspect, press, scenario, see } from "./support/browser.js";

/** Each stop is a name, a place, and words that show that it has loaded. */
async function tour(open, stock, stops) {
  for (const [size, device] of Object.entries({ desktop: DESKTOP, phone: PHONE })) {
    const page = await open("", device);
    for (const [name, place, words] of stops) {
      await go(page, place);
      await see(page.getByRole("main"), words);
      await inspect(page, `${stock}-${name}-${size}`);
    }
    await page.close();
  }
}

scenario("empty screens say what will appear there", ({ open }) =>
  tour(open, "empty", [
    ["overview", "", "All is well"],
    ["inbox", "inbox", "Nothing waits for you"],
    ["jobs", "jobs", "No jobs yet"],
    ["threads", "threads", "No threads yet"],
    ["dead", "dead", "No dead jobs"],
    ["run", "run", "No batches yet"],
  ]),
);

scenario("full screens fit their window and are accessible", async ({ daemon, mock, open }) => {
  const photo = await daemon.api("files?name=teapot.png", PIXEL);
  await daemon.run("support", { order: "A-17", text: "Where is my teapot?" }, "done", { thread: "ana" });
  mock.overloads = 1;
  const held = await daemon.run("support", { order: "A-17", text: "It is broken.", photo }, "held", { thread: "ana" });
  const dead = await daemon.run("dispatch", { order: "C-2" }, "dead");
  const claim = await daemon.run("claim", { reviews: ["It leaks", "Lovely"] }, "signal");
  await daemon.run("bill", { order: "B-7" }, "held");
  await daemon.run("digest", "Sum up the week", "dead");
  await daemon.run("echo", "unbroken".repeat(100), "done", { thread: "long".repeat(100) });
  const reviews = Array.from({ length: 12 }, (_, row) => `Teapot ${row} ${row % 3 ? "pours well" : "leaks"}\n`);
  const { batch } = await daemon.api(
    "batches?task=classify&file_name=reviews.csv&sample=4",
    `review\n${reviews.join("")}`,
  );

  await tour(open, "full", [
    ["overview", "", "prepaid/medium is halted"],
    ["inbox", "inbox", "Did charge run?"],
    ["jobs", "jobs", "Sum up the week"],
    ["threads", "threads", "ana"],
    ["thread", "thread?name=ana&client=maria", "Run refund?"],
    ["dead", "dead", "dispatch: Tool failed"],
    ["held-job", `job?id=${held.id}`, "Stoneware teapot"],
    ["dead-job", `job?id=${dead.id}`, "does not serve this postcode"],
    ["workflow", `job?id=${claim.id}`, "Waits for a signal"],
    ["run", "run?task=support", "reviews.csv"],
    ["sheet", "run?from=sheet&task=classify", "Drop a sheet here"],
    ["batch", `batch?name=${encodeURIComponent(batch)}`, "Read the results below"],
  ]);

  const page = await open("inbox", PHONE);
  await press(page, "Reject");
  await inspect(page, "dialog-phone");
});
