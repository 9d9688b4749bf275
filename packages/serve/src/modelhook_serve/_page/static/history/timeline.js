// The steps of a call, each with a bar that shows when it ran. Steps inside a step are indented below it.

import { data } from "../shared/content.js";
import { badge, fold, h, labelled, note } from "../shared/dom.js";
import { count, dollars, duration, facts, tokens } from "../shared/format.js";
import { content, conversation, resultView } from "./messages.js";
import { statusBadge } from "./status.js";

const OTHER_COUNTS = {
  thinking_tokens: "thinking",
  cached_tokens: "read from a cache",
  cache_write_tokens: "written to a cache",
};
const has = (object) => Object.keys(object ?? {}).length > 0;

/** `messagesAt` turns a list of message numbers into the messages. */
export function timeline(call, messagesAt) {
  const start = (step) => (Date.parse(step.started_at) - Date.parse(call.started_at)) / 1000;
  const span =
    call.seconds || Math.max(0.001, ...call.steps.map((step) => start(step) + (step.seconds ?? 0)));

  function item(step) {
    const { kind, title, details } = KINDS[step.step](step, messagesAt);
    const failed = step.status === "error" || step.step === "rejection" || step.result?.is_error;
    const bar = h("i", { class: failed ? "failed" : step.step });
    bar.style.left = `${Math.min(99, (100 * start(step)) / span)}%`;
    bar.style.width = `${(100 * (step.seconds ?? span)) / span}%`;
    const summary = [
      h("span", { class: "what" }, h("span", { class: "faint" }, kind), " ", h("strong", {}, title)),
      outcome(step),
      h("span", { class: "figures note" }, facts(step.usage && tokens(step.usage), duration(step.seconds))),
      h("span", { class: "track" }, bar),
    ];
    const body = () => [step.error && labelled("Error", data(step.error)), details()];
    return h("li", {}, fold(summary, body), step.steps?.length > 0 && h("ol", {}, step.steps.map(item)));
  }
  return h("ol", { class: "timeline card" }, call.steps.map(item));
}

function outcome(step) {
  if (step.result?.approved === false) return badge("Declined");
  if (step.status !== "ok") return statusBadge(step.status);
  if (step.refused) return badge("Not run", "warn");
  return step.result?.is_error && badge("Failed", "bad");
}

export const adjustments = (call) =>
  call.adjustments.length > 0 &&
  labelled(
    "Adjusted",
    call.adjustments.map((each) => h("p", {}, each.message)),
  );

export const metadata = (call) => has(call.metadata) && labelled("Metadata", data(call.metadata));

export function spending({ usage, cost }) {
  const others = Object.entries(OTHER_COUNTS).map(
    ([name, label]) => usage[name] && `${count(usage[name])} ${label}`,
  );
  const billed = Object.entries(usage.details ?? {}).map(
    ([name, amount]) => `${count(amount)} ${name.replaceAll("_", " ")}`,
  );
  return facts(tokens(usage), ...others, ...billed, dollars(cost));
}

const KINDS = {
  attempt: (step, messagesAt) => ({
    kind: "Attempt",
    title: step.model,
    details: () => [
      note(
        facts(
          spending(step),
          step.finish_reason && `ended with ${step.finish_reason}`,
          step.server,
          step.response_model,
          step.response_id,
        ),
      ),
      step.sent.length > 0 && labelled("Sent", conversation(messagesAt(step.sent))),
      has(step.options) && labelled("Options", data(step.options)),
      step.tools.length > 0 &&
        fold(`Tools offered: ${step.tools.map((tool) => tool.name).join(", ")}`, () => data(step.tools)),
      step.server_tools.length > 0 && note(`Built-in tools: ${step.server_tools.join(", ")}`),
      step.tool_choice && step.tool_choice !== "auto" && note(`Tool choice: ${step.tool_choice}`),
      step.output_schema && fold("Output schema", () => data(step.output_schema)),
      step.message && labelled("Received", conversation([step.message])),
    ],
  }),
  tool: (step) => ({
    kind: "Tool",
    title: step.call.name,
    details: () => [
      labelled("Arguments", data(step.call.arguments)),
      step.result?.arguments && labelled("Arguments as approved", data(step.result.arguments)),
      step.refused && note(`Not run: ${step.refused}`),
      step.result && labelled("Result", resultView(step.result)),
    ],
  }),
  call: (step, messagesAt) => ({
    kind: "Inner call",
    title: step.name ?? step.model,
    details: () => [
      note(facts(step.model, spending(step))),
      adjustments(step),
      conversation(messagesAt(step.messages)),
      metadata(step),
    ],
  }),
  rejection: (step) => ({
    kind: "Rejected",
    title: "the reply did not fit the schema",
    details: () => [labelled("Problem", data(step.problem)), labelled("Reply", content(step.message))],
  }),
};
