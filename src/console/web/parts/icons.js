import { h } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18";

/** Strokes on a grid of 24. */
const PATHS = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  jobs: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  run: "M7 4.5v15l12-7.5z",
  pause: "M8 5v14M16 5v14",
  good: `${RING}M8 12.5l3 3 5-6.5`,
  bad: `${RING}M9 9l6 6M15 9l-6 6`,
  warn: "M12 4l9.5 16h-19zM12 10v4M12 17v.1",
  idle: `${RING}M12 7.5V12l3 2`,
  busy: "M21 12a9 9 0 1 1-6-8.5",
  model: "M12 3l2.2 6.8L21 12l-6.8 2.2L12 21l-2.2-6.8L3 12l6.8-2.2z",
  tool: "M13 3L5 14h6l-1 7 8-11h-6z",
  chat: "M4 5h16v11H10l-4 4v-4H4z",
  file: "M6 3h8l5 5v13H6zM14 3v5h5",
  search: "M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14M16 16l5 5",
  download: "M12 4v11M7 11l5 5 5-5M5 20h14",
  upload: "M12 16V5M7 9l5-5 5 5M5 20h14",
  retry: "M20 4v5h-5M19.5 9A8 8 0 1 0 20 13",
  close: "M6 6l12 12M18 6L6 18",
  next: "M9 6l6 6-6 6",
  moon: "M20 14A8 8 0 1 1 10 4a6.5 6.5 0 0 0 10 10",
  sun: "M12 8a4 4 0 1 0 0 8 4 4 0 0 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1 1M18 18l1 1M5 19l1-1M18 6l1-1",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export const icon = (name) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": true, "data-icon": name }, h("path", { d: PATHS[name] }));
