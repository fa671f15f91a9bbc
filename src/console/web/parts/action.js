// Buttons that change something, and the words that tell how it went.

import { messageOf } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h, redraw, stateful } from "../lib/dom.js";
import { refreshAll } from "../lib/watch.js";
import { withoutCommands } from "../lib/words.js";
import { icon } from "./icons.js";

const SHOWN_FOR = 5000;

/** @type {{ tone: Tone, text: string } | undefined} */
let toast;
let timer = 0;

/** A failure stays until it is dismissed. @param {Tone} tone @param {string} text */
export function tell(tone, text) {
  toast = { tone, text };
  clearTimeout(timer);
  if (tone !== "bad") timer = setTimeout(dismiss, SHOWN_FOR);
  redraw();
}

export function dismiss() {
  toast = undefined;
  redraw();
}

export const toasts = () =>
  h(
    "div.toasts",
    { role: "status" },
    toast &&
      h(
        "div.card.toast",
        { "data-tone": toast.tone },
        icon(toast.tone),
        h("p", toast.text),
        h("button.quiet", { "aria-label": "Dismiss", onclick: dismiss }, icon("close")),
      ),
  );

/**
 * Runs one attempt at a time, and tells what `work` returns or why it failed.
 * @param {{ isBusy: boolean }} guard @param {() => Promise<string | void>} work
 */
export async function attempt(guard, work) {
  if (guard.isBusy) return;
  guard.isBusy = true;
  dismiss();
  try {
    const outcome = await work();
    if (outcome) tell("good", outcome);
  } catch (error) {
    tell("bad", withoutCommands(messageOf(error)));
  }
  guard.isBusy = false;
  refreshAll();
  redraw();
}

/**
 * @param {string} label @param {() => Promise<string | void>} work
 * @param {{ look?: "primary" | "quiet", symbol?: import("./icons.js").Icon, about?: string }} [options]
 */
export function action(label, work, { look, symbol, about } = {}) {
  /** @param {{ isBusy: boolean }} guard */
  const button = (guard) =>
    h(
      look ? `button.${look}` : "button",
      {
        type: "button",
        disabled: daemon.isLost,
        "aria-disabled": guard.isBusy,
        "aria-label": about && `${label} ${about}`,
        // The second half of a double click could land on the next question.
        onclick: (/** @type {MouseEvent} */ event) => event.detail < 2 && attempt(guard, work),
      },
      symbol && icon(symbol),
      label,
    );
  return stateful("span.action", { isBusy: false }, button);
}
