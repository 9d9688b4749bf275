// Drives a server with the AI SDK. Arguments: its URL and its key. It prints what it saw as JSON.
import { createOpenAI } from "@ai-sdk/openai";
import * as ai from "ai";
import { z } from "zod";

const [url, apiKey] = process.argv.slice(-2);

// What useChat is, without React.
class Chat extends ai.AbstractChat {
  constructor(model) {
    const state = {
      status: "ready",
      messages: [],
      pushMessage: (message) => (state.messages = [...state.messages, message]),
      popMessage: () => (state.messages = state.messages.slice(0, -1)),
      replaceMessage: (index, message) => (state.messages = state.messages.with(index, structuredClone(message))),
      snapshot: structuredClone,
    };
    const headers = { authorization: `Bearer ${apiKey}` };
    super({
      state,
      transport: new ai.DefaultChatTransport({ api: `${url}/api/chat`, headers, body: { model } }),
      sendAutomaticallyWhen: ai.lastAssistantMessageIsCompleteWithApprovalResponses,
      onFinish: () => this.finished?.(),
    });
  }
}

async function approving(model, text) {
  const chat = new Chat(model);
  await chat.sendMessage({ text });
  const asked = chat.lastMessage.parts.find((part) => part.state === "approval-requested");
  if (chat.error || !asked) throw chat.error ?? new Error(JSON.stringify(chat.messages));
  await new Promise((resolve) => {
    chat.finished = resolve;
    chat.addToolApprovalResponse({ id: asked.approval.id, approved: true });
  });
  if (chat.error) throw chat.error;
  await ai.validateUIMessages({ messages: chat.messages });
  return chat.lastMessage.parts;
}

async function toolLoop(model, streamed) {
  const weather = ai.tool({
    description: "Get the weather in a city.",
    inputSchema: z.object({ city: z.string() }),
    execute: () => "Snow",
  });
  const result = await (streamed ? ai.streamText : ai.generateText)({
    model,
    prompt: "What is the weather in Oslo?",
    tools: { get_weather: weather },
    stopWhen: ai.stepCountIs(3),
  });
  return { results: (await result.steps)[0].toolResults.map((each) => each.output), text: await result.text };
}

const openai = createOpenAI({ baseURL: `${url}/v1`, apiKey });
const seen = {
  real: await approving("guarded", "What is the weather in Oslo?"),
  agent: await approving("desk", "Ask the agent."),
  chat: await toolLoop(openai.chat("plain"), true),
  responses: await toolLoop(openai.responses("plain"), true),
  referring: await toolLoop(openai.responses("scripted"), false),
};
console.log(JSON.stringify(seen));
