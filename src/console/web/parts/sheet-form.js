// Starts a batch from a file, whole or as a sample.

import { upload } from "../lib/api.js";
import { daemon } from "../lib/daemon.js";
import { h, stateful } from "../lib/dom.js";
import { bytes } from "../lib/format.js";
import { to } from "../lib/route.js";
import { attempt } from "./action.js";
import { icon } from "./icons.js";

/** @typedef {{ isBusy: boolean, isOver: boolean, file?: File }} Draft */

const SAMPLE = 10;
const KINDS = ".csv,.tsv,.xlsx,.xls,.ods,.json,.jsonl,.ndjson";

/** Each is a field of the request, and with dashes a flag of the command line. */
const OPTIONS = {
  max_cost: "Spend at most",
  sheet: "Sheet of the workbook",
  encoding: "Encoding",
  key_field: "Column of keys",
  every_row: "Run every row, even totals",
};

/** The daemon stores only a sample's rows, so the rest takes the file again. @type {Map<string, () => Promise<void>>} */
export const restOf = new Map();

/** @param {Task} task @param {string | undefined} batch One that the file goes on with. */
export const sheetForm = (task, batch) =>
  stateful("div.sheet", /** @type {Draft} */ ({ isBusy: false, isOver: false }), (draft) => form(task, batch, draft));

/** @param {Task} task @param {string | undefined} batch @param {Draft} draft */
function form(task, batch, draft) {
  /** @param {SubmitEvent & { target: HTMLFormElement, submitter: HTMLButtonElement }} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const [{ file }, sample] = [draft, event.submitter.value];
    const options = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(event.target)));
    return attempt(draft, async () => {
      if (!file) throw new Error("Choose a file first.");
      const query = { ...options, task: task.name, file_name: file.name, batch };
      const { batch: name, rows } = await upload("batches", { ...query, sample }, file).catch(reword);
      if (!rows) throw new Error(`${file.name} has no rows.`);
      if (sample) restOf.set(name, () => upload("batches", { ...query, batch: name }, file));
      location.assign(to("batch", { name }));
    });
  };
  const state = { disabled: daemon.isLost, "aria-disabled": draft.isBusy };
  const columns = task.fields.filter(({ required }) => required).map(({ name }) => name);
  return h(
    "form",
    { onsubmit },
    dropZone(draft, batch ? `Choose the same file again, to go on with ${batch}` : "Drop a sheet here, or choose one"),
    h("p.note", "Each row becomes a job.", columns.length > 0 && ` It needs these columns: ${columns.join(", ")}.`),
    h(
      "details",
      { open: Boolean(batch) },
      h("summary", icon("next"), "Options"),
      h(
        "div.options",
        option("max_cost", { type: "number", min: 0, step: "any", placeholder: "No limit" }),
        option("sheet", { placeholder: "The only one" }),
        option("encoding", { placeholder: "UTF-8" }),
        option("key_field", { placeholder: "None" }),
        h("label.check", h("input", { name: "every_row", type: "checkbox", value: "true" }), OPTIONS.every_row),
      ),
    ),
    h(
      "div.buttons",
      !batch && h("button.primary", { ...state, value: SAMPLE }, `Try ${SAMPLE} rows`),
      h(batch ? "button.primary" : "button", state, batch ? "Run the rest" : "Run all rows"),
      draft.isBusy && h("span.note", "Sending and checking the file…"),
    ),
  );
}

/** @param {keyof typeof OPTIONS} name @param {import("../lib/dom.js").Props} props */
const option = (name, props) => h("label", OPTIONS[name], h("input", { name, ...props }));

/** A refusal names flags, which here are options. @param {Error} error @returns {never} */
function reword(error) {
  const labels = new Map(Object.entries(OPTIONS).map(([name, label]) => [name.replace("_", "-"), label]));
  error.message = error.message.replace(/--([a-z-]+)(?: NAME| ([a-z]+-\d+))?/g, (flag, name, example) =>
    labels.has(name) ? `the option “${labels.get(name)}${example ? `: ${example}` : ""}”` : flag,
  );
  throw error;
}

/** @param {Draft} draft @param {string} invitation */
function dropZone(draft, invitation) {
  /** @param {boolean} isOver */
  const hear = (isOver) => (/** @type {DragEvent} */ event) => {
    event.preventDefault();
    Object.assign(draft, { isOver, file: event.dataTransfer?.files[0] ?? draft.file });
  };
  /** @param {{ target: HTMLInputElement }} event */
  const onchange = ({ target }) => {
    draft.file = target.files?.[0] ?? draft.file;
    // Otherwise the same file could not be chosen again once it is mended.
    target.value = "";
  };
  return h(
    "label.drop",
    { "data-over": draft.isOver, ondragover: hear(true), ondragleave: hear(false), ondrop: hear(false) },
    icon(draft.file ? "file" : "upload"),
    h("strong", draft.file?.name ?? invitation),
    h("span.note", draft.file ? bytes(draft.file.size) : "Excel, OpenDocument, CSV or JSON lines"),
    h("input", { type: "file", accept: KINDS, onchange }),
  );
}
