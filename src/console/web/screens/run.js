import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, money, number } from "../lib/format.js";
import { refined, to } from "../lib/route.js";
import { OFTEN, SELDOM, watch } from "../lib/watch.js";
import { jobForm } from "../parts/job-form.js";
import { empty, heading, loaded, section, segments, when } from "../parts/layout.js";
import { progress, tally } from "../parts/progress.js";
import { sheetForm } from "../parts/sheet-form.js";

/** @type {import("../lib/route.js").Screen} */
export function run(query, signal) {
  /** @type {import("../lib/watch.js").Watched<{ tasks: Task[] }>} */
  const config = watch(
    signal,
    () => get("tasks"),
    () => SELDOM,
  );
  /** @type {import("../lib/watch.js").Watched<{ batches: Batch[] }>} */
  const recent = watch(
    signal,
    () => get("batches", { limit: 10 }),
    () => 2 * OFTEN,
  );
  const isSheet = query.from === "sheet";
  let chosen = query.task;

  /** @param {Task[]} tasks */
  function forms(tasks) {
    const task = tasks.find(({ name }) => name === chosen) ?? tasks[0];
    /** It stays on this screen, so that a file which was dropped stays too. @param {{ target: HTMLSelectElement }} event */
    const onchange = ({ target }) => history.replaceState(null, "", refined({ task: (chosen = target.value) }));
    const options = tasks.map(({ name, kind }) => h("option", { key: name, value: name }, `${name} (${kind})`));
    return h(
      "div.card.launcher",
      segments("What to run", [
        ["One job", refined({ from: "", batch: "" }), !isSheet],
        ["A sheet of jobs", refined({ from: "sheet" }), isSheet],
      ]),
      h("label", "Task", h("select", { value: task.name, onchange }, options)),
      task.description && h("p.note", task.description),
      isSheet ? sheetForm(task, query.batch) : jobForm(task),
    );
  }

  return () => [
    heading("Run"),
    h(
      "div.story",
      h(
        "div.stack",
        loaded(config, ({ tasks }) =>
          tasks.length
            ? forms(tasks)
            : empty("run", "No tasks yet", "Add an agent or a workflow to the config, and reload it."),
        ),
      ),
      section(
        "Recent batches",
        null,
        loaded(recent, ({ batches }) =>
          batches.length
            ? h("div.card.items", batches.map(batchItem))
            : empty("file", "No batches yet", "Each sheet that you run is listed here, with its results."),
        ),
      ),
    ),
  ];
}

/** @param {Batch} batch */
function batchItem({ name, task, file_name: fileName, created_at: created, is_sample: isSample, jobs, cost }) {
  const { ended, all } = tally(jobs);
  const size = ended < all ? `${number(ended)} of ${count(all, "row")}` : count(all, "row");
  return h(
    "a",
    { key: name, href: to("batch", { name }) },
    h("p", h("strong", fileName ?? name), h("span", isSample && "Sample, ", size)),
    progress(jobs),
    h("p.note", h("span", task, cost ? ` · cost ${money(cost)}` : ""), when(created)),
  );
}
