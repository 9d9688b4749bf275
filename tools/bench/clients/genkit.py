from genkit import Genkit, Message, Part
from jobs import GEMINI, OLLAMA, ON_GEMINI, URL
from pydantic import BaseModel

if ON_GEMINI:
    from genkit_google_genai import GoogleAI

    ai = Genkit(plugins=[GoogleAI(base_url=URL)], model=f"googleai/{GEMINI}")
else:
    from genkit_ollama import ModelDefinition, Ollama

    plugin = Ollama(models=[ModelDefinition(name=OLLAMA)], server_address=URL)
    ai = Genkit(plugins=[plugin], model=f"ollama/{OLLAMA}")


def message(from_user, text):
    return Message(role="user" if from_user else "model", content=[Part.from_text(text)])


async def ask(prompt, earlier):
    return (await ai.generate(prompt=prompt, messages=earlier or None)).text


def with_tools(functions):
    class Forecast(BaseModel):
        city: str
        days: int = 1

    def define(function):
        @ai.tool(name=function.__name__, description=function.__doc__)
        async def tool(input: Forecast) -> str:
            return await function(input.city, input.days)

        return tool

    tools = [define(function) for function in functions]

    async def ask(prompt):
        return (await ai.generate(prompt=prompt, tools=tools)).text

    return ask


def with_output(cls):
    async def ask(prompt):
        return (await ai.generate(prompt=prompt, output_schema=cls)).output

    return ask


async def stream(prompt):
    reply = ai.generate_stream(prompt=prompt)
    texts = [chunk.text async for chunk in reply.stream]
    await reply.response
    return texts
