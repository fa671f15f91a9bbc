// Keeps data fresh by asking again. That needs no open connection, so it works through any proxy and in many tabs.

import { redraw } from "./dom.js";

/**
 * @template T
 * @typedef {{ data?: T, error?: unknown, refresh: () => void }} Watched
 */

export const OFTEN = 1500;
export const SELDOM = 20_000;
/** What is slow to fetch rests this many times as long, so that looking is a small part of the daemon's work. */
const REST = 4;

/** @type {Set<() => void>} */
const refreshers = new Set();

export function refreshAll() {
  for (const refresh of refreshers) refresh();
}

document.addEventListener("visibilitychange", refreshAll);

/**
 * Loads now, and again after each `pause` while the tab is visible. After a failure the last data stays.
 * @template T
 * @param {AbortSignal} signal @param {(last?: T) => Promise<T>} load @param {(data: T) => number} [pause]
 * @returns {Watched<T>}
 */
export function watch(signal, load, pause = () => OFTEN) {
  /** @type {Watched<T>} */
  const watched = { refresh };
  let [timer, rested, isLoading, isWanted] = [0, 0, false, false];

  function refresh() {
    isWanted = true;
    if (!isLoading) plan(0);
  }

  /** @param {number} delay */
  function plan(delay) {
    clearTimeout(timer);
    timer = setTimeout(run, Math.max(delay, rested - performance.now()));
  }

  async function run() {
    if (signal.aborted || document.hidden) return;
    [isLoading, isWanted] = [true, false];
    const began = performance.now();
    let delay = OFTEN;
    try {
      watched.data = await load(watched.data);
      watched.error = undefined;
      rested = performance.now() + Math.min((performance.now() - began) * REST, SELDOM);
      delay = pause(watched.data);
    } catch (error) {
      watched.error = error;
    }
    isLoading = false;
    redraw();
    plan(isWanted ? 0 : delay);
  }

  refreshers.add(refresh);
  signal.addEventListener("abort", () => refreshers.delete(refresh));
  refresh();
  return watched;
}
