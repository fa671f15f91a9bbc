import { daemon } from "../lib/daemon.js";
import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { to } from "../lib/route.js";
import { findJobs } from "../lib/search.js";
import { watch } from "../lib/watch.js";
import { empty, heading, loaded } from "../parts/layout.js";
import { identity, questionCard, questionsOf } from "../parts/question.js";
import { pager } from "../parts/rows.js";

/** @typedef {{ job: Job, question: Question, isOpen: boolean, outcome?: string }} Card */

/** @type {import("../lib/route.js").Screen} */
export function inbox({ before }, signal) {
  /**
   * A card keeps its place once it is settled, and new ones go last. Otherwise another question could slide under a
   * finger that is on its way to Approve.
   * @type {Map<string, Card>}
   */
  const cards = new Map();
  const page = watch(signal, async () => {
    // One that was decided before this look, and is in it, is being asked anew.
    const decided = new Set([...cards.keys()].filter((key) => cards.get(key)?.outcome));
    const found = await findJobs("inbox", { before });
    const oldest = found.next === null ? "" : (found.jobs.at(-1)?.created_at ?? "");
    // One that newer jobs have pushed off this page may still be open.
    for (const card of cards.values()) card.isOpen &&= card.job.created_at < oldest;
    for (const job of found.jobs) {
      for (const question of questionsOf(job)) {
        const key = identity(job, question);
        const card = cards.get(key) ?? { job, question, isOpen: true };
        if (decided.has(key)) card.outcome = undefined;
        cards.set(key, Object.assign(card, { job, isOpen: true }));
      }
    }
    return found;
  });

  const tidy = () => cards.forEach(({ isOpen }, key) => isOpen || cards.delete(key));
  document.addEventListener("visibilitychange", tidy, { signal });

  /** @param {Card} card */
  const view = (card) =>
    questionCard(card.job, card.question, {
      showsJob: true,
      outcome: card.outcome ?? (card.isOpen ? undefined : "Settled elsewhere"),
      onDecided(outcome) {
        card.outcome = outcome;
        // Its buttons are about to go, and the keyboard must not lose its place.
        document.activeElement?.closest("article")?.focus();
      },
    });

  return () => {
    const { inbox: waiting = 0, jobs = {} } = daemon.status ?? {};
    return h(
      "div.narrow",
      heading("Inbox", { beside: waiting > 0 && h("span.note", `${count(waiting, "job")} waiting`) }),
      loaded(page, ({ next }) => [
        cards.size
          ? [...cards.values()].map(view)
          : empty(
              "inbox",
              "Nothing waits for you",
              "Calls that need approval, and calls whose outcome is in doubt, appear here.",
              Boolean(jobs.dead) && h("a.button", { href: to("dead") }, `See ${count(jobs.dead ?? 0, "dead job")}`),
            ),
        pager(before, next),
      ]),
    );
  };
}
