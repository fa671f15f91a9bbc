// The pieces that screens are laid out with.

import { messageOf, statusOf } from "../lib/api.js";
import { h, stateful } from "../lib/dom.js";
import { capital, moment, number, relative } from "../lib/format.js";
import { STATES, withoutCommands } from "../lib/words.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */

const MORE = 200;

/** @param {Child} title @param {{ above?: Child, beside?: Child, actions?: Child }} [rest] */
export const heading = (title, { above, beside, actions } = {}) =>
  h(
    "header.heading",
    h("div", above && h("p.crumbs", above), h("div.title", h("h1", title), beside)),
    h("div.buttons", actions),
  );

/** @param {string} title @param {Child} aside @param {Child[]} content */
export const section = (title, aside, ...content) =>
  h("section.section", { key: title }, h("header", h("h2", title), aside), content);

/** @param {Tone} tone @param {string} label */
export const badge = (tone, label) => h("span.badge", { "data-tone": tone }, label);

/** @param {State} state */
export const stateBadge = (state) => badge(STATES[state], capital(state));

/** @param {Tone} tone @param {string} title @param {Child} [text] @param {Child} [actions] */
export const notice = (tone, title, text, actions) =>
  h(
    "div.notice",
    { key: title, "data-tone": tone },
    icon(tone),
    h("div.words", h("strong", title), text && h("p", text)),
    actions && h("div.buttons", actions),
  );

/** @param {import("./icons.js").Icon} symbol @param {string} title @param {Child} text @param {Child} [action] */
export const empty = (symbol, title, text, action) =>
  h("div.card.empty", icon(symbol), h("strong", title), h("p", text), action);

/** @param {string} time */
export const when = (time) => h("time", { datetime: time, title: moment(time) }, relative(time));

/** A bar that repeats figures which stand beside it. @param {number} whole @param {[Tone, number][]} parts */
export const meter = (whole, ...parts) =>
  h(
    "div.meter",
    parts.map(([tone, part]) => h("span", { "data-tone": tone, "--share": Math.min(1, part / whole || 0) })),
  );

/** @param {string} label @param {[Child, string, boolean][]} choices Each has its words, its address and whether it is chosen. */
export const segments = (label, choices) =>
  h(
    "nav.segments",
    { "aria-label": label },
    choices.map(([words, href, isChosen]) => h("a", { href, "aria-current": isChosen }, words)),
  );

/** Those with no value are left out. @param {Record<string, Child>} values */
export const facts = (values) =>
  h(
    "dl.card.facts",
    Object.entries(values).map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))),
  );

/** On a phone, each row becomes a block whose cells carry their column's name. @param {string[]} columns @param {Child[][]} rows */
export function table(columns, rows) {
  /** @param {Child} cell @param {number} place */
  const data = (cell, place) => h("td", { "data-name": columns[place] }, cell);
  const head = h(
    "tr",
    columns.map((name) => h("th", name)),
  );
  return h(
    "div.card.table",
    h(
      "table",
      h("thead", head),
      h(
        "tbody",
        rows.map((row) => h("tr", row.map(data))),
      ),
    ),
  );
}

/**
 * The first and the last of a list, and a button for more. So the page stays small however long the list is.
 * @template T
 * @param {string} selector @param {T[]} items @param {(item: T, place: number) => Child} view
 */
export function some(selector, items, view, { first = 30, last = 0 } = {}) {
  return stateful(selector, { first }, (shown) => {
    const end = Math.max(shown.first, items.length - last);
    const hidden = end - shown.first;
    const more = `Show ${number(Math.min(hidden, MORE))} more${hidden > MORE ? ` of ${number(hidden)}` : ""}`;
    return [
      items.slice(0, shown.first).map(view),
      hidden > 0 && h("div.more", h("button.quiet", { type: "button", onclick: () => (shown.first += MORE) }, more)),
      items.slice(end).map((item, place) => view(item, end + place)),
    ];
  });
}

/** Its content is made only while it is open. @param {string} selector @param {Child} summary @param {() => Child} content */
export function foldable(selector, summary, content) {
  const toggle = (/** @type {{ isOpen: boolean }} */ fold) => ({
    open: fold.isOpen,
    ontoggle: (/** @type {ToggleEvent} */ event) => (fold.isOpen = event.newState === "open"),
  });
  return stateful(selector, { isOpen: false }, (fold) =>
    h("details", toggle(fold), h("summary", icon("next"), summary), fold.isOpen && content()),
  );
}

/**
 * @template T
 * @param {{ data?: T, error?: unknown }} watched @param {(data: T) => Child} view @returns {Child}
 */
export function loaded({ data, error }, view) {
  // The shell speaks of a lost daemon and of an ended session.
  const isNews = error !== undefined && statusOf(error) !== 401 && (statusOf(error) !== 0 || data === undefined);
  return [
    isNews && notice("bad", "This could not be loaded", withoutCommands(messageOf(error))),
    data === undefined ? !isNews && h("p.loading", "Loading…") : view(data),
  ];
}
