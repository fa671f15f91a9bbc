// A job as a conversation: what it was asked, what its models said, and what their calls returned.

import { h } from "../lib/dom.js";
import { capital, count, duration, gist, tokens } from "../lib/format.js";
import { filesIn, isText, stringify, tryParse } from "../lib/json.js";
import { toJob } from "../lib/route.js";
import { icon } from "./icons.js";
import { badge, foldable, some } from "./layout.js";
import { file, text, value } from "./value.js";

/** @import { Child } from "../lib/dom.js" */
/** @import { Step } from "../lib/steps.js" */

/** @type {Record<Step["state"], Tone>} */
const TONES = { waiting: "idle", running: "busy", held: "warn", done: "good", failed: "bad", skipped: "idle" };
const MOST_FILES = 8;
/** While an answer is being written, its end is what matters. */
const LONGEST_DRAFT = 20_000;

/** @param {"user" | "model"} side @param {Child} label @param {Child[]} content */
export const bubble = (side, label, ...content) =>
  h(`div.message.${side}`, h("p.note", label), h("div.bubble", content));

/** @param {string | undefined} written */
export const draft = (written = "") => h("div.text.draft", h("p", { dir: "auto" }, written.slice(-LONGEST_DRAFT)));

/** A large result is not searched anew for each word of a stream. @type {WeakMap<object, StoredFile[]>} */
const enclosed = new WeakMap();

/** @param {Json} json */
export function files(json) {
  if (!json || typeof json !== "object") return undefined;
  if (!enclosed.has(json)) enclosed.set(json, filesIn(json).slice(0, MOST_FILES));
  return enclosed.get(json)?.map(file);
}

/** @param {Job} job @param {Step[]} steps @param {Map<string, string>} drafts */
export function conversation(job, steps, drafts) {
  const said = steps.findLast(({ kind, state }) => kind === "model" && state === "done")?.result;
  const isRepeat = () => said !== undefined && stringify(structured(said)) === stringify(job.output);
  const told = steps.filter(
    (step) => step.kind !== "model" || step.result || step.state !== "done" || step.notes.length,
  );
  return h(
    "div.conversation",
    opening(job),
    some("div.conversation", told, (step, key) => h("div.turn", { key }, turn(step, drafts)), {
      first: 20,
      last: 20,
    }),
    job.state === "done" && !isRepeat() && h("div.card.result", h("p.note", "Result"), value(job.output)),
  );
}

/** @param {Job} job */
function opening({ prompt, input }) {
  if (prompt === undefined || prompt === input || prompt === stringify(input))
    return bubble("user", "Input", value(input));
  return bubble(
    "user",
    "Prompt",
    files(input),
    text(prompt),
    foldable("div.fold", "Input", () => value(input)),
  );
}

/** An answer that is JSON reads better as fields. @param {Json} answer */
const structured = (answer) => (isText(answer) && /^\s*[[{]/.test(answer) ? (tryParse(answer) ?? answer) : answer);

/** @param {Step} step @param {Map<string, string>} drafts @returns {Child} */
function turn(step, drafts) {
  const { id, kind, name, state, result, usage } = step;
  if (kind === "user") return bubble("user", name, value(result ?? null));
  if (kind === "tool" || kind === "wait") return call(step);
  if (kind === "note") {
    const remark = h("span.remark", { "data-tone": TONES[state] }, name);
    return result === undefined ? remark : foldable("div.fold", remark, () => value(structured(result)));
  }
  const label = [icon("model"), h("span", dotted(place(id), name, usage && tokens(usage)))];
  if (state === "running") return [notes(step), bubble("model", label, draft(drafts.get(id)))];
  return [notes(step), result && bubble("model", label, value(structured(result)))];
}

/** The workflow's step that a turn or a call belongs to. @param {string} id */
const place = (id) => id.replace(/(^|\.)(turn|call)-.*/, "");

/** @param {(string | false | undefined)[]} parts */
const dotted = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {Step} step */
const notes = (step) =>
  step.notes.length > 0 &&
  some("div.notes", step.notes, (note) => h("p.remark", { "data-tone": note.isTrouble ? "bad" : "idle" }, note.text), {
    first: 2,
    last: 3,
  });

/** @param {Step} step */
function call(step) {
  const { id, kind, name, state, args = null, result, spans, attempts, child, callId } = step;
  const [end, returned] = [spans.at(-1)?.to, gist(result ?? null)];
  const summary = [
    icon(kind === "wait" ? "idle" : "tool"),
    h("strong", name),
    h("span.gist", kind === "wait" ? id : dotted(id !== name && place(id), gist(args))),
    state === "done" && end ? h("small", duration(end - spans[0].from)) : badge(TONES[state], capital(state)),
  ];
  const detail = () =>
    h(
      "div.detail",
      h("p.note", "Arguments"),
      value(args),
      result !== undefined && [h("p.note", "Result"), value(result)],
      h("p.note", attempts > 1 && `${count(attempts, "attempt")} · `, "Call id ", h("code", callId)),
    );
  return h(
    "div.card.call",
    foldable("div", summary, detail),
    h(
      "div.brief",
      notes(step),
      returned && h("div.returned", files(result ?? null), h("p.gist", `→ ${returned}`)),
      child && h("a", { href: toJob(child) }, "Open its job"),
    ),
  );
}
