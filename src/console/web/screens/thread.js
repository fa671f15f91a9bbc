import { get, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { Drafts } from "../lib/drafts.js";
import { to, toJob } from "../lib/route.js";
import { watch } from "../lib/watch.js";
import { named, toolName, withoutCommands } from "../lib/words.js";
import { action } from "../parts/action.js";
import { bubble, draft, files } from "../parts/conversation.js";
import { ask } from "../parts/dialog.js";
import { erase } from "../parts/erase.js";
import { icon } from "../parts/icons.js";
import { badge, empty, heading, loaded, stateBadge, when } from "../parts/layout.js";
import { questionCard, questionsOf } from "../parts/question.js";
import { pager } from "../parts/rows.js";
import { text, value } from "../parts/value.js";

/** @typedef {Page & { history: Remembered[], ended: string }} Chat */

const MESSAGES = 30;

/** @type {import("../lib/route.js").Screen} */
export function thread({ name = "", client, before }, signal) {
  const drafts = new Drafts(signal, () => chat.refresh());
  /** @type {import("../lib/watch.js").Watched<Chat>} */
  const chat = watch(signal, async (last) => {
    /** @type {Page} */
    const page = await get("search", { thread: name, client, before, limit: MESSAGES, whole: true });
    // Only a job by itself comes with its prompt and its questions.
    const oldestFirst = page.jobs.toReversed();
    const jobs = await Promise.all(
      oldestFirst.map((job) => (isAtWork(job) || job.hooks ? get(`jobs/${job.id}`) : job)),
    );
    // The history is read from every journal, so it is asked for again only when a job has ended.
    const ended = jobs.map((job) => job.finished_at).join();
    const history =
      last?.ended === ended || !jobs.length ? (last?.history ?? []) : await get("thread", { name, client });
    drafts.follow(jobs.find(isAtWork));
    if (!last || isAtBottom()) requestAnimationFrame(() => requestAnimationFrame(() => signal.aborted || toBottom()));
    return { jobs, next: page.next, history, ended };
  });

  const reset = async () => {
    const words = "Its agents will not see these messages again. The jobs stay.";
    if (!(await ask({ title: "Start the history anew?", text: words, verb: "Start anew" }))) return undefined;
    await post("thread/reset", { name, client });
    return "The history starts anew";
  };

  return () =>
    h(
      "div.narrow",
      heading(name, {
        above: [h("a", { href: to("threads") }, "Threads"), client && [icon("next"), client]],
        actions: Boolean(chat.data?.jobs.length) && [
          action("Start anew", reset),
          erase("this thread", { thread: name, client }, to("threads")),
        ],
      }),
      loaded(chat, ({ jobs, next, history }) => [
        pager(before, next),
        jobs.length
          ? jobs.map((job) => exchange(job, history.find(({ id }) => id === job.id)?.exchanges ?? [], drafts))
          : empty("chat", "No messages", "This thread has no jobs, or none that is still kept."),
      ]),
    );
}

/** @param {Job} job */
const isAtWork = ({ state }) => state === "running" || state === "held";

const isAtBottom = () => scrollY + innerHeight >= document.documentElement.scrollHeight - 40;

const toBottom = () => scrollTo(0, document.documentElement.scrollHeight);

/** @param {Job} job @param {Remembered["exchanges"]} told @param {Drafts} drafts */
function exchange(job, told, drafts) {
  const prompt = job.prompt ?? told[0]?.prompt;
  const calls = told.flatMap((it) => it.calls).slice(0, 20);
  const label = [
    h("a", { href: toJob(job.id) }, job.task),
    job.state !== "done" && stateBadge(job.state),
    calls.map(({ tool, is_error: isError }) => badge(isError ? "bad" : "idle", toolName(tool))),
  ];
  return h(
    "div.conversation",
    { key: job.id },
    bubble("user", when(job.created_at), prompt ? [files(job.input), text(prompt)] : value(job.input)),
    bubble("model", label, reply(job, drafts)),
    questionsOf(job).map((question) => questionCard(job, question)),
  );
}

/** @param {Job} job @param {Drafts} drafts */
function reply({ state, output, reason, message }, drafts) {
  if (state === "done") return value(output);
  if (state === "running") return draft([...drafts.texts.values()].at(-1));
  const why = state !== "held" && message ? withoutCommands(message) : reason && named(reason);
  return h("p.note", why ?? (state === "queued" ? "Waits for its turn" : "No answer"));
}
