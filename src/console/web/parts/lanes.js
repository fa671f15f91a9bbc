// Each model and tool, with its pace against its limits.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { action } from "./action.js";
import { ask } from "./dialog.js";
import { resume } from "./health.js";
import { badge, empty, meter, table } from "./layout.js";

/** @type {Record<Lane["state"], [Tone, string]>} */
const STATES = {
  ready: ["good", "Ready"],
  limited: ["warn", "Rate limited"],
  open: ["bad", "Breaker open"],
  half_open: ["warn", "Probing"],
  sleeping: ["warn", "Out of quota"],
  halted: ["bad", "Halted"],
  paused: ["warn", "Paused"],
  disabled: ["idle", "Disabled"],
};

/** @type {Record<string, string>} */
const SOURCES = { config: "configured", headers: "from headers", shared: "shared key", refusals: "learnt from 429s" };

/** @param {Status} status */
export function lanes(status) {
  const all = [...status.lanes, ...status.tools];
  if (!all.length) return empty("model", "No lanes yet", "Each model and tool gets one when it is first used.");
  return h("div.lanes", table(["Lane", "State", "Requests a minute", "Limits", "In flight", "Control"], all.map(row)));
}

/** @param {Lane} lane */
function row(lane) {
  const { provider, model, state, rpm, ramp_rpm: ramp, waits_for: brake, limits } = lane;
  const most = limits.find(({ name }) => name === "rpm")?.limit;
  const pace = brake === "ramp" ? "Ramping up" : `Paced by ${brake}`;
  return [
    [h("strong", model), h("small", provider)],
    [
      state === "ready" && brake ? badge("busy", pace) : badge(...STATES[state]),
      lane.last_failure && h("small.clamped", `Last failed: ${lane.last_failure}`),
    ],
    [
      h("span", number(rpm), most && h("span.note", ` of ${number(most)}`)),
      most && meter(most, ["busy", rpm]),
      ramp !== null && h("small", `The ramp allows ${number(ramp)}`),
    ],
    limits.length ? limits.map(limit) : h("span.note", "None known"),
    [number(lane.in_flight), lane.waiting > 0 && h("small", `${count(lane.waiting, "request")} waiting`)],
    // A client's own limits are a lane too, but of no provider.
    state !== "disabled" && !provider.startsWith(":") && (state === "paused" ? resume(provider) : pause(provider)),
  ];
}

/** @param {Lane["limits"][number]} limit */
const limit = ({ name, limit: most, source, used }) =>
  h("div", used !== null && `${number(used)} of `, `${number(most)} ${name} `, h("span.note", SOURCES[source]));

/** @param {string} provider */
const pause = (provider) =>
  action(
    "Pause",
    async () => {
      const what = provider === "tools" ? "all tools" : `every model of ${provider}`;
      const text = "Nothing is sent until you resume, even after a restart. Jobs wait, or use their fallback.";
      if (await ask({ title: `Pause ${what}?`, text, verb: "Pause" })) await post(path`providers/${provider}/pause`);
    },
    { about: provider },
  );
