// Stored messages, in the form that modelhook.dump_messages writes.

import { parseExact } from "../shared/api.js";
import { data, plain, sources, thinking } from "../shared/content.js";
import { fold, h, labelled, note } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { Markdown } from "../shared/markdown.js";
import { media } from "../shared/media.js";

const SHOWN_AT_FIRST = 8;
const ROLES = { system: "System", user: "User", model: "Model", tool: "Tools" };

/** Text is shown as it was sent, with no Markdown. */
export function conversation(messages) {
  const shown = (each) =>
    h(
      "div",
      { class: "message" },
      h("span", { class: "faint" }, ROLES[each.role]),
      h("div", {}, content(each)),
    );
  const earlier = messages.slice(0, -SHOWN_AT_FIRST);
  return [
    earlier.length > 0 && fold(counted(earlier.length, "earlier message"), () => earlier.map(shown)),
    messages.slice(-SHOWN_AT_FIRST).map(shown),
  ];
}

export const formatted = (message) => content(message, (text) => new Markdown().show(text));

export function content({ parts = [], citations }, asText = plain) {
  const cited = citations?.map(({ url, title, id }) => ({ url, title: title ?? id }));
  return [parts.map((part) => partView(part, asText)), cited && sources(cited)];
}

export const resultView = (result) => [data(result.content), result.media?.map(mediaView)];

function partView(part, asText) {
  switch (part.kind) {
    case "text":
      return part.text && asText(part.text);
    case "thinking":
      return part.text && thinking(plain(part.text));
    case "media":
      return mediaView(part);
    case "tool_call":
    case "server_tool_call":
      return labelled(`Calls ${part.name}`, data(argumentsOf(part)));
    case "tool_result":
    case "server_tool_result":
      return labelled(`${part.is_error ? "Error from" : "Result of"} ${part.name}`, resultView(part));
    default:
      return note("Data that only the provider reads.");
  }
}

/** Arguments with exact numbers are stored as JSON text. */
export const argumentsOf = (call) =>
  typeof call.arguments === "string" ? parseExact(call.arguments) : (call.arguments ?? {});

function mediaView({ mime_type: type, data: base64, url, name }) {
  return media({ url: url ?? `data:${type};base64,${base64}`, type, name });
}
