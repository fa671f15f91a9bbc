// Signs the browser in, and shows the screen that the address names.

import { get, messageOf, post, remove } from "./lib/api.js";
import { daemon, watchDaemon } from "./lib/daemon.js";
import { drawNow, mount, redraw } from "./lib/dom.js";
import { capital } from "./lib/format.js";
import { currentRoute } from "./lib/route.js";
import { restoreTheme } from "./lib/theme.js";
import { toasts } from "./parts/action.js";
import { closeDialog, dialog } from "./parts/dialog.js";
import { focusScreen, shell } from "./parts/shell.js";
import { batch } from "./screens/batch.js";
import { dead } from "./screens/dead.js";
import { inbox } from "./screens/inbox.js";
import { job } from "./screens/job.js";
import { jobs, threads } from "./screens/jobs.js";
import { overview } from "./screens/overview.js";
import { run } from "./screens/run.js";
import { signIn } from "./screens/sign-in.js";
import { thread } from "./screens/thread.js";

/** @type {Map<string, [import("./lib/route.js").Screen, import("./parts/shell.js").Area]>} */
const SCREENS = new Map([
  ["inbox", [inbox, "inbox"]],
  ["jobs", [jobs, "jobs"]],
  ["threads", [threads, "jobs"]],
  ["dead", [dead, "jobs"]],
  ["thread", [thread, "jobs"]],
  ["job", [job, "jobs"]],
  ["run", [run, "run"]],
  ["batch", [batch, "run"]],
]);

/** @type {() => import("./lib/dom.js").Child} */
let page;
let session = new AbortController();
let visit = new AbortController();
let isSignedIn = false;
let shownKey = "";

/** Spends the ticket that `rienda console` put in the address, or else asks whether a session is open. */
async function enter() {
  const ticket = /^#ticket=(.*)/.exec(location.hash)?.[1];
  if (ticket) history.replaceState(null, "", "#/");
  let problem = "";
  /** @param {unknown} error */
  const note = (error) => void (problem ||= messageOf(error));
  const redeemed = ticket && (await post("session", { ticket }).catch(note));
  begin(redeemed || (await get("session").catch(note)), problem);
}

/** @param {Session | undefined} state @param {string} [problem] */
function begin(state, problem) {
  session.abort();
  visit.abort();
  session = new AbortController();
  isSignedIn = Boolean(state?.signed_in);
  if (isSignedIn) {
    watchDaemon(session.signal, enter);
    navigate();
  } else {
    closeDialog();
    page = signIn(state, problem, begin);
    redraw();
  }
}

function navigate() {
  const { section, query } = currentRoute();
  const [screen, area] = SCREENS.get(section) ?? [overview, "overview"];
  closeDialog();
  visit.abort();
  visit = new AbortController();
  const view = screen(query, visit.signal);
  // A filter changes the address too, and must leave the focus where it is.
  const key = [section, query.id, query.name, query.before].join();
  const signOut = async () => begin(await remove("session"));
  page = () => {
    const waiting = daemon.status?.inbox ? `(${daemon.status.inbox}) ` : "";
    document.title = `${waiting}${capital(screen.name)} · Rienda`;
    return shell({ area, key, signOut }, view());
  };
  drawNow();
  if (shownKey && key !== shownKey) {
    scrollTo(0, 0);
    focusScreen();
  }
  shownKey = key;
}

addEventListener("hashchange", () => (location.hash.startsWith("#ticket=") ? enter() : isSignedIn && navigate()));

addEventListener("keydown", (event) => {
  const box = document.querySelector("input[type=search]");
  if (event.key !== "/" || !(box instanceof HTMLElement) || document.activeElement?.matches("input, textarea")) return;
  event.preventDefault();
  box.focus();
});

restoreTheme();
mount(document.body, () => [page?.(), dialog(), toasts()]);
await enter();
