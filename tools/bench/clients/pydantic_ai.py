from functools import partial

import httpx2
from jobs import BLOCKING, CLAUDE, GEMINI, GPT, OLLAMA, ON_GEMINI, PROTOCOL, TIMEOUT, URL
from pydantic_ai import Agent, ModelRequest, ModelResponse, NativeOutput, TextPart, UserPromptPart

if ON_GEMINI:
    from pydantic_ai.models import create_async_httpx2_client
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    http_client = create_async_httpx2_client(timeout=TIMEOUT)
    model = GoogleModel(GEMINI, provider=GoogleProvider(base_url=URL, http_client=http_client))
elif PROTOCOL == "ollama":
    from pydantic_ai.models.ollama import OllamaModel
    from pydantic_ai.providers.ollama import OllamaProvider

    model = OllamaModel(OLLAMA, provider=OllamaProvider(base_url=f"{URL}/v1"))
elif PROTOCOL == "anthropic":
    model = f"anthropic:{CLAUDE}"
else:
    model = f"openai-{PROTOCOL}:{GPT}"
# Only a timeout whose phases differ lengthens the time to connect.
settings = {} if ON_GEMINI else {"timeout": httpx2.Timeout(600, connect=TIMEOUT)}
if PROTOCOL == "anthropic":
    settings["max_tokens"] = 1024  # as for the SDK
Agent = partial(Agent, model_settings=settings)
agent = Agent(model)


def message(from_user, text):
    return ModelRequest([UserPromptPart(text)]) if from_user else ModelResponse([TextPart(text)])


async def ask(prompt, earlier=None, agent=agent):
    if BLOCKING:
        return agent.run_sync(prompt, message_history=earlier).output
    return (await agent.run(prompt, message_history=earlier)).output


def with_tools(functions):
    agent = Agent(model, tools=functions)
    return lambda prompt: ask(prompt, agent=agent)


def with_output(cls):
    agent = Agent(model, output_type=NativeOutput(cls))
    return lambda prompt: ask(prompt, agent=agent)


async def stream(prompt):
    async with agent.run_stream(prompt) as reply:
        return [text async for text in reply.stream_text(delta=True, debounce_by=None)]
