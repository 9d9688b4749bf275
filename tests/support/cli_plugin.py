"""A plugin for the command line's tests. The prompt of `stage/play` is a Python expression for its reply."""

import asyncio
import os
from pathlib import Path

import click

import modelhook

CAN = modelhook.Capabilities(multiturn=True, system_role=True, tools=True, output_schema=True)


async def play(request):
    """The first prompt is a list of turns, each a list of events, errors, and seconds to wait."""
    turns = eval(next(each.text for each in request.messages if each.role == "user"), dict(vars(modelhook)))
    for step in turns[sum(each.role == "model" for each in request.messages)]:
        if isinstance(step, Exception):
            raise step
        if isinstance(step, int | float):
            await asyncio.sleep(step)
        else:
            yield step


async def logged(request):
    """Notes each prompt in calls.log, and hangs on "hang" while the file `hang` exists."""
    prompt = request.messages[-1].text
    with open("calls.log", "a") as log:
        print(prompt, file=log)
    if prompt == "hang" and Path("hang").exists():
        await asyncio.sleep(60)
    yield prompt.upper()


@modelhook.hookimpl
def register_models(registry):
    registry.define_model("stage", "play", play, capabilities=CAN)
    registry.define_model("stage", "logged", logged)


@modelhook.hookimpl
def register_tools(registry):
    registry.define_tool("stage", modelhook.Tool("where", "Names the folder. Always.", function=os.getcwd))


@modelhook.hookimpl
def register_commands(group):
    @group.command()
    def bow():
        """Take a bow."""
        click.echo("bowed")

    @group.command()
    def trip():
        raise modelhook.ProviderError("fell \x1b[2Jover")


async def shout(request, call_next):
    async for event in call_next(request):
        if isinstance(event, modelhook.Finish):
            continue
        yield event.upper() if isinstance(event, str) else event
    yield "!"


@modelhook.hookimpl
def register_middleware(registry):
    registry.define_middleware("stage", "shout", shout)


@modelhook.hookimpl
def register_loaders(registry):
    registry.define_loader("stage", lambda ref: [f"{ref} one", f"{ref} two"])


@click.command()
def encore():
    click.echo(os.environ.get("STAGE_API_KEY"))


class PromptFile:
    """Stands in for a .prompt file, whose text has {name} in it."""

    model, output, tools = "mock/echo", None, ()
    options, media, numeric = {}, (), ()
    variables, required = ("name", "input"), ("name",)

    def __init__(self, path):
        self.source, self.config = Path(path).read_text(), {"stop_sequences": ["END"]}

    def messages(self, values, history=(), files=None):
        example = [modelhook.Message.user("Hi"), modelhook.Message.model("Hello")]
        prompt = self.source.format_map({"input": ""} | values)
        return [modelhook.Message.system("Be brief."), *example, *history, modelhook.Message.user(prompt)]


async def progress(messages):
    with open("progress.log", "a") as log:
        print(messages[-1].role, file=log)


def conversation(id):
    earlier = [modelhook.Message.user("[['one'], ['two']]"), modelhook.Message.model("one")]
    return None if id else ("stage/play", earlier)


def props(text):
    return modelhook.Tool(text, "A prop.")
