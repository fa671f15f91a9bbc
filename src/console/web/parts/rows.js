// Lists of jobs.

import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, gist, money } from "../lib/format.js";
import { refined, to, toJob } from "../lib/route.js";
import { named, withoutCommands } from "../lib/words.js";
import { action } from "./action.js";
import { ask } from "./dialog.js";
import { heading, stateBadge, when } from "./layout.js";

/** @param {Job} job */
export function jobRow(job, { href = toJob(job.id), name = job.task } = {}) {
  return h(
    "a.row",
    { key: job.id, href },
    stateBadge(job.state),
    h("strong", name),
    h("span.said", h("span", { dir: "auto" }, gist(job.input)), h("small", { dir: "auto" }, outcome(job))),
    h("span.cost", job.cost ? `cost ${money(job.cost)}` : ""),
    when(job.created_at),
  );
}

/** @param {Job[]} jobs */
export const jobRows = (jobs) =>
  h(
    "div.card.rows",
    jobs.map((job) => jobRow(job)),
  );

/** @param {Job} job */
function outcome({ state, reason, message, output }) {
  if (state === "done") return gist(output);
  if (state === "dead" && message) return gist(withoutCommands(message));
  return reason && named(reason);
}

/** Retries all dead jobs that fit. @param {import("../lib/api.js").Query} filter @param {number} jobs */
export const retryAll = (filter, jobs) =>
  action(
    `Retry ${count(jobs, "job")}`,
    async () => {
      const text = "Each resumes at the step that failed, under the present config.";
      if (!(await ask({ title: `Retry ${count(jobs, "job")}?`, text, verb: "Retry" }))) return undefined;
      const retried = await post("commands", { filter, command: { do: "retry" } });
      return `Retried ${count(retried.jobs.length, "job")}`;
    },
    { symbol: "retry" },
  );

/** @param {string | undefined} before @param {number | null} next */
export const pager = (before, next) =>
  (before || next !== null) &&
  h(
    "div.buttons",
    before && h("a.button", { href: refined({}) }, "Newest"),
    next !== null && h("a.button", { href: refined({ before: next }) }, "Older"),
  );

/** The heading of the three ways to look at jobs. @param {string} chosen */
export const jobsHeading = (chosen) => [
  heading("Jobs"),
  h(
    "nav.tabs",
    { "aria-label": "Ways to list jobs" },
    Object.entries({ jobs: "All jobs", threads: "Threads", dead: "Dead, by cause" }).map(([section, label]) =>
      h("a", { href: to(section), "aria-current": section === chosen }, label),
    ),
  ),
];
