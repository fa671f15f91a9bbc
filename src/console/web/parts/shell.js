// What surrounds every screen.

import { daemon } from "../lib/daemon.js";
import { h } from "../lib/dom.js";
import { capital, moment, number } from "../lib/format.js";
import { to } from "../lib/route.js";
import { isDark, switchTheme } from "../lib/theme.js";
import { action } from "./action.js";
import { icon } from "./icons.js";
import { notice } from "./layout.js";

const AREAS = /** @type {const} */ (["overview", "inbox", "jobs", "run"]);

/** @typedef {typeof AREAS[number]} Area */

/** @param {{ area: Area, key: string, signOut: () => Promise<void> }} place @param {import("../lib/dom.js").Child} content */
export function shell({ area, key, signOut }, content) {
  const { status, isLost, heardAt } = daemon;
  /** @param {Area} name */
  const link = (name) =>
    h(
      "a",
      { href: to(name === "overview" ? "" : name), "aria-current": name === area && "page" },
      icon(name),
      capital(name),
      name === "inbox" && Boolean(status?.inbox) && h("span.count", number(status?.inbox ?? 0)),
    );
  const age = heardAt ? `What you see is from ${moment(heardAt)}. ` : "";
  return h(
    "div.shell",
    h(
      "header.sidebar",
      h("button.skip", { onclick: focusScreen }, "Skip to the content"),
      h("a.brand", { href: to("") }, "Rienda"),
      h("nav", { "aria-label": "Screens" }, AREAS.map(link)),
      h(
        "div.session",
        h("span.pulse", { "data-tone": isLost ? "bad" : "good" }, isLost ? "Offline" : "Live"),
        h(
          "button.quiet",
          { "aria-label": isDark() ? "Use light colours" : "Use dark colours", onclick: switchTheme },
          icon(isDark() ? "sun" : "moon"),
        ),
        action("Sign out", signOut, { look: "quiet" }),
      ),
    ),
    h(
      "main",
      { tabindex: -1 },
      h("div.lost", { role: "alert" }, isLost && notice("bad", "The daemon does not answer", `${age}Trying again…`)),
      h("div.screen", { key }, content),
    ),
  );
}

export function focusScreen() {
  document.querySelector("main")?.focus({ preventScroll: true });
}
