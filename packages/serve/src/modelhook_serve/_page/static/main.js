// Signs in, and shows the view that the address names.

import { callView } from "./history/call.js";
import { listView } from "./history/list.js";
import { playgroundView } from "./playground/playground.js";
import { get, hasKey, setHistoryKey, setKey } from "./shared/api.js";
import { empty, h, problem } from "./shared/dom.js";

const main = document.querySelector("main");
const nav = document.querySelector("nav");
let about = null;
let playground = null; // kept, so that a chat goes on while the history is open
let leaving = new AbortController();

async function route() {
  leaving.abort();
  const { signal } = (leaving = new AbortController());
  const [, key, historyKey] = location.hash.match(/^#(?:key=(.+?))?(?:&?history=(.+))?$/) ?? [];
  if (key || historyKey) {
    if (key) setKey(key);
    if (historyKey) setHistoryKey(historyKey);
    history.replaceState(null, "", "#/"); // out of the address bar, and so out of bookmarks
    about = null;
  }
  if (!hasKey()) return signIn();
  try {
    about ??= await get("api/page/about", { signal });
  } catch (error) {
    if (!signal.aborted && error.status !== 401)
      show("Error", h("div", { class: "empty" }, problem(error, route)));
    return;
  }

  const [, inHistory, id, query] = location.hash.match(/^(#\/history)(?:\/([^?]+))?(?:\?(.*))?/) ?? [];
  nav.hidden = false;
  nav.querySelector("#to-history").ariaCurrent = inHistory ? "page" : null;
  nav.querySelector("#to-playground").ariaCurrent = inHistory ? null : "page";
  if (id) show("Call", callView(id, about, signal));
  else if (inHistory) show("History", listView(new URLSearchParams(query), about, signal));
  else show("Playground", (playground ??= playgroundView(about)));
}

function show(title, view) {
  document.title = `${title} · modelhook`;
  main.replaceChildren(view);
  main.scrollTop = 0;
  (view.querySelector("[data-first]") ?? main).focus();
}

function signIn(refusal) {
  const key = h("input", { type: "password", required: true, autocomplete: "off", "data-first": true });
  const onsubmit = (event) => {
    event.preventDefault();
    setKey(key.value.trim());
    route();
  };
  const form = h(
    "form",
    { class: "row", onsubmit },
    h("label", {}, h("span", { class: "unseen" }, "Key"), key),
    h("button", { class: "primary" }, "Sign in"),
  );
  const help = h(
    "p",
    {},
    "Open the link that ",
    h("code", {}, "modelhook serve"),
    " printed, or paste its key.",
  );
  about = playground = null;
  nav.hidden = true;
  show("Sign in", empty("This server needs its key", help, form, refusal && problem(refusal)));
}

addEventListener("hashchange", route);
addEventListener("keyrefused", () =>
  signIn({ message: "The key was refused. A restart may have made a new one." }),
);
route();
