import { get, post } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h } from "../lib/dom.js";
import { capital, count, money, number } from "../lib/format.js";
import { refined, to } from "../lib/route.js";
import { SELDOM, watch } from "../lib/watch.js";
import { STATES } from "../lib/words.js";
import { action } from "../parts/action.js";
import { RANGES, charts } from "../parts/charts.js";
import { ask } from "../parts/dialog.js";
import { health, reloadConfig } from "../parts/health.js";
import { lanes } from "../parts/lanes.js";
import { badge, heading, loaded, meter, section, segments, table, when } from "../parts/layout.js";

/** @type {import("../lib/route.js").Screen} */
export function overview(query, signal) {
  const range = RANGES.find(({ since }) => since === query.since) ?? RANGES[1];
  const traffic = watch(
    signal,
    () => get("report", { since: range.since }),
    () => SELDOM / 4,
  );
  // A budget stops a request whose worst case it cannot pay, which may be long before it is spent.
  const unpaid = watch(
    signal,
    () => get("search", { state: "queued", reason: "budget", limit: 1 }),
    () => SELDOM / 4,
  );
  const ranges = () =>
    segments(
      "Period",
      RANGES.map((it) => [it.label, refined({ since: it.since }), it === range]),
    );
  return () => [
    heading("Overview", { actions: [reloadConfig(), !daemon.status?.draining && drain()] }),
    loaded({ data: daemon.status }, (status) => [
      health(status, unpaid.data?.jobs[0]),
      counts(status.jobs),
      section(
        "Activity",
        ranges(),
        loaded(traffic, (data) => charts(data, range)),
      ),
      lanes(status),
      h(
        "div.pair",
        status.budgets.length > 0 && section("Budgets", null, h("div.card.items", status.budgets.map(budget))),
        status.schedules.length > 0 && section("Schedules", null, h("div.card.items", status.schedules.map(schedule))),
      ),
      vendorBatches(status),
      status.hosts.length > 0 && section("Hosts", null, hosts(status)),
      h("p.note", `Rienda ${status.version}, started `, when(status.started_at)),
    ]),
  ];
}

const drain = () =>
  action("Drain", async () => {
    const text = "No job starts until you resume. Running jobs finish, and new ones are still accepted.";
    if (await ask({ title: "Drain the daemon?", text, verb: "Drain" })) await post("drain", { draining: true });
  });

/** @param {Counts} jobs */
function counts(jobs) {
  /** @param {State} state */
  const tile = (state) =>
    h(
      "a",
      { href: to("jobs", { state }) },
      h("span.pulse", { "data-tone": jobs[state] ? STATES[state] : "idle" }, capital(state)),
      h("strong", number(jobs[state] ?? 0)),
    );
  return h("div.card.tiles", /** @type {State[]} */ (["queued", "running", "held", "dead", "done"]).map(tile));
}

/** @param {Budget} budget */
const budget = ({ owner, name, period, limit, spent, reserved, renews_at: renewal }) =>
  h(
    "div",
    h("p", h("strong", name), h("span", `${money(spent)} of ${money(limit)} a ${period}`)),
    meter(limit, [spent >= limit * 0.8 ? "warn" : "busy", spent], ["idle", reserved]),
    h("p.note", h("span", capital(owner)), renewal && h("span", "Renews ", when(renewal))),
  );

/** @param {Schedule} schedule */
const schedule = ({ name, task, next_run: next, skipped, skips }) =>
  h(
    "div",
    h("p", h("strong", name), h("span", next ? ["Next ", when(next)] : "No further run")),
    h("p.note", h("span", "Runs ", h("a", { href: to("jobs", { task }) }, task))),
    skipped > 0 && h("p.note", `Skipped ${count(skipped, "run")}, last: ${skips.at(-1)?.why}`),
  );

/** @param {Status} status */
const hosts = (status) =>
  table(
    ["Host", "State", "Running", "Version"],
    status.hosts.map(({ name, state, running, version }) => [
      h("strong", name),
      badge(state === "up" ? "good" : "warn", capital(state)),
      number(running),
      version,
    ]),
  );

/** @param {Status} status */
function vendorBatches({ vendor_batches: batches = [] }) {
  const rows = batches.map(({ model, stage, requests, finished, since, trouble }) => [
    h("strong", model),
    [badge(trouble ? "warn" : "busy", capital(stage)), trouble && h("small", trouble)],
    `${number(finished)} of ${number(requests)}`,
    when(since),
  ]);
  return rows.length > 0 && section("Batches at vendors", null, table(["Model", "Stage", "Answered", "Begun"], rows));
}
