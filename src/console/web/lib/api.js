// Requests to the daemon. Addresses are relative, since a proxy may serve it under a prefix.

import { parse, stringify } from "./json.js";

/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

const READING_TIME = 30_000;

export class ApiError extends Error {
  /** @param {number} status 0 if the daemon gave no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
export const statusOf = (error) => (error instanceof ApiError ? error.status : undefined);

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** A path whose variable parts are escaped. @param {TemplateStringsArray} fixed @param {string[]} parts */
export const path = (fixed, ...parts) => String.raw(fixed, ...parts.map(encodeURIComponent));

/** Empty values are left out. @param {Query} query */
export function search(query) {
  const given = Object.entries(query).filter(([, value]) => value || value === 0);
  return given.length ? `?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}` : "";
}

/** @param {string} route @param {Query} [query] */
export const url = (route, query = {}) => `../v1/${route}${search(query)}`;

/** @param {string} route @param {Query} [query] */
export const get = (route, query, patience = READING_TIME) =>
  request(url(route, query), { signal: AbortSignal.timeout(patience), cache: "no-store" });

/** @param {string} route @param {unknown} [body] */
export const post = (route, body = {}) =>
  request(url(route), { method: "POST", body: stringify(body), headers: { "content-type": "application/json" } });

/** @param {string} route @param {Query} query @param {Blob} file */
export const upload = (route, query, file) => request(url(route, query), { method: "POST", body: file });

/** @param {string} route */
export const remove = (route) => request(url(route), { method: "DELETE" });

/** @param {string} job @param {Record<string, unknown>} order @returns {Promise<Job>} */
export const command = (job, order) => post(path`jobs/${job}/commands`, order);

/** @param {string} address @param {RequestInit} options @returns {Promise<any>} */
async function request(address, options) {
  const unsure = options.method ? " It may have got the request, so look before you try again." : "";
  /** @param {string} how */
  const silence = (how) => new ApiError(0, `The daemon did not answer (${how}).${unsure}`);
  /** @param {Error} error */
  const fail = (error) => Promise.reject(silence(error.name === "TimeoutError" ? "no reply in time" : "no connection"));

  const response = await fetch(address, options).catch(fail);
  const text = await response.text().catch(fail);
  const isJson = response.headers.get("content-type")?.includes("json");
  if (response.ok && !text) return null;
  // Only a proxy answers with anything else.
  if (!isJson) throw silence(`a proxy said ${response.status}`);
  if (response.ok) return parse(text);
  throw new ApiError(response.status, parse(text).error?.message ?? `The answer was ${response.status}.`);
}
