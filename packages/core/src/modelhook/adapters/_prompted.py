"""Capabilities that a change to the prompt can give."""

import json
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial

from .._content.events import Adjustment, Event
from .._content.messages import Message
from .._models.model import Generate, Handler, Request, events_of


def with_system_role(generate: Generate) -> Handler:
    """Sends each system message as a user and model pair. The model must take earlier turns."""
    return partial(_system_role, generate)


def with_output_schema(generate: Generate) -> Handler:
    """Asks for JSON in the prompt. The core validates the reply, and asks again if need be."""
    return partial(_output_schema, generate)


async def noted(note: Adjustment, generate: Generate, request: Request) -> AsyncGenerator[Event, None]:
    """The reply to a changed request, after the note that says so."""
    yield note
    async with aclosing(events_of(generate, request)) as events:
        async for event in events:
            yield event


def _system_role(generate: Generate, request: Request) -> AsyncGenerator[Event, None]:
    messages: list[Message] = []
    for message in request.messages:
        if message.role == "system":
            messages += [Message("user", message.parts), Message.model("Understood.")]
        else:
            messages.append(message)
    if len(messages) == len(request.messages):
        return events_of(generate, request)
    note = Adjustment("system_role", "Sent the system message as a user and model pair.")
    return noted(note, generate, request.replace(messages=messages))


def _output_schema(generate: Generate, request: Request) -> AsyncGenerator[Event, None]:
    if request.output_schema is None:
        return events_of(generate, request)
    schema = json.dumps(request.output_schema, ensure_ascii=False)
    ask = f"\n\nAnswer with only JSON that follows this schema: {schema}"
    messages = list(request.messages)
    last = max(index for index, message in enumerate(messages) if message.role == "user")
    messages[last] = Message.user(messages[last].parts, ask)
    note = Adjustment("output_schema", "Asked for the output schema in the prompt.")
    return noted(note, generate, request.replace(messages=messages, output_schema=None))
