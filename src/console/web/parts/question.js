// One thing that waits for a person, and the buttons that decide it.

import { command } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { gist } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { toJob, toThread } from "../lib/route.js";
import { named, toolName, withoutCommands } from "../lib/words.js";
import { action } from "./action.js";
import { ask } from "./dialog.js";
import { icon } from "./icons.js";
import { badge, when } from "./layout.js";
import { value } from "./value.js";

/** For each answer: its button, what it does if that needs saying first, and what is said afterwards. @type {Record<Answer, [string, string, string]>} */
const ANSWERS = {
  approve: ["Approve", "", "Approved"],
  reject: ["Reject", "The call is not sent, and the job is told so.", "Rejected"],
  ran: ["It ran", "The job goes on as if the call had answered. Nothing is sent.", "Settled: it ran"],
  not_run: ["Send it again", "If it did run after all, its effect happens twice.", "Sent again"],
  fail: ["Give it up", "The step fails. The call is neither sent again nor undone.", "Given up"],
  release: ["Let it go on", "It sends whatever is not in its journal.", "Released"],
  cancel: ["Cancel the job", "It starts nothing new, and cannot be resumed.", "Cancelled"],
  discard: ["Discard the job", "Nothing is undone, and it cannot be retried.", "Discarded"],
};

/** A program is started, where a call is sent. @type {Partial<typeof ANSWERS>} */
const PROGRAM_ANSWERS = {
  ran: ["Take it as done", "The job ends as done, and the program is not started.", "Taken as done"],
  not_run: [
    "Start it again",
    "Its recorded answers and calls are replayed. Effects of its own happen again.",
    "Started again",
  ],
  fail: ["Leave it dead", "The job dies, and can be retried later.", "Left dead"],
};

/** @param {Question} question */
const isProgram = ({ call }) => Boolean(call?.tool.startsWith("program:"));

/** @param {Question} question */
const isHook = ({ reason, step }) => reason === "in_doubt" && /^on_(done:|dead-|held-)\d/.test(step);

/** @param {Question} question @param {Answer} answer */
const wordsFor = (question, answer) => (isProgram(question) && PROGRAM_ANSWERS[answer]) || ANSWERS[answer];

/** @param {Job} job @returns {Question[]} */
export function questionsOf({ state, reason, message, questions = [] }) {
  if (state !== "held" || reason !== "unreadable") return questions;
  const blank = { step: "", since: null, until: null, call: null, description: null, needs_result: false };
  return [{ ...blank, reason, message: message ?? "", answers: ["release", "discard"] }];
}

/** The same call may be asked about again. @param {Job} job @param {Question} question */
export const identity = (job, { reason, step, call, since }) => [job.id, reason, step, call?.id, since].join();

/**
 * @param {Job} job @param {Question} question
 * @param {{ showsJob?: boolean, outcome?: string, onDecided?: (outcome: string) => void }} [options]
 */
export function questionCard(job, question, { showsJob, outcome, onDecided } = {}) {
  const { reason, since, until, answers } = question;
  const call = !isProgram(question) && question.call;
  const [title, explanation] = wording(job, question);
  /** @param {Answer} answer @param {number} place */
  const button = (answer, place) => {
    const [verb, , said] = wordsFor(question, answer);
    const work = async () => {
      if (!(await decide(job, question, answer))) return undefined;
      onDecided?.(said);
      return said;
    };
    // A doubt has no answer that is the usual one.
    return action(verb, work, { look: place === 0 && reason !== "in_doubt" ? "primary" : undefined });
  };
  return h(
    "article.card.question",
    { key: identity(job, question), tabindex: -1, "data-settled": Boolean(outcome) },
    h(
      "header",
      badge(outcome ? "idle" : "warn", isHook(question) ? "Hook failed" : named(reason)),
      since && h("span", "Asked ", when(since)),
    ),
    h("h2", title),
    explanation && h("p.lead", explanation),
    call && h("div.well", value(call.args)),
    call && reason === "in_doubt" && h("p.note", "Call id ", h("code", call.id)),
    showsJob && origin(job),
    h(
      "footer",
      outcome ? h("p.outcome", icon("good"), outcome) : h("div.buttons", answers.map(button)),
      until && !outcome && h("span.note", "Counts as rejected ", when(until)),
    ),
  );
}

/** @param {Job} job */
const origin = (job) =>
  h(
    "p.note.origin",
    h("a", { href: toJob(job.id) }, job.task),
    job.thread && [" in ", h("a", { href: toThread(job) }, job.thread)],
    job.client && ` for ${job.client}`,
    `: ${gist(job.input)}`,
  );

/** @param {Job} job @param {Question} question @returns {[string, string | null]} */
function wording(job, question) {
  const { reason, call, description, message } = question;
  const tool = call ? toolName(call.tool) : job.task;
  if (reason === "approval") return [`Run ${tool}?`, description];
  if (reason === "diverged") return [`Let the program call ${tool}?`, withoutCommands(message)];
  if (reason !== "in_doubt") return [`Let this ${job.task} job go on?`, withoutCommands(message)];
  if (isProgram(question)) return [`Start ${tool} again?`, withoutCommands(message)];
  if (isHook(question)) return [`Send ${tool} again?`, withoutCommands(message)];
  const cause = /may or may not have run \((.*)\)\. Look for/s.exec(message)?.[1];
  const advice = `It was sent, and no clear answer came (${cause}). Look for its call id at the other end.`;
  return [`Did ${tool} run?`, cause ? advice : withoutCommands(message)];
}

/** @param {Job} job @param {Question} question @param {Answer} answer */
async function decide(job, question, answer) {
  const { call, needs_result: isRequired } = question;
  const [verb, text] = wordsFor(question, answer);
  /** @type {Partial<Record<Answer, import("./dialog.js").Asking["field"]>>} */
  const fields = {
    reject: { label: "Why, for the model (optional)" },
    ran: { label: `What it returned, as JSON${isRequired ? "" : " (optional)"}`, isRequired, isJson: true },
  };
  const subject = call ? `${toolName(call.tool)} ${gist(call.args)}` : job.task;
  const reply = text ? await ask({ title: `${verb}?`, subject, text, verb, field: fields[answer] }) : { typed: "" };
  if (!reply) return false;
  await command(job.id, {
    do: answer,
    // With the call's id, the daemon refuses if the job has moved on to another.
    call: answer === "cancel" || answer === "discard" ? undefined : call?.id,
    ...(reply.typed && (answer === "ran" ? { result: parse(reply.typed) } : { why: reply.typed })),
  });
  return true;
}
