"""Jobs for the core's own features, on a model in this process, so that no protocol hides their cost."""

import jobs
from clients import modelhook as client

import modelhook

DONE = "The job is done."


def model(calls=0, rounds=1, name="tool_0", parameter="city"):
    """It makes this many tool calls in each of its first turns, and then answers."""

    async def generate(request):
        turn = len(request.messages) // 2
        if calls and turn < rounds:
            for n in range(calls):
                yield modelhook.ToolCall(name, {parameter: f"City {turn}.{n}"}, f"call_{turn}_{n}")
        else:
            yield DONE
        yield modelhook.Usage(9, 5)

    can = modelhook.Capabilities(multiturn=True, system_role=True, tools=True, free=True)
    return modelhook.Registry().define_model("bench", "model", generate, capabilities=can)


def asking(model, **options):
    async def run():
        return (await client.generate("Go", model, **options)).text

    return run, DONE


def calls(size):
    return asking(model(size), tools=jobs.functions(1))


def on_change(size):
    return asking(model(size), tools=jobs.functions(1), on_change=len)


def approvals(size):
    asked, tools = model(size), [modelhook.tool(confirm=True)(*jobs.functions(1))]

    async def run():
        try:
            await client.generate("Go", asked, tools=tools)
        except modelhook.ApprovalRequired as pause:
            answers = {call.id: True for call in pause.calls}
            return (
                await client.generate(None, asked, messages=pause.messages, tools=tools, approve=answers)
            ).text

    return run, DONE


def agents(size):
    helper = modelhook.agent(model(1), name="helper", description="Helps.", tools=jobs.functions(1))
    return asking(model(size, name="helper", parameter="task"), tools=[helper])


def budget(size):
    limits = modelhook.Budget(tokens=10**12, requests=10**9, dollars=1)
    return asking(model(1, rounds=size), tools=jobs.functions(1), budget=limits, max_turns=size + 1)


def compact(size):
    return asking(model(), messages=jobs.conversation(client, size), middleware=[modelhook.Compact(8000)])


def chat(size):
    earlier, talk = jobs.conversation(client, size), modelhook.Chat(model())

    async def run():
        talk.messages = earlier
        return (await jobs.awaitable(talk.send if jobs.BLOCKING else talk.asend)("Go")).text

    return run, DONE


def save(size):
    messages = jobs.conversation(client, size)

    async def run():
        return modelhook.load_messages(modelhook.dump_messages(messages))

    return run, messages


def observing(size):
    """All that a call of one turn does for observers when there are none, by the core's private names."""
    from modelhook._engine.scope import Scope

    asked = model()

    async def run():
        for _ in range(size):
            call = modelhook.Call(kind="generate", model=asked, registry=asked.registry)
            scope = Scope(call)
            async with (
                scope.observe(call),
                scope.observe(scope.book(asked, asked.registry, asked.capabilities)),
            ):
                pass

    return run, None
