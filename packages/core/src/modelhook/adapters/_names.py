"""Tool names and call ids in a form that a server takes."""

import re
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from hashlib import sha256
from itertools import count

from .._content.events import Event
from .._content.parts import Part, ToolCall, ToolResult
from .._models.model import Generate, Handler, Request, events_of

_LONGEST_NAME = 64
_NAME = re.compile(rf"[A-Za-z0-9_-]{{1,{_LONGEST_NAME}}}")


def with_safe_names(generate: Generate, *, call_ids: str = r"[A-Za-z0-9_-]{1,64}") -> Handler:
    """Renames the tools and call ids that most servers refuse. The program sees only its own.

    A name goes out as at most 64 letters, digits, "_" and "-", so `notes.create` becomes `notes_create`.
    An id that does not match the regular expression `call_ids` goes out as nine letters and digits.
    The same request always gets the same aliases, and no two names or ids share one.
    """
    return partial(_safe_names, generate, re.compile(call_ids))


def _safe_names(
    generate: Generate, id_form: re.Pattern[str], request: Request
) -> AsyncGenerator[Event, None]:
    calls = [call for message in request.messages if message.role == "model" for call in message.tool_calls]
    names = _aliases({tool.name for tool in request.tools} | {call.name for call in calls}, _NAME, _name)
    ids = _aliases({call.id for call in calls}, id_form, _digest)
    if not names and not ids:
        return events_of(generate, request)

    def renamed(part: Part) -> Part:
        if isinstance(part, ToolCall | ToolResult) and (part.name in names or part.id in ids):
            return replace(part, name=names.get(part.name, part.name), id=ids.get(part.id, part.id))
        return part

    sent = request.replace(
        tools=[
            replace(tool, name=names[tool.name]) if tool.name in names else tool for tool in request.tools
        ],
        tool_choice=names.get(request.tool_choice, request.tool_choice),
        messages=[replace(each, parts=tuple(map(renamed, each.parts))) for each in request.messages],
    )
    return _restored(events_of(generate, sent), {alias: name for name, alias in names.items()})


async def _restored(
    events: AsyncGenerator[Event, None], names: dict[str, str]
) -> AsyncGenerator[Event, None]:
    async with aclosing(events):
        async for event in events:
            if type(event) is ToolCall and event.name in names:
                event = replace(event, name=names[event.name])
            yield event


def _aliases(words: set[str], form: re.Pattern[str], make: Callable[[str, int], str]) -> dict[str, str]:
    """An alias for each word that is not of the form."""
    aliases, taken = {}, set(words)
    for word in sorted([word for word in words if not form.fullmatch(word)]):
        aliases[word] = next(alias for attempt in count() if (alias := make(word, attempt)) not in taken)
        taken.add(aliases[word])
    return aliases


def _name(name: str, attempt: int) -> str:
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if not attempt and _NAME.fullmatch(plain):
        return plain
    if len(plain) > 54:  # a long name is a namespace and then a verb, so both ends tell
        plain = f"{plain[:20]}_{plain[-33:]}"
    return f"{plain}_{_digest(name, attempt)}"


def _digest(word: str, attempt: int) -> str:
    return sha256(f"{attempt}{word!a}".encode()).hexdigest()[:9]
