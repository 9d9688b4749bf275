// The playground: one message goes to one model, or to two side by side.

import { button, empty, field, fill, h } from "../shared/dom.js";
import { Composer } from "./composer.js";
import { Pane } from "./pane.js";

export function playgroundView({ models, max_body: maxBody }) {
  if (!models.length) {
    return empty(
      "No served model can chat",
      h("p", {}, "Serve one with ", h("code", {}, "modelhook serve -m MODEL"), "."),
    );
  }
  let panes = [];
  const columns = h("div", { class: "panes" });
  const settings = settingsForm();
  const stop = () => panes.forEach((pane) => pane.conversation.stop());
  const send = (prompt) => {
    if (!settings.isValid()) return false;
    for (const pane of panes) pane.send(prompt, settings.read());
    return true;
  };
  const composer = new Composer({ send, stop, maxBody });
  const forPanes = {
    changed: () => (composer.busy = panes.some((pane) => pane.conversation.running)),
    focus: () => composer.focus(),
    edit: (prompt) => composer.edit(prompt),
  };
  const newPane = (name, at) => new Pane(at ? "Second model" : "Model", models, name, forPanes);

  function show(next) {
    for (const pane of panes) if (!next.includes(pane)) pane.conversation.stop();
    panes = next;
    fill(
      columns,
      panes.map((pane) => pane.element),
    );
    compare.ariaPressed = panes.length > 1;
    forPanes.changed();
  }

  const compare = button("Compare", () => {
    const other = models.find(({ name }) => name !== panes[0].choice.value) ?? models[0];
    show(panes.length > 1 ? [panes[0]] : [panes[0], newPane(other.name, 1)]);
  });
  const restart = button("New chat", () => {
    show(panes.map((pane, at) => newPane(pane.choice.value, at)));
    composer.focus();
  });
  show([newPane(models[0].name, 0)]);
  return h(
    "div",
    { class: "playground", onkeydown: (event) => event.key === "Escape" && !event.isComposing && stop() },
    h("h1", { class: "unseen" }, "Playground"),
    h("div", { class: "row tools" }, settings.toggle, compare, restart),
    settings.element,
    columns,
    composer.element,
  );
}

function settingsForm() {
  const system = h("textarea", { rows: 2, placeholder: "None" });
  const temperature = h("input", { type: "number", min: 0, step: "any", placeholder: "Default" });
  const limit = h("input", { type: "number", min: 1, placeholder: "Default" });
  const element = h(
    "form",
    { class: "settings", "aria-label": "Settings", onsubmit: (event) => event.preventDefault() },
    field("System prompt", system),
    field("Temperature", temperature),
    field("Most output tokens", limit),
  );
  const toggle = button("Settings", () => open(element.hidden));
  const open = (shown) => {
    element.hidden = !shown;
    toggle.ariaExpanded = shown;
  };
  const number = (input) => (input.value === "" ? undefined : input.valueAsNumber);
  open(false);
  return {
    element,
    toggle,
    read: () => ({
      system: system.value.trim(),
      temperature: number(temperature),
      max_tokens: number(limit),
    }),
    isValid() {
      if (!element.checkValidity()) open(true);
      return element.reportValidity();
    },
  };
}
