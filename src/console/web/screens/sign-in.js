import { messageOf, post } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { capital } from "../lib/format.js";

/** @param {Session | undefined} session @param {string | undefined} problem @param {(session: Session) => void} onSignedIn */
export function signIn(session, problem, onSignedIn) {
  let isBusy = false;
  document.title = "Sign in · Rienda";

  /** @param {SubmitEvent & { target: HTMLFormElement }} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (isBusy) return;
    [isBusy, problem] = [true, ""];
    const token = String(new FormData(event.target).get("token")).trim();
    await post("session", { token }).then(onSignedIn, (error) => (problem = messageOf(error)));
    isBusy = false;
    redraw();
  }

  const box = { name: "token", type: "password", required: true, autocomplete: "current-password" };
  return () =>
    h(
      "div.link",
      h(
        "main.card",
        h("p.brand", "Rienda"),
        h("h1", "Sign in"),
        h("p.lead", "On the server, run ", h("code", "rienda console"), " and open the link that it prints."),
        problem && h("p.problem", { role: "alert" }, capital(problem)),
        session?.takes_tokens &&
          h(
            "form.choices",
            { onsubmit },
            h("label", "Or use an operator's token", h("input", box)),
            h("button.primary", { "aria-disabled": isBusy }, "Sign in"),
          ),
      ),
    );
}
