// One model's column: the choice of model, and its conversation.

import { announce, empty, fill, h, modelChoice } from "../shared/dom.js";
import { counted } from "../shared/format.js";
import { Conversation } from "./conversation.js";
import { ExchangeView } from "./exchange.js";

const NEWS = { done: "has answered", waiting: "needs your approval", stopped: "was stopped" };

export class Pane {
  conversation = new Conversation(() => this.#redraw());
  #views = [];
  #frame = 0;
  #status = null;
  #following = true;
  #list = h("div", { class: "exchanges" });
  #scroller = h(
    "div",
    { class: "transcript", tabindex: 0, role: "group", "aria-label": "Conversation" },
    this.#list,
  );
  #playground;

  /** `playground` has `changed()`, `focus()` and `edit(prompt)`. */
  constructor(label, models, chosen, playground) {
    this.#playground = playground;
    this.choice = modelChoice(label, models, chosen);
    const offered = h("span", { class: "faint" });
    const describe = () => {
      const { tools } = models[this.choice.selectedIndex];
      offered.textContent = tools.length ? counted(tools.length, "tool") : "";
      offered.title = tools.join(", ");
      const help = tools.length
        ? `It can use ${tools.join(", ")}.`
        : "Send a message, or drop a file on the box below.";
      if (!this.#views.length) fill(this.#list, empty(`Chat with ${this.choice.value}`, h("p", {}, help)));
    };
    this.choice.addEventListener("change", describe);
    describe();
    this.#followTheEnd();
    const head = h("header", { class: "row" }, this.choice, offered);
    this.element = h(
      "section",
      { class: "pane", "aria-label": `Chat with the ${label.toLowerCase()}` },
      head,
      this.#scroller,
    );
  }

  send(prompt, settings) {
    this.#following = true;
    this.conversation.send(prompt, { ...settings, model: this.choice.value });
  }

  /** Keeps the end in view as it grows, until the reader scrolls up. */
  #followTheEnd() {
    const scroller = this.#scroller;
    let before = 0;
    scroller.addEventListener("scroll", () => {
      const atEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < 24;
      if (atEnd || scroller.scrollTop < before) this.#following = atEnd;
      before = scroller.scrollTop;
    });
    const observer = new ResizeObserver(
      () => this.#following && (scroller.scrollTop = scroller.scrollHeight),
    );
    for (const each of [this.#list, scroller]) observer.observe(each);
  }

  #redraw() {
    const { status, settings } = this.conversation.exchanges.at(-1);
    if (status !== this.#status) {
      this.#status = status;
      this.#playground.changed();
      announce(NEWS[status] ? `${settings.model} ${NEWS[status]}.` : "");
    }
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#frame = 0;
    const { conversation } = this;
    const actions = {
      answer: (...given) => conversation.answer(...given),
      retry: () => conversation.retry(),
      edit: this.#playground.edit,
    };
    const focused = document.activeElement;
    const drawn = this.#views.length;
    if (!drawn) fill(this.#list);
    conversation.exchanges.forEach((exchange, at) => {
      if (at >= drawn) this.#list.append((this.#views[at] = new ExchangeView(exchange, actions)).element);
      if (at >= drawn - 1) this.#views[at].draw(at === conversation.exchanges.length - 1);
    });
    if (!focused.isConnected) {
      // The next question's title, not its button, so that a second press of Enter approves nothing unread.
      (this.#list.querySelector(".asking summary") ?? this.#playground).focus();
    }
  }
}
