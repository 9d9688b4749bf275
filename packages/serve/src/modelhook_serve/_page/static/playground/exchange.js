// Shows one prompt with its reply, and redraws only the parts that have changed.

import { plain, sources, thinking } from "../shared/content.js";
import { arrange, button, fold, h, note, problem, working } from "../shared/dom.js";
import { dollars, duration, facts, tokens } from "../shared/format.js";
import { Markdown } from "../shared/markdown.js";
import { isSamples, media, speech } from "../shared/media.js";
import { isTool } from "./conversation.js";
import { standing, toolStep } from "./tool.js";

const ENDINGS = {
  length: "The reply was cut off at the length limit.",
  "content-filter": "The reply was cut off by a content filter.",
};

export const attachment = (part) =>
  media({ url: part.url, type: part.url.slice(5, 100).split(";base64")[0], name: part.filename });

export class ExchangeView {
  #exchange;
  #actions;
  #made = new Map();
  #reply = h("div", { class: "reply" });

  /** `actions` has `answer(part, approved, reason)`, `retry()` and `edit(prompt)`. */
  constructor(exchange, actions) {
    this.#exchange = exchange;
    this.#actions = actions;
    const prompt = exchange.prompt.map((part) =>
      part.type === "text" ? plain(part.text) : attachment(part),
    );
    this.element = h("article", {}, h("div", { class: "prompt" }, prompt), this.#reply);
  }

  draw(isLast) {
    const { reply, status } = this.#exchange;
    const cited = reply.filter((part) => part.type.startsWith("source-"));
    const spoken = status === "running" ? [] : reply.filter((part) => isSamples(part.mediaType));
    const nodes = [
      ...reply.map((part) => this.#part(part)),
      spoken.length &&
        this.#once("speech", spoken.at(-1), () =>
          speech(
            spoken.map(({ url }) => url),
            spoken[0].mediaType,
          ),
        ),
      cited.length && this.#once("sources", cited.at(-1), () => sources(cited)),
      this.#once("ending", `${status} ${isLast} ${this.#exchange.seconds}`, () => this.#ending(isLast)),
    ];
    arrange(this.#reply, nodes.filter(Boolean));
    this.#reply.ariaBusy = status === "running";
  }

  /** What `make` gave for this key, until the version changes. */
  #once(key, version, make) {
    if (this.#made.get(key)?.version !== version) this.#made.set(key, { version, made: make() });
    return this.#made.get(key).made;
  }

  #part(part) {
    const { reply, status } = this.#exchange;
    if (part.type === "text" || part.type === "reasoning") {
      const whole = status !== "running" || part !== reply.at(-1);
      const text = this.#once(part, 0, () => new Markdown()).show(part.text, whole);
      return part.type === "text" ? text : this.#once(text, 0, () => thinking(text));
    }
    if (isTool(part)) {
      const answer = (approved, reason) => this.#actions.answer(part, approved, reason);
      return this.#once(part, `${part.state} ${standing(part, status)}`, () =>
        toolStep(part, status, answer),
      );
    }
    if (part.type === "data-agent") {
      const summary = [
        h("code", {}, part.data.name),
        h("span", { class: "gist" }, part.data.text.slice(0, 200)),
      ];
      return this.#once(part, 0, () =>
        fold(summary, () => new Markdown().show(part.data.text), { class: "step inner" }),
      );
    }
    if (part.type === "file" && !isSamples(part.mediaType)) {
      return this.#once(part, 0, () => media({ url: part.url, type: part.mediaType }));
    }
  }

  #ending(isLast) {
    const { status, error, finish, bills, prompt, reply } = this.#exchange;
    if (status === "running") return working();
    const unfinished = isLast && (status === "failed" || status === "stopped");
    return h(
      "footer",
      {},
      error && problem(error),
      status === "stopped" && note("Stopped."),
      status === "dropped" && note("This message was left out of the conversation."),
      status === "done" && ENDINGS[finish] && note(ENDINGS[finish]),
      [...new Set(bills.flatMap((bill) => bill.adjustments))].map((each) => note(`Adjusted: ${each}`)),
      status === "done" && note(this.#bill()),
      unfinished &&
        h(
          "div",
          { class: "row" },
          button("Try again", this.#actions.retry),
          status === "failed" && !reply.length && button("Edit", () => this.#actions.edit(prompt)),
        ),
    );
  }

  /** A reply that paused for approval has a bill for each of its requests. */
  #bill() {
    const { bills, seconds, settings } = this.#exchange;
    const sum = (read) => bills.reduce((total, bill) => total + Number(read(bill)), 0);
    const usage = {
      input_tokens: sum((b) => b.usage.inputTokens),
      output_tokens: sum((b) => b.usage.outputTokens),
    };
    const cost = bills.some((bill) => bill.cost === null) ? null : sum((bill) => bill.cost);
    return facts(settings.model, duration(seconds), tokens(usage), dollars(cost));
  }
}
