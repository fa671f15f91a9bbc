import { post } from "../lib/api.js";
import { count } from "../lib/format.js";
import { action } from "./action.js";
import { ask } from "./dialog.js";

/** @param {string} what @param {Record<string, unknown>} which @param {string} after Where to go once it is all gone. */
export const erase = (what, which, after) =>
  action("Erase", async () => {
    const text =
      "Inputs, outputs, journals and files are removed for good. Backups keep their copies. A large SQLite database takes no other writes meanwhile, for a minute or so.";
    if (!(await ask({ title: `Erase ${what}?`, text, verb: "Erase" }))) return undefined;
    const { erased, unfinished } = await post("erase", which);
    const outcome = `Erased ${count(erased, "job")}`;
    if (unfinished.length) throw new Error(`${outcome}, and left ${unfinished.length} that must be settled first.`);
    location.replace(after);
    return outcome;
  });
