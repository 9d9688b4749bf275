"""Chat models and a loop over `bind_tools`, which costs less than `create_agent`."""

from jobs import BLOCKING, GEMINI, OLLAMA, ON_GEMINI, URL, awaitable
from langchain_core.messages import AIMessage, HumanMessage

if ON_GEMINI:
    from langchain_google_genai import ChatGoogleGenerativeAI

    model = ChatGoogleGenerativeAI(model=GEMINI, base_url=URL)
else:
    from langchain_ollama import ChatOllama

    model = ChatOllama(model=OLLAMA, base_url=URL)


def invoker(runnable):
    return awaitable(runnable.invoke if BLOCKING else runnable.ainvoke)


invoke = invoker(model)


def message(from_user, text):
    return HumanMessage(text) if from_user else AIMessage(text)


async def ask(prompt, earlier):
    return (await invoke([*earlier, HumanMessage(prompt)])).text


def with_tools(functions):
    from langchain_core.tools import tool

    tools = {function.__name__: tool(function) for function in functions}
    bound = invoker(model.bind_tools(list(tools.values())))

    async def ask(prompt):
        messages = [HumanMessage(prompt)]
        while (reply := await bound(messages)).tool_calls:
            messages += [reply, *[await invoker(tools[call["name"]])(call) for call in reply.tool_calls]]
        return reply.text

    return ask


def with_output(cls):
    return model.with_structured_output(cls, method="json_schema").ainvoke


async def stream(prompt):
    return [chunk.text async for chunk in model.astream(prompt)]
