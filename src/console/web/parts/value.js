// Any JSON as a person reads it: text as text, fields by name, files as pictures or downloads.

import { path, url } from "../lib/api.js";
import { h, stateful } from "../lib/dom.js";
import { bytes, count, gist, number } from "../lib/format.js";
import { asText, isFile, isText } from "../lib/json.js";
import { icon } from "./icons.js";
import { foldable, some } from "./layout.js";

/** @import { Child } from "../lib/dom.js" */

/** SVG and HTML can hold script, so they are only ever downloads. */
const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const FIRST_CHARACTERS = 2000;
const MORE_CHARACTERS = 50_000;
/** A list or an object within another is folded if it has more parts than this. */
const UNFOLDED = 24;

/** @param {Json} json @returns {Child} */
export function value(json) {
  if (isFile(json)) return file(json);
  if (json && isText(json)) return text(json);
  const entries = json && typeof json === "object" ? Object.entries(json) : [];
  if (!entries.length) return h("code.literal", json === "" ? '""' : asText(json));
  const isList = Array.isArray(json);
  return some(isList ? "div.tree.list" : "div.tree", entries, ([name, part], place) =>
    h("div", h("span.name", isList ? place + 1 : name), h("div", nested(part))),
  );
}

/** @param {Json} json */
function nested(json) {
  if (room(json, UNFOLDED) >= 0) return value(json);
  const size = count(Object.keys(json ?? {}).length, Array.isArray(json) ? "item" : "field");
  return foldable("div.fold", [size, h("span.gist", gist(json))], () => value(json));
}

/** What is left of `most` after the value's parts. It stops counting below zero. @param {Json} json @param {number} most */
function room(json, most) {
  if (!json || typeof json !== "object") return most;
  for (const part of Object.values(json)) if ((most = room(part, most - 1)) < 0) break;
  return most;
}

/** @param {string} whole */
export function text(whole, first = FIRST_CHARACTERS) {
  return stateful("div.text", { length: first }, (shown) => {
    const left = whole.length - shown.length;
    const more = { type: "button", onclick: () => (shown.length += MORE_CHARACTERS) };
    return [
      h("p", { dir: "auto" }, left > 0 ? `${whole.slice(0, shown.length)}…` : whole),
      left > 0 && h("button.quiet", more, `Show more (${number(left)} characters left)`),
    ];
  });
}

/** @param {StoredFile} stored */
export function file({ $file, name, type, size }) {
  const src = url(path`files/${$file}`);
  return h(
    "div.file",
    PICTURE.test(type) && h("img", { src, alt: name, loading: "lazy" }),
    type.startsWith("audio/") && h("audio", { src, controls: true, preload: "none", "aria-label": name }),
    h("a", { href: src, download: "" }, icon("file"), h("span", name), h("small", bytes(size))),
  );
}
