// Asks before something that cannot be taken back.

import { drawNow, h } from "../lib/dom.js";
import { tryParse } from "../lib/json.js";

/**
 * @typedef {object} Asking
 * @property {string} title
 * @property {string} [subject] What it is about, since the dialog may cover that.
 * @property {string} text
 * @property {string} verb The words of the button that goes ahead.
 * @property {{ label: string, isRequired?: boolean, isJson?: boolean }} [field]
 */

/** @type {(Asking & { answer: (typed?: string) => void }) | undefined} */
let open;

/** Resolves to what was typed, which may be empty, or to nothing if the person went back. @param {Asking} asking @returns {Promise<{ typed: string } | undefined>} */
export function ask(asking) {
  return new Promise((resolve) => {
    open = { ...asking, answer: (typed) => resolve(typed === undefined ? undefined : { typed }) };
    drawNow();
    document.querySelector("dialog")?.showModal();
  });
}

export function closeDialog() {
  document.querySelector("dialog")?.close();
}

/** Keeps a form from being sent while the box holds something other than JSON. @param {{ target: HTMLTextAreaElement }} event */
export function checkJson({ target }) {
  const isFine = !target.value.trim() || tryParse(target.value) !== undefined;
  target.setCustomValidity(isFine ? "" : 'This is not JSON. Put text in quotes, as in "done".');
}

export function dialog() {
  if (!open) return undefined;
  const { title, subject, text, verb, field, answer } = open;
  /** @param {{ target: HTMLDialogElement }} event */
  const onclose = ({ target }) => {
    open = undefined;
    answer(target.returnValue ? (target.querySelector("textarea")?.value.trim() ?? "") : undefined);
  };
  return h(
    "dialog.card",
    { "aria-labelledby": "asked", onclose },
    h(
      "form",
      { method: "dialog" },
      h("h2", { id: "asked" }, title),
      subject && h("p.well.gist", subject),
      h("p.lead", text),
      field &&
        h("label", field.label, h("textarea", { required: field.isRequired, oninput: field.isJson && checkJson })),
      h(
        "div.buttons",
        h("button", { type: "button", onclick: closeDialog }, "Go back"),
        h("button.primary", { value: "yes" }, verb),
      ),
    ),
  );
}
