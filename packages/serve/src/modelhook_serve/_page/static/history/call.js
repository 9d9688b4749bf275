// One recorded call.

import { get } from "../shared/api.js";
import { empty, fill, fold, h, note, problem } from "../shared/dom.js";
import { counted, duration, facts } from "../shared/format.js";
import { againForm } from "./again.js";
import { listAddress } from "./list.js";
import { content, conversation, formatted } from "./messages.js";
import { statusBadge } from "./status.js";
import { adjustments, metadata, spending, timeline } from "./timeline.js";

export function callView(id, about, signal) {
  const back = h("a", { href: listAddress, class: "back" }, "← All calls");
  const view = h("div", { class: "sheet" }, back, note("Loading…"));
  const load = () =>
    get(`api/page/calls/${encodeURIComponent(id)}`, { signal })
      .then((found) => sections(found, about, signal))
      .catch((error) =>
        error.status === 404
          ? empty("This call is not in the history", note(error.message))
          : problem(error, load),
      )
      .then((shown) => fill(view, back, shown));
  load();
  return view;
}

function sections({ call, messages }, about, signal) {
  const messagesAt = (numbers) => numbers.map((number) => messages[number]);
  const all = messagesAt(call.messages);
  const prompt = all.findLast((each) => each.role === "user" && !each.automatic);
  const answer = all.at(-1)?.role === "model" && all.at(-1);
  const card = (title, ...body) => h("section", { class: "card" }, h("h2", {}, title), body);
  const again = call.kind === "generate" && about.models.length > 0 && againForm(call, about, signal);
  const original = call.metadata.tools === "replayed" && call.metadata.again;
  return [
    h(
      "header",
      {},
      h("div", { class: "row" }, h("h1", {}, call.name ?? call.model), statusBadge(call.status)),
      note(
        facts(
          call.name && call.name !== call.model && call.model,
          new Date(call.started_at).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" }),
          duration(call.seconds),
          spending(call),
        ),
      ),
      original &&
        note(
          "This repeats ",
          h("a", { href: `#/history/${original}` }, "another call"),
          ". Its tools gave their recorded results, and did not run.",
        ),
    ),
    call.error && problem({ message: call.error }),
    call.adjustments.length > 0 && h("div", { class: "notice" }, adjustments(call)),
    prompt && card("Prompt", content(prompt)),
    h("div", { class: "answers" }, answer && card("Answer", formatted(answer)), again && again.result),
    again && again.form,
    h("h2", {}, "Timeline"),
    call.steps.length ? timeline(call, messagesAt) : note("No request reached a model."),
    all.length > 0 &&
      fold(`The whole conversation: ${counted(all.length, "message")}`, () => conversation(all)),
    metadata(call),
    note(`Call ${call.id}`),
  ];
}
