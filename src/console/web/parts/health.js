// Is all well? If not, why, and the button that mends it.

import { path, post } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h } from "../lib/dom.js";
import { capital, count, money } from "../lib/format.js";
import { to } from "../lib/route.js";
import { withoutCommands } from "../lib/words.js";
import { action } from "./action.js";
import { foldable, notice, when } from "./layout.js";

/** @type {Record<string, [Tone, string]>} */
const STALLS = {
  limited: ["warn", "has to wait"],
  open: ["bad", "is down"],
  half_open: ["bad", "is down"],
  sleeping: ["warn", "has to wait"],
  halted: ["bad", "is halted"],
};

/** @type {Record<string, string>} */
const HALTS = {
  quota: "Add credit at the provider, then try it again.",
  auth: "Mend its key and reload the config. A key in a variable takes a restart.",
  invalid: "Mend the config and reload it.",
};

/** @param {Status} status @param {Job | undefined} unpaid A job that waits for a budget. */
export function health(status, unpaid) {
  const { trouble, draining, inbox, jobs, budgets, hosts, disabled } = status;
  const all = [...status.lanes, ...status.tools];
  const paused = new Set(all.filter(({ state }) => state === "paused").map(({ provider }) => provider));
  const undrain = action("Resume", () => post("drain", { draining: false }).then(() => "Jobs start again"));
  const problems = [
    trouble &&
      notice("bad", "The database takes no writes", `${capital(trouble)}. Mend that, and do not restart the daemon.`),
    draining && notice("warn", "The daemon is draining", "It accepts jobs, and starts none.", undrain),
    ...all.filter(({ state }) => state in STALLS).map(stall),
    ...[...paused].map((name) =>
      notice(
        "warn",
        name === "tools" ? "All tools are paused" : `${name} is paused`,
        "Its jobs wait, or use their fallback.",
        resume(name),
      ),
    ),
    ...budgets.filter(({ spent, limit }) => spent >= limit * 0.8).map(lowBudget),
    unpaid &&
      notice(
        "warn",
        "Jobs wait for a budget",
        withoutCommands(unpaid.message ?? ""),
        h("a.button", { href: to("jobs", { state: "queued", reason: "budget" }) }, "List them"),
      ),
    ...hosts
      .filter(({ state }) => state === "silent")
      .map(({ name }) => notice("warn", `The host ${name} is silent`, "The other hosts take over its jobs.")),
    inbox > 0 && notice("warn", `${count(inbox, "job")} waiting for a person`, null, link("inbox", "Open the inbox")),
    jobs.dead && notice("bad", `${count(jobs.dead, "job")} died`, null, link("dead", "See why")),
  ].filter(Boolean);
  const calm = daemon.isLost
    ? notice("idle", "All was well when it last answered")
    : notice("good", "All is well", "No lane is stalled, no job is dead, and nothing waits for a person.");
  return h(
    "div.card.health",
    problems.length ? problems : calm,
    disabled.length > 0 &&
      foldable("div.fold", `Entries of the config that lack a secret (${disabled.length})`, () =>
        disabled.map((why) => h("p.note", capital(why))),
      ),
  );
}

/** @param {string} section @param {string} label */
const link = (section, label) => h("a.button", { href: to(section) }, label);

/** @param {Lane} lane */
function stall({ provider, model, state, reason, message, probe_at: probe }) {
  const [tone, trouble] = STALLS[state];
  const advice = state === "halted" && HALTS[reason ?? ""];
  const isProbeAhead = probe && Date.parse(probe) > Date.now() + 2000;
  // The daemon's sentence begins with the lane's name, whose case matters.
  const why = withoutCommands(`It${message?.replace(`${provider}/${model}`, "")}`);
  return notice(
    tone,
    `${provider}/${model} ${trouble}`,
    [why, advice && ` ${advice}`, isProbeAhead && [" It is probed ", when(probe), "."]],
    [advice && reason !== "quota" && reloadConfig(), resume(provider, "Try now")],
  );
}

/** @param {Budget} budget */
const lowBudget = ({ owner, name, period, spent, limit }) =>
  notice(
    spent >= limit ? "bad" : "warn",
    `The ${owner} ${name} has spent ${money(spent)} of its ${money(limit)} for the ${period}`,
    "Jobs that it cannot pay for wait until it renews. To go on sooner, raise it in the config.",
    reloadConfig(),
  );

/** @param {string} provider */
export const resume = (provider, label = "Resume") =>
  action(label, () => post(path`providers/${provider}/resume`).then(() => `Resumed ${provider}`), { about: provider });

export const reloadConfig = () => action("Reload config", () => post("reload").then(() => "The config is reloaded"));
