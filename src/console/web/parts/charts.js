// Throughput, errors and spend over time.

import { h } from "../lib/dom.js";
import { money, number } from "../lib/format.js";

/** @typedef {typeof RANGES[number]} Range */
/** @typedef {Omit<Bar, "at"> & { at: number }} Period */
/** @typedef {[Tone, string, (period: Omit<Bar, "at">) => number]} Series */

const HOUR = 3_600_000;
const CLOCK = new Intl.DateTimeFormat(undefined, { hour: "numeric", minute: "2-digit" });
const WEEKDAY = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "numeric", minute: "2-digit" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });
const FIGURES = /** @type {const} */ (["requests", "failed", "done", "dead", "cost"]);

/** Each `step` is the widest that the daemon's report uses for that span, so its bars add up to these. */
export const RANGES = [
  { since: "1h", label: "Hour", step: HOUR / 12, format: CLOCK },
  { since: "24h", label: "Day", step: HOUR, format: WEEKDAY },
  { since: "7d", label: "Week", step: 6 * HOUR, format: WEEKDAY },
  { since: "28d", label: "4 weeks", step: 24 * HOUR, format: DAY },
];

/** @param {Traffic} traffic @param {Range} range */
export function charts(traffic, range) {
  const periods = periodsOf(traffic, range);
  const total = periods.reduce(add, nothing(0));
  const rate = `${((100 * total.failed) / (total.requests || 1)).toFixed(1)}%`;
  /** @param {string} title @param {string} figure @param {string} unit @param {(figure: number) => string} show @param {Series[]} series */
  const chart = (title, figure, unit, show, ...series) =>
    h(
      "figure.card.chart",
      h("figcaption", h("span.note", title), h("p", h("strong", figure), h("span.note", unit))),
      plot(periods, series, show, range),
      h("p.axis", h("span", range.format.format(periods[0].at)), h("span", "Now")),
    );
  return h(
    "div.charts",
    chart(
      "Throughput",
      number(total.done),
      "jobs done",
      number,
      ["good", "done", (it) => it.done],
      ["bad", "dead", (it) => it.dead],
    ),
    chart("Errors", rate, `of ${number(total.requests)} requests`, number, ["bad", "failed", (it) => it.failed]),
    chart("Spend", money(total.cost), "at your prices", money, ["busy", "spent", (it) => it.cost]),
  );
}

/** @param {Period[]} periods @param {Series[]} series @param {(figure: number) => string} show @param {Range} range */
function plot(periods, series, show, { format }) {
  const heights = periods.map((period) => series.reduce((sum, [, , of]) => sum + of(period), 0));
  const most = Math.max(...heights);
  /** @param {Period} period */
  const words = (period) =>
    `${format.format(period.at)}: ${series.map(([, name, of]) => `${show(of(period))} ${name}`).join(", ")}`;
  /** @param {Period} period */
  const bar = (period) =>
    h(
      "div",
      { "data-words": words(period) },
      series.map(([tone, , of]) => of(period) > 0 && h("span", { "data-tone": tone, "--share": of(period) / most })),
    );
  const label = most ? `The peak is ${words(periods[heights.indexOf(most)])}` : "None in this period";
  return h(
    "div.plot",
    { role: "img", "aria-label": label, "data-most": most ? show(most) : "" },
    most ? periods.map(bar) : label,
  );
}

/** The whole range, also where the report has no bars. @param {Traffic} traffic @param {Range} range */
function periodsOf({ since, until, chart }, { step }) {
  /** @param {string} time */
  const slot = (time) => Math.floor(Date.parse(time) / step);
  const first = slot(since);
  const periods = Array.from({ length: slot(until) - first + 1 }, (_, place) => nothing((first + place) * step));
  for (const bar of chart.bars) add(periods[Math.max(0, slot(bar.at) - first)], bar);
  return periods;
}

/** @param {number} at @returns {Period} */
const nothing = (at) => ({ at, requests: 0, failed: 0, done: 0, dead: 0, cost: 0 });

/** @param {Period} sum @param {Omit<Bar, "at">} more */
function add(sum, more) {
  for (const name of FIGURES) sum[name] += more[name];
  return sum;
}
