// Figures, times and values as short text.

import { asText, isFile } from "./json.js";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const CENTS = new Intl.NumberFormat("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const SMALL = new Intl.NumberFormat("en", { minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
const MOMENT = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const GIST = 200;

/** @param {number} figure */
export const number = (figure) => WHOLE.format(figure);

/** @param {number} figure @param {string} noun */
export const count = (figure, noun) => `${number(figure)} ${noun}${figure === 1 ? "" : "s"}`;

/** It has no sign, since the currency is whatever the prices are in. @param {number} amount */
export const money = (amount) => (amount > 0 && amount < 0.1 ? SMALL : CENTS).format(amount);

/** @param {Usage} usage */
export const tokens = (usage) => `${number(usage.input_tokens)} in, ${number(usage.output_tokens)} out`;

/** @param {number} size */
export function bytes(size) {
  if (size < 1000) return `${size} B`;
  return size < 1e6 ? `${number(size / 1000)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

/** @param {number} ms */
export function duration(ms) {
  const seconds = Math.round(ms / 1000);
  if (ms < 1000) return `${Math.max(0, Math.round(ms))}ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)}s`;
  /** @type {[number, string][]} */
  const units = [
    [Math.floor(seconds / 86_400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "m"],
    [seconds % 60, "s"],
  ];
  const first = units.findIndex(([amount]) => amount);
  const shown = units.slice(first, first + 2).filter(([amount]) => amount);
  return shown.map((unit) => unit.join("")).join(" ");
}

/** @param {string} time */
export function relative(time) {
  const ahead = Date.parse(time) - Date.now();
  if (Math.abs(ahead) < 10_000) return ahead > 2000 ? "in a moment" : "just now";
  const [roughly] = duration(Math.abs(ahead)).split(" ");
  return ahead > 0 ? `in ${roughly}` : `${roughly} ago`;
}

/** @param {string | number} time */
export const moment = (time) => MOMENT.format(new Date(time));

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A value's first words, without its field names, which are the same in every row. @param {Json} value */
export function gist(value) {
  let text = "";
  /** @param {Json} part @returns {boolean} Whether there is enough. */
  const add = (part) => {
    if (part && typeof part === "object" && !isFile(part)) return Object.values(part).some(add);
    const words = isFile(part) ? part.name : asText(part ?? "");
    if (words) text += (text && " · ") + words.slice(0, GIST);
    return text.length >= GIST;
  };
  return add(value) ? `${text.slice(0, GIST)}…` : text;
}
