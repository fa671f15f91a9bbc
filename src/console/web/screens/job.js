import { command, get, path, post, url } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Drafts } from "../lib/drafts.js";
import { duration, money, moment, number, tokens } from "../lib/format.js";
import { parse } from "../lib/json.js";
import { to, toJob, toThread } from "../lib/route.js";
import { isTroubled, stepsOf } from "../lib/steps.js";
import { OFTEN, SELDOM, watch } from "../lib/watch.js";
import { isActive, named, remedy, withoutCommands } from "../lib/words.js";
import { action } from "../parts/action.js";
import { conversation } from "../parts/conversation.js";
import { ask } from "../parts/dialog.js";
import { erase } from "../parts/erase.js";
import { icon } from "../parts/icons.js";
import { facts, heading, loaded, notice, section, some, stateBadge } from "../parts/layout.js";
import { questionCard, questionsOf } from "../parts/question.js";
import { jobRows } from "../parts/rows.js";
import { timeline } from "../parts/timeline.js";

/** @import { Step } from "../lib/steps.js" */

const MOST_CHILDREN = 10;
/** A shorter job is read whole more quickly than it is filtered. */
const MANY_STEPS = 12;

/** @type {import("../lib/route.js").Screen} */
export function job({ id = "" }, signal) {
  let onlyTrouble = false;
  const drafts = new Drafts(signal, () => story.refresh());
  const story = watch(
    signal,
    async () => {
      /** @type {Job} */
      const found = await get(path`jobs/${id}`);
      const steps = stepsOf(found.journal ?? []);
      /** @type {Page | false} */
      const children = steps.some(({ child }) => child) && (await get("search", { parent: id, limit: MOST_CHILDREN }));
      drafts.follow(found);
      return { found, steps, troubled: steps.filter(isTroubled), children };
    },
    ({ found }) => (["done", "cancelled"].includes(found.state) && !found.questions ? 3 * SELDOM : OFTEN),
  );

  /** @param {number} troubles */
  const filter = (troubles) =>
    h(
      "button.quiet",
      { "aria-pressed": onlyTrouble, onclick: () => (onlyTrouble = !onlyTrouble) },
      `Only trouble (${number(troubles)})`,
    );

  return () => [
    heading(story.data?.found.task ?? "Job", {
      above: [h("a", { href: to("jobs") }, "Jobs"), icon("next"), h("code", id)],
      beside: story.data && stateBadge(story.data.found.state),
      actions: story.data && controls(story.data.found),
    }),
    loaded(story, ({ found, steps, troubled, children }) => {
      const shown = onlyTrouble ? troubled : steps;
      return [
        standing(found, steps),
        questionsOf(found).length > 0 &&
          some("div.stack", questionsOf(found), (question) => questionCard(found, question), { first: 5 }),
        details(found),
        h(
          "div.story",
          section(
            "Conversation",
            steps.length > MANY_STEPS && troubled.length > 0 && filter(troubled.length),
            conversation(found, shown, drafts.texts),
          ),
          h(
            "div.stack",
            section("Timeline", null, timeline(found, shown)),
            children &&
              section("Children", h("a", { href: to("jobs", { parent: id }) }, "List all"), jobRows(children.jobs)),
          ),
        ),
      ];
    }),
  ];
}

/** @param {Job} found */
function controls(found) {
  const { id, state } = found;
  const cancel = async () => {
    const text = "It starts nothing new, lets a call in flight settle, and undoes a workflow's finished steps.";
    if (await ask({ title: "Cancel this job?", text, verb: "Cancel the job" })) await command(id, { do: "cancel" });
  };
  return [
    h(
      "a.button",
      { href: url(path`jobs/${id}`), download: `${id}.json`, title: "The job and its whole journal" },
      icon("download"),
      "JSON",
    ),
    isActive(found) || state === "held"
      ? action("Cancel", cancel)
      : !found.parent && erase("this job", { jobs: [id] }, to("jobs")),
  ];
}

/** Why it is not running, and what would move it on. @param {Job} found @param {Step[]} steps */
function standing({ id, state, reason, message, client }, steps) {
  const why = message && withoutCommands(message);
  if (state === "queued" && reason) {
    const signals = new Set(steps.map((step) => step.state === "waiting" && step.signal));
    const buttons = [...signals].slice(0, 5).map((name) => name && sendSignal(name, client));
    return notice("idle", named(reason), why, buttons);
  }
  if (state === "cancelled" && why) return notice("idle", "Cancelled", why);
  if (state !== "dead") return undefined;
  const discard = async () => {
    const text = "It becomes cancelled, and cannot be retried.";
    if (await ask({ title: "Discard this job?", text, verb: "Discard" })) await command(id, { do: "discard" });
  };
  const retry = () => command(id, { do: "retry" }).then(() => "It resumes at the step that failed");
  return notice(
    "bad",
    named(reason ?? "dead"),
    [why, h("span.remedy", remedy(reason))],
    [action("Retry", retry, { look: "primary", symbol: "retry" }), action("Discard", discard)],
  );
}

/** @param {string} name @param {string | null} client */
const sendSignal = (name, client) =>
  action(`Send ${name}`, async () => {
    const text = "The job that has waited longest for it goes on.";
    const field = { label: "Its data, as JSON (optional)", isJson: true };
    const reply = await ask({ title: `Send the signal ${name}?`, text, verb: "Send", field });
    if (reply) await post("signals", { name, client, data: reply.typed ? parse(reply.typed) : undefined });
  });

/** @param {Job} found */
function details(found) {
  const { created_at: start, finished_at: end, run_at: due, usage, cost, thread, batch, client, parent } = found;
  const hasTokens = usage.input_tokens + usage.output_tokens > 0;
  return facts({
    Submitted: moment(start),
    "Delayed until": due && moment(due),
    [end ? "Took" : "So far"]: duration((end ? Date.parse(end) : Date.now()) - Date.parse(start)),
    Model: found.model,
    Tokens: hasTokens && tokens(usage),
    Cost: cost === null ? "No price is set" : (cost > 0 || hasTokens) && money(cost),
    Thread: thread && h("a", { href: toThread(found) }, thread),
    Batch: batch && h("a", { href: to("batch", { name: batch }) }, batch),
    Client: client && h("a", { href: to("jobs", { client }) }, client),
    Parent: parent && h("a", { href: toJob(parent) }, parent),
    Key: found.key,
  });
}
