// Markdown that may still be growing. The server parses it into a tree of tags and texts.

import { post } from "./api.js";
import { arrange, h, link } from "./dom.js";
import { media } from "./media.js";

const PAUSE_MS = 60;
const OPEN_BLOCKS = 2; // more text can still join the last block to the one before it

export class Markdown {
  element = h("div", { class: "markdown" });
  #wanted = { text: "", whole: false };
  #shown = this.#wanted;
  #busy = false;
  #settled = { blocks: 0, lines: 0 };

  /** Until the text is `whole`, only its last blocks are parsed again. */
  show(text, whole = true) {
    if (text !== this.#wanted.text || whole !== this.#wanted.whole) this.#wanted = { text, whole };
    if (!this.#busy) this.#catchUp();
    return this.element;
  }

  async #catchUp() {
    this.#busy = true;
    while (this.#shown !== this.#wanted) {
      this.#shown = this.#wanted;
      const start = performance.now();
      await this.#draw(this.#shown);
      await new Promise((resume) => setTimeout(resume, PAUSE_MS + 2 * (performance.now() - start)));
    }
    this.#busy = false;
  }

  async #draw({ text, whole }) {
    const from = whole ? { blocks: 0, lines: 0 } : this.#settled;
    const rest = text
      .split(/\r\n?|\n/)
      .slice(from.lines)
      .join("\n");
    const plain = () => ({ blocks: [["p", { plain: true }, rest]], starts: [0] });
    const { blocks, starts } = await post("api/page/markdown", { text: rest }).catch(plain);

    const old = [...this.element.childNodes];
    const unlessSame = (node, at) =>
      node.isEqualNode(old[from.blocks + at] ?? null) ? old[from.blocks + at] : node;
    arrange(this.element, [...old.slice(0, from.blocks), ...blocks.map(built).map(unlessSame)]);
    const closed = Math.max(0, blocks.length - OPEN_BLOCKS);
    this.#settled = { blocks: from.blocks + closed, lines: from.lines + (starts[closed] ?? 0) };
  }
}

function built(node) {
  if (typeof node === "string") return node;
  const [tag, given, ...inner] = node;
  const children = inner.map(built);
  if (tag === "a") return link(given.href, children);
  if (tag === "img") return media({ url: given.src, type: "image/", name: given.alt });
  if (tag === "table") return h("div", { class: "scrolls", tabindex: 0 }, h("table", {}, children));
  if (tag === "pre") return codeBlock(inner[0]);
  const look = given.plain ? "plain" : given.style?.replace("text-align:", "align-");
  return h(tag, { class: look, start: given.start, dir: tag === "p" && "auto" }, children);
}

function codeBlock(code) {
  const onclick = ({ target }) =>
    navigator.clipboard.writeText(code).then(
      () => (target.textContent = "Copied"),
      () => (target.textContent = "Not allowed"),
    );
  const copy = navigator.clipboard && h("button", { type: "button", class: "quiet", onclick }, "Copy");
  return h("div", { class: "code" }, h("pre", { tabindex: 0 }, h("code", {}, code)), copy);
}
