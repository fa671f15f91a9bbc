// Where a job's time went: a row for each step, with its attempts and its waits.

import { h } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { some } from "./layout.js";

/** @import { Span, Step } from "../lib/steps.js" */

/** @type {Record<Span["kind"], [Tone, string]>} */
const KINDS = {
  work: ["busy", "Working"],
  failed: ["bad", "Failed"],
  wait: ["idle", "Waiting"],
  person: ["warn", "With a person"],
};

/** @param {Job} job @param {Step[]} steps */
export function timeline(job, steps) {
  const start = Date.parse(job.created_at);
  const [first, last] = [job.journal?.at(0)?.at ?? job.finished_at, job.journal?.at(-1)?.at ?? job.created_at];
  // A hook may be sent after its job has finished.
  const end = Math.max(job.finished_at ? Date.parse(job.finished_at) : Date.now(), Date.parse(last), start + 1);
  /** @type {Pick<Step, "id" | "name" | "attempts" | "spans">} */
  const queue = {
    id: "",
    name: "In the queue",
    attempts: 0,
    spans: [{ kind: "wait", from: start, to: first ? Date.parse(first) : end }],
  };

  /** @param {Span} span */
  const bar = ({ kind, from, to = end }) =>
    h("span", {
      "data-tone": KINDS[kind][0],
      title: `${KINDS[kind][1]}: ${duration(to - from)}`,
      "--from": (from - start) / (end - start),
      "--share": (to - from) / (end - start),
    });
  /** @param {typeof queue} step @param {number} key */
  const row = ({ id, name, attempts, spans }, key) =>
    h(
      "div.span",
      { key },
      h(
        "span.gist",
        { title: id },
        name,
        attempts > 1 && h("strong", ` ×${attempts}`),
        id !== name && h("small", ` ${id}`),
      ),
      h("small", duration((spans.at(-1)?.to ?? end) - spans[0].from)),
      h("div.track", spans.slice(-50).map(bar)),
    );
  return h(
    "div.card.timeline",
    some("div", [queue, ...steps.filter(({ spans }) => spans.length)], row, { first: 20, last: 20 }),
    h(
      "p.legend",
      Object.values(KINDS).map(([tone, label]) => h("span.pulse", { "data-tone": tone }, label)),
    ),
  );
}
