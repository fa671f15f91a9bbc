import { command, get, path, statusOf, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, duration, moment, money, number } from "../lib/format.js";
import { to } from "../lib/route.js";
import { OFTEN, watch } from "../lib/watch.js";
import { STATES, named, withoutCommands } from "../lib/words.js";
import { action } from "../parts/action.js";
import { ask } from "../parts/dialog.js";
import { icon } from "../parts/icons.js";
import { badge, facts, heading, loaded, notice, section } from "../parts/layout.js";
import { progress, tally } from "../parts/progress.js";
import { jobRows, retryAll } from "../parts/rows.js";
import { restOf } from "../parts/sheet-form.js";

const FORMATS = { xlsx: "Excel", csv: "CSV", jsonl: "JSON lines" };
const PREVIEW = 10;
const CANCELLED_AT_ONCE = 100;

/** @type {import("../lib/route.js").Screen} */
export function batch({ name = "" }, signal) {
  /** @type {import("../lib/watch.js").Watched<[Batch, Page, Page]>} */
  const state = watch(
    signal,
    () =>
      Promise.all([
        get(path`batches/${name}`),
        get("jobs", { batch: name, limit: PREVIEW }),
        get("search", { batch: name, state: "queued", limit: 1 }),
      ]),
    ([{ jobs }]) => (tally(jobs).ended < tally(jobs).all ? OFTEN : 4 * OFTEN),
  );
  const downloads = () =>
    Object.entries(FORMATS).map(([format, label]) =>
      h("a.button", { href: url(path`batches/${name}/sheet`, { format }), download: "" }, icon("download"), label),
    );
  return () => [
    heading(state.data?.[0].file_name ?? "Batch", {
      above: [h("a", { href: to("run") }, "Run"), icon("next"), h("code", name)],
      beside: state.data?.[0].is_sample && badge("busy", "Sample"),
      actions: state.data && downloads(),
    }),
    loaded(state, ([found, { jobs }, queued]) => [
      standing(found),
      queued.jobs.map((job) => holdUp(found, job)),
      found.is_sample && offer(found),
      facts({
        Task: found.task,
        Submitted: moment(found.created_at),
        "Rows in the file": found.rows !== null && number(found.rows),
        Cost: found.cost === null ? "No price is set" : money(found.cost),
        "May spend": found.max_cost !== null && money(found.max_cost),
      }),
      section("First rows", h("a", { href: to("jobs", { batch: name }) }, "List all"), jobRows(jobs)),
    ]),
  ];
}

/** @param {Batch} found */
function standing({ name, jobs }) {
  const { ended, all } = tally(jobs);
  /** @param {State} state */
  const link = (state) =>
    Boolean(jobs[state]) &&
    h(
      "a.pulse",
      { "data-tone": STATES[state], href: to("jobs", { batch: name, state }) },
      `${number(jobs[state] ?? 0)} ${state}`,
    );
  return h(
    "div.card.progress",
    h(
      "header",
      h("h2", `${number(ended)} of ${count(all, "row")} finished`),
      h(
        "div.buttons",
        jobs.dead ? retryAll({ batch: name }, jobs.dead) : null,
        ended < all && action("Stop", () => stop(name)),
      ),
    ),
    progress(jobs),
    h("p.legend", /** @type {State[]} */ (Object.keys(STATES)).map(link)),
  );
}

/** Why rows wait, if it is more than their turn. @param {Batch} found @param {Job} queued */
function holdUp({ name, task, max_cost: limit }, { reason, message }) {
  const raise = h("a.button", { href: to("run", { from: "sheet", task, batch: name }) }, "Spend more");
  return (
    reason &&
    notice("warn", named(reason), message && withoutCommands(message), reason === "budget" && limit !== null && raise)
  );
}

/** @param {string} name */
async function stop(name) {
  const text = "Rows that have not finished are cancelled. Keep this page open until they are.";
  if (!(await ask({ title: "Stop this batch?", text, verb: "Stop" }))) return;
  // A row that starts meanwhile is found among the running.
  for (const state of ["queued", "running", "held"]) {
    /** @type {Page} */
    let page = { jobs: [], next: 0 };
    while (page.next !== null) {
      page = await get("jobs", { batch: name, state, after: page.next, limit: CANCELLED_AT_ONCE });
      await Promise.all(page.jobs.map(({ id }) => command(id, { do: "cancel" }).catch(unlessFinished)));
    }
  }
}

/** @param {unknown} error */
function unlessFinished(error) {
  if (statusOf(error) !== 409) throw error;
}

/** What a sample says of the whole file, and the button that runs it. @param {Batch} found */
function offer({ name, task, rows, forecast }) {
  const rest = restOf.get(name);
  const button = rest
    ? action("Run the rest", () => rest().then(() => "The other rows are queued"), { look: "primary", symbol: "run" })
    : h("a.button.primary", { href: to("run", { from: "sheet", task, batch: name }) }, "Run the rest");
  const { cost = null, seconds = null, limit = null } = forecast ?? {};
  const expected = [
    cost !== null && `All rows should cost about ${money(cost)}. `,
    seconds !== null &&
      `The rest should take about ${duration(seconds * 1000)}${limit ? `, paced by ${limit.replaceAll("`", "")}` : ""}. `,
    forecast ? "Read the results below before you go on." : "Its cost and time are estimated once it has finished.",
  ];
  return notice("idle", `This is a sample${rows === null ? "" : `, from ${count(rows, "row")}`}`, expected, button);
}
