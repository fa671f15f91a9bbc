// Places in the console. They are in the address's fragment, so that any view can be bookmarked or sent.

import { search } from "./api.js";

/** @import { Query } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @typedef {{ section: string, query: Record<string, string | undefined> }} Route */
/**
 * A screen begins its work, which ends with `signal`, and returns what draws it.
 * @typedef {(query: Route["query"], signal: AbortSignal) => () => Child} Screen
 */

/** @returns {Route} */
export function currentRoute() {
  const [section, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  return { section, query: Object.fromEntries(new URLSearchParams(rest.join("?"))) };
}

/** @param {string} section @param {Query} [query] */
export const to = (section, query = {}) => `#/${section}${search(query)}`;

/** @param {string} id */
export const toJob = (id) => to("job", { id });

/** @param {Job} job */
export const toThread = ({ thread, client }) => to("thread", { name: thread, client });

/** The present place with another filter, from its first page. @param {Query} change */
export function refined(change) {
  const { section, query } = currentRoute();
  return to(section, { ...query, before: undefined, ...change });
}
