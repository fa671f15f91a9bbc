// A job's answers while its models are still writing them.

import { path, url } from "./api.js";
import { redraw } from "./dom.js";

export class Drafts {
  /** The text so far, by step. @type {Map<string, string>} */
  texts = new Map();
  /** @type {EventSource | undefined} */
  #source;
  #job = "";
  #signal;
  #onChange;

  /** @param {AbortSignal} signal @param {() => void} onChange Hears that the job has more in its journal. */
  constructor(signal, onChange) {
    this.#signal = signal;
    this.#onChange = onChange;
    signal.addEventListener("abort", () => this.#close());
    // A browser has six connections for all its tabs.
    document.addEventListener("visibilitychange", () => this.#close(), { signal });
  }

  /** Call it with each look at the job, which also mends a broken stream. @param {Job | undefined} job */
  follow(job) {
    if (job?.id !== this.#job) this.texts.clear();
    if (job?.state !== "running" || job.id !== this.#job) this.#close();
    this.#job = job?.id ?? "";
    if (job?.state === "running" && !this.#source && !this.#signal.aborted && !document.hidden) this.#open();
  }

  #open() {
    const source = (this.#source = new EventSource(url(path`jobs/${this.#job}/stream`)));
    /** @param {string} name @param {(data: { step: string, text: string }) => void} hear */
    const on = (name, hear) => source.addEventListener(name, (event) => (hear(JSON.parse(event.data)), redraw()));
    // Each stream begins with the text so far.
    source.addEventListener("open", () => this.texts.clear());
    source.addEventListener("error", () => this.#close());
    source.addEventListener("end", () => (this.#close(), this.#onChange()));
    on("tool", this.#onChange);
    on("restart", ({ step }) => this.texts.delete(step));
    on("text", ({ step, text }) => {
      if (!this.texts.has(step)) this.#onChange();
      this.texts.set(step, (this.texts.get(step) ?? "") + text);
    });
  }

  #close() {
    this.#source?.close();
    this.#source = undefined;
  }
}
