// One tool step of a reply, with its question if it needs approval.

import { data } from "../shared/content.js";
import { badge, button, fold, h, labelled } from "../shared/dom.js";
import { json } from "../shared/format.js";
import { isAsking } from "./conversation.js";

const HELD = "Waiting for an approval."; // the server's stand-in result for a call that a question holds up

/** The label and tone of a step, given the status of its exchange. */
export function standing(part, status) {
  if (part.state === "output-available" && part.output !== HELD) return ["Done", "good"];
  if (part.state === "output-error") return ["Failed", "bad"];
  if (part.state === "output-denied" || part.approval?.approved === false) return ["Declined"];
  if (isAsking(part)) return status === "waiting" ? ["Needs approval", "warn"] : ["Not run"];
  if (status === "running") return ["Running"];
  if (status === "waiting") return [part.approval ? "Approved" : "Waiting"];
  return status === "skipped" || !part.providerExecuted ? ["Not run"] : ["Interrupted", "warn"];
}

export function toolStep(part, status, answer) {
  const name = part.type.slice("tool-".length);
  const inAgent = part.callProviderMetadata?.modelhook?.agent;
  const asking = isAsking(part) && status === "waiting";
  const summary = [
    h("code", {}, name),
    h("span", { class: "gist" }, !asking && json(part.input, 0).slice(0, 200)),
    badge(...standing(part, status)),
  ];
  const content = () => [
    labelled("Arguments", data(part.input)),
    part.state === "output-available" && labelled("Result", data(part.output)),
    part.state === "output-error" && labelled("Error", data(part.errorText)),
    part.approval?.reason && labelled("Reason", data(part.approval.reason)),
    asking && question(name, answer),
  ];
  return fold(summary, content, {
    class: `step ${inAgent ? "inner" : ""} ${asking ? "asking" : ""}`,
    open: asking,
  });
}

function question(name, answer) {
  const reason = h("input", { placeholder: "Reason, if you decline", "aria-label": "Reason for declining" });
  return h(
    "div",
    { class: "row", role: "group", "aria-label": `Run ${name}?` },
    // The second click of a double click may land on the next question.
    button("Approve", (click) => click.detail < 2 && answer(true), "primary"),
    button("Decline", () => answer(false, reason.value.trim())),
    reason,
  );
}
