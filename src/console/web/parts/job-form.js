// Starts one job, from a box for each field that its task reads.

import { post, upload } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h, stateful } from "../lib/dom.js";
import { parse, tryParse } from "../lib/json.js";
import { toJob } from "../lib/route.js";
import { attempt } from "./action.js";
import { checkJson } from "./dialog.js";
import { icon } from "./icons.js";

/** @typedef {{ isBusy: boolean, isJson: boolean, key: string }} Draft */

/** The key stays until the form is edited, so sending it again after a lost answer makes no second job. */
const newKey = () => `console-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`;

/** @param {Task} task */
export const jobForm = (task) =>
  stateful("div", { isBusy: false, isJson: false, key: newKey() }, (draft) => form(task, draft), { key: task.name });

/** @param {Task} task @param {Draft} draft */
function form({ name: task, fields }, draft) {
  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const typed = new FormData(event.target);
    return attempt(draft, async () => {
      const input = fields.length && !draft.isJson ? await readFields(fields, typed) : readWhole(typed);
      const job = await post("jobs", { task, input, key: draft.key, thread: typed.get("thread") || undefined });
      location.assign(toJob(job.id));
    });
  };
  const example = `{${fields.map(({ name }) => `"${name}": …`).join(", ")}}`;
  const whole = draft.isJson
    ? h(
        "label",
        { key: "json" },
        "Input, as JSON",
        h("textarea", { name: "input", rows: 6, required: true, placeholder: example, oninput: checkJson }),
      )
    : h(
        "label",
        { key: "text" },
        "Input",
        h("textarea", { name: "input", rows: 6, required: true, placeholder: "Text, or a JSON object" }),
      );
  const readWhole = (/** @type {FormData} */ data) => {
    const typed = String(data.get("input"));
    return draft.isJson || /^\s*[[{]/.test(typed) ? (tryParse(typed) ?? typed) : typed;
  };
  return h(
    "form",
    { onsubmit, oninput: () => (draft.key = newKey()) },
    fields.length && !draft.isJson ? fields.map(box) : whole,
    h(
      "label",
      h("span", "Thread", optional()),
      h("input", { name: "thread", placeholder: "Its jobs share a history" }),
    ),
    h(
      "div.buttons",
      h("button.primary", { disabled: daemon.isLost, "aria-disabled": draft.isBusy }, icon("run"), "Run"),
      h(
        "button.quiet",
        { type: "button", onclick: () => Object.assign(draft, { isJson: !draft.isJson, key: newKey() }) },
        draft.isJson ? "Use the form" : "Write JSON",
      ),
    ),
  );
}

const optional = () => h("span.note", " optional");

/** @param {Field} field */
function box({ name, required, kind }) {
  const props = { name: `input.${name}`, required };
  const controls = {
    any: () => h("textarea", { ...props, rows: 1 }),
    file: () => h("input", { ...props, type: "file", multiple: true }),
    list: () => h("textarea", { ...props, placeholder: "One item on each line, or a JSON list" }),
    object: () => h("textarea", { ...props, placeholder: "A JSON object", oninput: checkJson }),
  };
  return h("label", { key: name }, h("span", name, !required && optional()), controls[kind]());
}

/** As in a sheet, a plain field is text, so 007 keeps its zeros. One that is left empty is left out. @param {Field[]} fields @param {FormData} typed */
async function readFields(fields, typed) {
  const entries = fields.map(async ({ name, kind }) => [name, await read(kind, typed.getAll(`input.${name}`))]);
  return Object.fromEntries(await Promise.all(entries));
}

/** @param {Field["kind"]} kind @param {FormDataEntryValue[]} given */
async function read(kind, given) {
  if (kind === "file") {
    const picked = /** @type {File[]} */ (given).filter(({ name }) => name);
    const stored = await Promise.all(picked.map((file) => upload("files", { name: file.name }, file)));
    return stored.length > 1 ? stored : stored[0];
  }
  const typed = String(given[0]).replaceAll("\r\n", "\n");
  if (!typed.trim()) return undefined;
  if (kind === "any") return typed;
  return kind === "object" || typed.trim().startsWith("[")
    ? parse(typed)
    : typed.split("\n").filter((line) => line.trim());
}
