// The daemon looks through only so many jobs for one request, so a page may take several.

import { get } from "./api.js";

export const PAGE = 50;
const MOST_REQUESTS = 5;

/** @param {string} route @param {import("./api.js").Query} query @returns {Promise<Page>} */
export async function findJobs(route, query) {
  /** @type {Page} */
  const found = await get(route, query);
  for (let requests = 1; requests < MOST_REQUESTS && found.next !== null && found.jobs.length < PAGE; requests++) {
    /** @type {Page} */
    const { jobs, next } = await get(route, { ...query, before: found.next });
    found.jobs.push(...jobs);
    found.next = next;
  }
  return found;
}
