import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { to, toJob } from "../lib/route.js";
import { watch } from "../lib/watch.js";
import { named, remedy, withoutCommands } from "../lib/words.js";
import { action } from "../parts/action.js";
import { ask } from "../parts/dialog.js";
import { badge, empty, loaded, when } from "../parts/layout.js";
import { jobsHeading, retryAll } from "../parts/rows.js";
import { text } from "../parts/value.js";

/** @type {import("../lib/route.js").Screen} */
export function dead(_query, signal) {
  /** @type {import("../lib/watch.js").Watched<{ causes: Cause[] }>} */
  const found = watch(signal, () => get("dead"));
  return () => [
    jobsHeading("dead"),
    loaded(found, ({ causes }) =>
      causes.length
        ? causes.map(cause)
        : empty("good", "No dead jobs", "A job that gives up waits here, with others of its kind, to be retried."),
    ),
  ];
}

/** @param {Cause} cause */
function cause({ task, reason, jobs, example }) {
  const filter = { task, reason };
  const discard = async () => {
    const title = `Discard ${count(jobs, "job")} of ${task}?`;
    if (!(await ask({ title, text: "They become cancelled, and cannot be retried.", verb: "Discard" })))
      return undefined;
    const discarded = await post("commands", { filter, command: { do: "discard" } });
    return `Discarded ${count(discarded.jobs.length, "job")}`;
  };
  return h(
    "article.card.question",
    { key: `${task} ${reason}` },
    h("header", badge("bad", count(jobs, "job")), example.finished_at && when(example.finished_at)),
    h("h2", `${task}: ${named(reason ?? "unknown")}`),
    h("p.lead", remedy(reason)),
    h("div.well", text(withoutCommands(example.message ?? ""), 400)),
    h(
      "footer",
      h("div.buttons", retryAll(filter, jobs), action("Discard", discard)),
      jobs > 1
        ? h("a", { href: to("jobs", { state: "dead", ...filter }) }, "List them")
        : h("a", { href: toJob(example.id) }, "Open the job"),
    ),
  );
}
