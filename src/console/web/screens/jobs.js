import { get } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h } from "../lib/dom.js";
import { capital, number } from "../lib/format.js";
import { refined, to, toThread } from "../lib/route.js";
import { findJobs } from "../lib/search.js";
import { SELDOM, watch } from "../lib/watch.js";
import { STATES } from "../lib/words.js";
import { icon } from "../parts/icons.js";
import { empty, loaded, segments } from "../parts/layout.js";
import { jobRow, jobRows, jobsHeading, pager } from "../parts/rows.js";

/** @import { Screen } from "../lib/route.js" */

/** Filters that links set. Each is shown as a chip that removes it. */
const CHIPS = ["reason", "thread", "batch", "client", "parent"];
const TYPING_PAUSE = 250;

/** @type {Screen} */
export function jobs(query, signal) {
  const { q, state, task, before } = query;
  const narrowing = { q, task, ...Object.fromEntries(CHIPS.map((name) => [name, query[name]])) };
  const isNarrowed = Object.values(narrowing).some(Boolean);
  let isFrozen = false;
  /** @type {import("../lib/watch.js").Watched<Page>} */
  const page = watch(signal, async (last) => (isFrozen && last) || findJobs("search", { ...narrowing, state, before }));
  const tasks = watch(
    signal,
    () => get("tasks"),
    () => SELDOM,
  );

  /** @param {State} name @returns {[import("../lib/dom.js").Child, string, boolean]} */
  const stateChoice = (name) => {
    const total = !isNarrowed && daemon.status?.jobs[name];
    return [[capital(name), total ? h("small", number(total)) : null], refined({ state: name }), name === state];
  };
  const states = () => /** @type {State[]} */ (Object.keys(STATES)).map(stateChoice);
  /** @param {Page} found */
  const none = ({ next }) => {
    if (next !== null) return empty("search", "None among the latest jobs", "Older jobs have not been searched yet.");
    return isNarrowed || state
      ? empty(
          "search",
          "No job fits",
          "Try other words, or fewer filters.",
          h("a.button", { href: to("jobs") }, "Clear the filters"),
        )
      : empty(
          "jobs",
          "No jobs yet",
          "They come from webhooks, schedules, the API, the command line and this console.",
          h("a.button.primary", { href: to("run") }, "Run a task"),
        );
  };

  return () => [
    jobsHeading("jobs"),
    h(
      "div.filters",
      searchBox("Search inputs, outputs and ids", q),
      taskList(tasks.data?.tasks ?? [], task),
      h(
        "button",
        { onclick: () => (isFrozen = !isFrozen), "aria-label": isFrozen ? "Follow new jobs" : "Freeze the list" },
        icon(isFrozen ? "run" : "pause"),
        h("span.wide", isFrozen ? "Follow" : "Freeze"),
      ),
    ),
    h(
      "div.filters",
      segments("State", [["Any", refined({ state: "" }), !state], ...states()]),
      CHIPS.map((name) => query[name] && chip(name, query[name])),
    ),
    loaded(page, (found) => [found.jobs.length ? jobRows(found.jobs) : none(found), pager(before, found.next)]),
  ];
}

/** @type {Screen} */
export function threads({ q, before }, signal) {
  const page = watch(signal, () => findJobs("threads", { q, before }));
  /** @param {Job[]} latest */
  const rows = (latest) => {
    const firsts = Map.groupBy(latest, toThread);
    return [...firsts].map(([href, [job]]) => jobRow(job, { href, name: job.thread ?? "" }));
  };
  return () => [
    jobsHeading("threads"),
    h("div.filters", searchBox("Search threads", q)),
    loaded(page, (found) => [
      found.jobs.length
        ? h("div.card.rows", rows(found.jobs))
        : empty(
            "chat",
            q ? "No thread fits" : "No threads yet",
            "Jobs that share a thread, such as one customer's messages, read as a chat here.",
          ),
      pager(before, found.next),
    ]),
  ];
}

let typing = 0;

/** @param {string} label @param {string | undefined} q */
function searchBox(label, q) {
  /** @param {{ target: HTMLInputElement }} event */
  const oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(
      () => target.isConnected && location.replace(refined({ q: target.value.trim() })),
      TYPING_PAUSE,
    );
  };
  return h(
    "div.search",
    icon("search"),
    h("input", { type: "search", "aria-label": label, placeholder: label, value: q, oninput }),
  );
}

/** @param {Task[]} tasks @param {string | undefined} chosen */
function taskList(tasks, chosen = "") {
  // Stored jobs may be of a task that the config no longer has.
  const names = new Set(["", ...tasks.map(({ name }) => name), chosen]);
  /** @param {{ target: HTMLSelectElement }} event */
  const onchange = ({ target }) => location.assign(refined({ task: target.value }));
  return h(
    "select",
    { "aria-label": "Task", value: chosen, onchange },
    [...names].map((name) => h("option", { key: name, value: name }, name || "Any task")),
  );
}

/** @param {string} name @param {string} value */
const chip = (name, value) =>
  h(
    "a.button.chip",
    { href: refined({ [name]: "" }), title: "Remove this filter" },
    h("span", `${capital(name)}: ${value}`),
    icon("close"),
  );
