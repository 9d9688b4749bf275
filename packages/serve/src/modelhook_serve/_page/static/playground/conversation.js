// A conversation with one model, kept as the AI SDK's UI messages. It knows nothing of how it is shown.

import { events } from "../shared/api.js";

export const isTool = (part) => part.type.startsWith("tool-");
export const isAsking = (part) => part.state === "approval-requested";
const copied = (parts) => parts.map((part) => ({ ...part }));

export class Conversation {
  /** Each has the user's `prompt` and the model's `reply`, as lists of parts, and a `status`. */
  exchanges = [];
  #id = crypto.getRandomValues(new Uint32Array(4)).join("-");
  #stopper = null;
  #request = null;

  constructor(onChange) {
    this.onChange = onChange;
  }

  get running() {
    return this.exchanges.at(-1)?.status === "running";
  }

  /** `settings` has the model, a system prompt and options. */
  send(prompt, settings) {
    const last = this.exchanges.at(-1);
    if (last?.status === "waiting") last.status = "skipped";
    if (last?.status === "failed" && !last.reply.length) last.status = "dropped"; // or it would fail every later one
    this.exchanges.push({ prompt, settings, reply: [], bills: [], seconds: 0 });
    this.#post();
  }

  /** The answers go to the server once every question has one. */
  answer(part, approved, reason) {
    const { reply, status } = this.exchanges.at(-1);
    if (status !== "waiting" || !isAsking(part)) return;
    part.state = "approval-responded";
    part.approval = { ...part.approval, approved, reason: reason || undefined };
    if (reply.some(isAsking)) this.onChange();
    else this.#post();
  }

  stop() {
    this.#stopper?.abort();
  }

  /** Repeats the last request to the letter, by which the server knows to run no tool a second time. */
  retry() {
    if (this.running) return;
    this.exchanges.at(-1).reply = copied(this.#request.reply);
    this.#run();
  }

  #post() {
    const { reply, settings } = this.exchanges.at(-1);
    const { system, ...options } = settings;
    const messages = system ? [{ role: "system", parts: [{ type: "text", text: system }] }] : [];
    for (const each of this.exchanges.filter(({ status }) => status !== "dropped")) {
      messages.push({ role: "user", parts: each.prompt });
      if (each.reply.length) messages.push({ id: each.id, role: "assistant", parts: each.reply });
    }
    this.#request = { body: JSON.stringify({ id: this.#id, messages, ...options }), reply: copied(reply) };
    this.#run();
  }

  async #run() {
    const exchange = Object.assign(this.exchanges.at(-1), { status: "running", error: null });
    const { signal } = (this.#stopper = new AbortController());
    const start = performance.now();
    this.onChange();
    try {
      for await (const event of events("api/chat", { body: this.#request.body, signal })) {
        apply(exchange, event);
        this.onChange();
      }
      exchange.status = exchange.reply.some(isAsking) ? "waiting" : "done";
    } catch (error) {
      Object.assign(exchange, signal.aborted ? { status: "stopped" } : { status: "failed", error });
    }
    exchange.seconds += (performance.now() - start) / 1000;
    this.onChange();
  }
}

function apply(exchange, { type, ...event }) {
  const parts = exchange.reply;
  const change = (fields) =>
    Object.assign(parts.findLast((part) => part.toolCallId === event.toolCallId) ?? {}, fields);
  switch (type) {
    case "start":
      return (exchange.id = event.messageId);
    case "start-step":
      return parts.push({ type: "step-start" });
    case "text-start":
    case "reasoning-start":
      return parts.push({ type: type.replace("-start", ""), text: "" });
    case "text-delta":
    case "reasoning-delta":
      return (parts.findLast((part) => `${part.type}-delta` === type).text += event.delta);
    case "tool-input-available": {
      const { toolName, providerMetadata, ...call } = event;
      return parts.push({
        ...call,
        type: `tool-${toolName}`,
        state: "input-available",
        callProviderMetadata: providerMetadata,
      });
    }
    case "tool-approval-request":
      return change({ state: "approval-requested", approval: { id: event.approvalId } });
    case "tool-output-available":
    case "tool-output-error":
    case "tool-output-denied":
      return change({ ...event, state: type.replace("tool-", "") });
    case "source-url":
    case "source-document":
    case "file":
    case "data-agent":
      return parts.push({ type, ...event });
    case "finish":
      exchange.finish = event.finishReason;
      return exchange.bills.push(event.messageMetadata);
    case "error":
      throw new Error(event.errorText);
  }
}
