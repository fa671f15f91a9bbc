// The daemon's terms, as the console says them.

import { capital } from "./format.js";

/** @type {Record<State, Tone>} */
export const STATES = { queued: "idle", running: "busy", held: "warn", done: "good", dead: "bad", cancelled: "idle" };

/** What each reason is called, and what mends a job that died of it. @type {Record<string, [string, string?]>} */
const REASONS = {
  rate_limit: ["Rate limit", "Look for another client on the same key, then retry."],
  overloaded: ["Provider overloaded", "Retry once the provider is back."],
  server: ["Server error", "Retry once the other end is back."],
  timeout: ["Timed out", "Retry once the other end is back, or raise its timeout."],
  network: ["No connection", "Check the address and this host's network, then retry."],
  daily_quota: ["Daily quota"],
  quota: ["Out of credit", "Add credit at the provider, resume it, then retry."],
  auth: ["Key refused", "Mend the key, reload the config, then retry."],
  invalid: ["Invalid request", "Mend the config, reload it and retry. If the input is at fault, discard the job."],
  tool: ["Tool failed", "Mend the tool, or what it was asked to do, then retry."],
  budget: ["Over budget", "Raise the limit that is named, reload the config, then retry."],
  crash: ["Crashed", "For a program, read what it wrote to stderr. Otherwise keep the log for a bug report."],
  undo_failed: ["Undo failed", "Undo it by hand and discard the job, or mend the tool and retry, which runs it again."],
  approval: ["Needs approval"],
  sleep: ["Sleeping"],
  signal: ["Waits for a signal"],
  child: ["Waits for a child job"],
  vendor_batch: ["In a vendor's batch"],
};

/** @param {string} term */
export const named = (term) => REASONS[term]?.[0] ?? capital(term.replaceAll("_", " "));

/** @param {string | null} reason */
export const remedy = (reason) => REASONS[reason ?? ""]?.[1];

/** @param {string} tool */
export const toolName = (tool) => tool.replace(/^(program)?:/, "");

const COMMAND =
  /\brienda (approve|batches|cancel|dead|drain|jobs|provider|release|reload|resolve|show|status)\b|the same command/;

/** A message of the daemon's without the commands that end it, since buttons stand in for those. @param {string} message */
export function withoutCommands(message) {
  const before = message.slice(0, Math.max(0, message.search(COMMAND)));
  const end = Math.max(before.lastIndexOf(". "), before.lastIndexOf("; "));
  const words = (end > 0 ? `${before.slice(0, end)}.` : message).replace(/`([^`\n]{1,80})`/g, "“$1”");
  // It may begin with a name, whose case matters.
  return /^(an?|its?|job|no|nothing|step|that|the|there|this) /.test(words) ? capital(words) : words;
}

/** @param {Job} job */
export const isActive = ({ state }) => state === "queued" || state === "running";
