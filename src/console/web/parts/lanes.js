// Each model and tool, with its pace against its limits.

import { path, post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { count, number } from "../lib/format.js";
import { action } from "./action.js";
import { ask } from "./dialog.js";
import { resume } from "./health.js";
import { badge, empty, foldable, meter, section, table } from "./layout.js";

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

const FIGURES = ["State", "Requests a minute", "Limits", "In flight"];

/** @param {Status} status */
export function lanes({ lanes: models, tools }) {
  const modelRows = models.map((lane) => [
    [h("strong", lane.model), h("small", lane.provider)],
    ...figures(lane),
    control(lane),
  ]);
  const none = empty("model", "No model has been asked yet", "Each gets a lane when it is first used.");
  // Tools with nothing to report would only bury the others.
  const { notable = [], plain = [] } = Object.groupBy(tools, (it) =>
    it.state !== "ready" || it.last_failure || it.limits.length ? "notable" : "plain",
  );
  const ready = `${count(plain.length, notable.length ? "other tool" : "tool")}, ready and with no limits`;
  return [
    section("Models", null, h("div.lanes", models.length ? table(["Lane", ...FIGURES, "Provider"], modelRows) : none)),
    tools.length > 0 &&
      section(
        "Tools",
        control(tools[0]),
        h(
          "div.lanes",
          notable.length > 0 && toolTable(notable),
          plain.length > 0 && foldable("div.fold", ready, () => toolTable(plain)),
        ),
      ),
  ];
}

/** @param {Lane[]} tools */
const toolTable = (tools) =>
  table(
    ["Tool", ...FIGURES],
    tools.map((lane) => [h("strong", lane.model), ...figures(lane)]),
  );

/** @param {Lane} lane */
function control({ provider, state }) {
  // A client's own limits are a lane too, but of no provider.
  if (state === "disabled" || provider.startsWith(":")) return undefined;
  return state === "paused" ? resume(provider) : pause(provider);
}

/** @param {Lane} lane */
function figures(lane) {
  const { state, rpm, ramp_rpm: ramp, waits_for: brake, limits } = lane;
  const most = limits.find(({ name }) => name === "rpm")?.limit;
  const pace = brake === "ramp" ? "Ramping up" : `Paced by ${brake}`;
  return [
    [
      state === "ready" && brake ? badge("busy", pace) : badge(...STATES[state]),
      lane.last_failure && h("small.clamped", `Last failed: ${lane.last_failure}`),
    ],
    [
      h("span", number(rpm), most && h("span.note", ` of ${number(most)}`)),
      most && meter(most, ["busy", rpm]),
      ramp !== null && state === "ready" && h("small", `Ramp at ${number(ramp)}`),
    ],
    limits.length ? limits.map(limit) : h("span.note", "None known"),
    [number(lane.in_flight), lane.waiting > 0 && h("small", `${number(lane.waiting)} waiting`)],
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
