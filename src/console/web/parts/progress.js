// How far a batch has come.

import { meter } from "./layout.js";

/** @param {Counts} jobs */
export function tally({ queued = 0, running = 0, held = 0, done = 0, dead = 0, cancelled = 0 }) {
  const ended = done + dead + cancelled;
  return { ended, all: ended + queued + running + held };
}

/** @param {Counts} jobs */
export function progress(jobs) {
  const { running = 0, held = 0, done = 0, dead = 0, cancelled = 0 } = jobs;
  return meter(tally(jobs).all, ["good", done], ["bad", dead], ["idle", cancelled], ["warn", held], ["busy", running]);
}
