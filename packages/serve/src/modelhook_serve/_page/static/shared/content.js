// Pieces of a reply that the playground and the history both show.

import { fold, h, link } from "./dom.js";
import { json } from "./format.js";

export const plain = (text) => h("p", { class: "plain", dir: "auto" }, text);
export const data = (value) =>
  h("pre", { class: "data", tabindex: 0 }, typeof value === "string" ? value : json(value));
export const thinking = (content) => fold("Thinking", () => content, { class: "thinking" });

export function sources(all) {
  const item = ({ url, title }) => {
    const host = url && title !== url && URL.canParse(url) && new URL(url).host;
    return h(
      "li",
      {},
      link(url, title || url || "Source"),
      host && h("span", { class: "faint" }, ` ${host}`),
    );
  };
  return h("ol", { class: "sources", "aria-label": "Sources" }, all.map(item));
}
