// A journal as steps, each with what came of it and where its time went.

import { count, duration } from "./format.js";
import { named, toolName } from "./words.js";

/** @typedef {{ kind: "work" | "failed" | "wait" | "person", from: number, to?: number }} Span */
/**
 * @typedef {object} Step
 * @property {string} id Its place in the job, which a retry uses again.
 * @property {"model" | "tool" | "wait" | "user" | "note"} kind
 * @property {string} name
 * @property {"waiting" | "running" | "held" | "done" | "failed" | "skipped"} state
 * @property {Span[]} spans
 * @property {{ text: string, isTrouble: boolean }[]} notes
 * @property {number} attempts
 * @property {Json} [args]
 * @property {Json} [result]
 * @property {Usage} [usage]
 * @property {string} [callId]
 * @property {string} [child]
 * @property {string | null} [signal]
 */

/** @type {Record<string, string>} */
const EVENTS = {
  cancel_asked: "Asked to cancel",
  retried: "Retried",
  restored: "Put back from a backup",
  released: "Released",
};

/** @type {Record<string, string>} */
const WAYS = { cli: "on the command line", api: "through the API", console: "in the console", link: "by a link" };

/** @param {Entry[]} journal */
export function stepsOf(journal) {
  /** @type {Step[]} */
  const steps = [];
  /** The latest step at each place. @type {Map<string, Step>} */
  const places = new Map();
  for (const [index, entry] of journal.entries()) {
    const id = entry.step ?? "";
    const begun = begin(entry, places.get(id));
    if (begun) {
      /** @type {Step} */
      const step = { id, state: "waiting", spans: [], notes: [], attempts: 0, ...begun };
      // A turn has no record until its lane lets it go, and has waited at least since the record before.
      if (entry.kind === "asked" && index > 0) turn(step, journal[index - 1], {}, "wait");
      steps.push(step);
      if (!begun.state) places.set(id, step);
    }
    const step = places.get(id);
    if (step && !begun?.state) advance(step, entry);
    if (entry.kind === "finished") for (const open of places.values()) abandon(open, entry);
  }
  return steps;
}

/** @param {Step} step */
export const isTroubled = (step) => ["failed", "held"].includes(step.state) || step.notes.some((it) => it.isTrouble);

/**
 * The step that a record begins, if any. One with a `state` is complete.
 * @param {Entry} entry @param {Step | undefined} last
 * @returns {(Pick<Step, "kind" | "name"> & Partial<Step>) | undefined}
 */
function begin(entry, last) {
  /** @param {string} name @param {Step["state"]} state @param {Json} [result] */
  const note = (name, state, result) => ({ kind: /** @type {const} */ ("note"), name, state, result });
  switch (entry.kind) {
    case "asked":
      return last && !isOver(last) ? undefined : { kind: "model", name: entry.model };
    case "planned": {
      if (last?.callId === entry.call_id && !isOver(last)) return undefined;
      const kind = entry.tool === ":wait" ? "wait" : "tool";
      return { kind, name: toolName(entry.tool), args: entry.args, callId: entry.call_id };
    }
    case "gathered":
      return { kind: "user", name: "A further message", state: "done", result: entry.input };
    case "borrowed":
      return entry.step ? undefined : note("Took the result of an earlier job with the same input", "done");
    case "skipped":
      return note(`Skipped ${entry.step}: ${entry.why}`, "skipped");
    case "cut":
      return note(`Left out history or results, to fit ${count(entry.limit, "token")}`, "done");
    case "unaffordable":
      return note(`Not sent: ${entry.why}`, "failed");
    case "undelivered":
      return note(`Not delivered: ${entry.why}`, "failed");
    case "relayed":
      return note(`${entry.model ?? "A provider"} answered the program`, "done", entry.recording.body);
    case "relay_failed":
      return note(describe(entry.fault, `${entry.model} failed`), "failed");
    case "printed":
      return note("The program wrote to stderr", "done", entry.stderr);
    case "crashed":
      return note(`Crashed: ${entry.message}`, "failed");
    case "diverged":
      return note("The program left its recorded path", "failed");
    default:
      return entry.kind in EVENTS ? note(EVENTS[entry.kind] + who(entry.by), "done") : undefined;
  }
}

/** @param {Step} step @param {Entry} entry */
function advance(step, entry) {
  /** @param {string} text */
  const remark = (text, isTrouble = false) => step.notes.push({ text, isTrouble });
  switch (entry.kind) {
    case "asked":
      if (entry.instead_of) remark(`${entry.model} stood in for ${entry.instead_of}`);
      return turn(step, entry, { state: "running", name: entry.model, attempts: step.attempts + 1 }, "work");
    case "batched":
      if (entry.batch) remark("Joined a batch at the vendor");
      return turn(step, entry, { state: "waiting" }, "wait");
    case "planned":
      return turn(step, entry, {}, "wait");
    case "sent":
      return turn(step, entry, { state: "running", attempts: step.attempts + 1 }, "work");
    case "spawned":
      return turn(step, entry, { state: "running", child: entry.child }, "work");
    case "awaited":
      return turn(
        step,
        entry,
        { name: entry.signal ? `Wait for ${entry.signal}` : "Sleep", signal: entry.signal },
        "wait",
      );
    case "answered":
      return turn(step, entry, { state: "done", result: entry.answer.text, usage: entry.usage });
    case "borrowed":
      remark("Not sent, since an earlier call had the same key");
      return turn(step, entry, { state: "done", result: entry.result });
    case "returned":
      return turn(step, entry, { state: "done", result: entry.result });
    case "elapsed":
      if (step.signal) remark("No signal came in time");
      return turn(step, entry, { state: "done" });
    case "owed":
      remark("Passed to a job of its own, which goes on trying");
      return turn(step, entry, { state: "skipped", child: entry.courier });
    case "failed": {
      const retry = typeof entry.then === "object" && Date.parse(entry.then.retry_at) - Date.parse(entry.at);
      remark(
        describe(entry.fault, step.kind === "model" ? named(entry.fault.class) : "Failed") +
          (retry ? ` (next try after ${duration(retry)})` : ""),
        true,
      );
      spoil(step);
      return retry === false ? turn(step, entry, { state: "failed" }) : turn(step, entry, { state: "waiting" }, "wait");
    }
    case "interrupted":
      remark("Cut off before its answer came", true);
      spoil(step);
      return turn(step, entry, { state: "waiting" }, "wait");
    case "withdrawn":
      return turn(step, entry, { state: "waiting", attempts: step.attempts - 1 }, "wait");
    case "held":
      return turn(step, entry, { state: "held" }, "person");
    case "approved":
      remark(`Approved${who(entry.by)}`);
      return turn(step, entry, { state: "waiting" }, "wait");
    case "rejected":
      remark(`Not sent: ${entry.why}${entry.by ? ` (decided${who(entry.by)})` : ""}`, true);
      return turn(step, entry, { state: "failed" });
    case "resolved": {
      const { verdict } = entry;
      const finding = typeof verdict === "object" ? "it ran" : verdict === "fail" ? "it fails" : "it did not run";
      remark(`Settled${entry.by_check ? " by its check" : who(entry.by)}: ${finding}`);
      if (typeof verdict === "object") return turn(step, entry, { state: "done", result: verdict.ran });
      return turn(step, entry, { state: verdict === "fail" ? "failed" : "waiting" });
    }
  }
}

/** Ends the step's open span, and may open the next. @param {Step} step @param {Entry} entry @param {Partial<Step>} change @param {Span["kind"]} [next] */
function turn(step, entry, change, next) {
  const [at, open] = [Date.parse(entry.at), step.spans.at(-1)];
  if (open) open.to ??= at;
  if (next) step.spans.push({ kind: next, from: at });
  Object.assign(step, change);
}

/** @param {Step} step */
function spoil(step) {
  const open = step.spans.at(-1);
  if (open?.kind === "work") open.kind = "failed";
}

/** What is unfinished when its job ends never will be. @param {Step} step @param {Entry} entry */
function abandon(step, entry) {
  if (!isOver(step)) turn(step, entry, { state: "skipped" });
}

/** @param {Step} step */
const isOver = ({ state }) => state === "done" || state === "failed" || state === "skipped";

/** @param {Fault} fault @param {string} what */
const describe = ({ status, message }, what) => `${what}${status ? ` (${status})` : ""}: ${message}`;

/** @param {Decider} [by] */
const who = (by) => (by ? `${by.client ? ` by ${by.client}` : ""} ${WAYS[by.via] ?? by.via}` : "");
