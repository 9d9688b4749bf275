// Runs a recorded call again on a served model, and shows the new answer beside the old one.

import { post } from "../shared/api.js";
import { announce, fill, h, modelChoice, note, problem, working } from "../shared/dom.js";
import { duration, facts } from "../shared/format.js";
import { formatted } from "./messages.js";
import { spending } from "./timeline.js";

export function againForm(call, { models, recording }, left) {
  const other = models.find(({ name }) => name !== call.model && name !== call.name);
  const choice = modelChoice("Model to run it on", models, other?.name);
  const run = h("button", {}, "Run again");
  const result = h("section", { class: "card", "aria-label": "New answer" });
  let running = null;

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return running.abort();
    running = new AbortController();
    const signal = AbortSignal.any([left, running.signal]);
    const model = choice.value;
    const title = h("h2", {}, `Again, on ${model}`);
    run.textContent = "Stop";
    fill(result, title, working());
    try {
      fill(
        result,
        title,
        outcome(await post(`api/page/calls/${call.id}/again`, { model }, { signal }), recording),
      );
      announce(`${model} has answered.`);
    } catch (error) {
      fill(result, title, signal.aborted ? note("Stopped.") : problem(error));
    }
    running = null;
    run.textContent = "Run again";
  }

  const promise = h(
    "span",
    { class: "note" },
    "No tool runs. The model gets the results that were recorded.",
  );
  return { result, form: h("form", { class: "row", onsubmit }, choice, run, promise) };
}

function outcome(run, recording) {
  const names = [...new Set(run.not_run.map((each) => each.name))].join(", ");
  const told = `It stopped here, since no result was recorded for this call to ${names}. The tool did not run.`;
  return [
    run.messages.map(formatted),
    names && h("div", { class: "notice" }, h("p", {}, told)),
    run.finish === "length" && note("The reply was cut off at the length limit."),
    run.notes.map((each) => note(each)),
    note(
      facts(duration(run.seconds), spending(run)),
      recording && [" · ", h("a", { href: `#/history/${run.id}` }, "Open this call")],
    ),
  ];
}
