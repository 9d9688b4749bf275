"""Checks a conversation, and pairs each tool call with its result."""

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby, takewhile

from .._base.errors import InputError
from .events import Adjustment
from .messages import Message, Prompt
from .parts import (
    Citation,
    Media,
    Opaque,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
)

_PARTS_BY_ROLE: dict[str, set[type]] = {
    "system": {Text},
    "user": {Text, Media, Opaque},
    "model": {Text, Thinking, Media, ToolCall, ServerToolCall, ServerToolResult, Opaque},
    "tool": {ToolResult},
}
_Renamed = dict[tuple[str, str], deque[str]]  # the new ids, by a call's name and old id
ASK_FOR_JSON = Message("user", (Text("Give that answer as JSON."),), automatic=True)
_DROPPED = "The user moved on, so this call was not run."
_LEFT_HALFWAY = (
    "The user moved on before this call finished. What awaited approval was not run, but its earlier steps "
    "may have taken effect."
)
_NEW_SYSTEM = Adjustment("system_replaced", "system= took the place of the conversation's system message.")


def conversation(
    system: str | None, given: Iterable[Message] | None, prompt: Prompt | None, notes: list[Adjustment]
) -> list[Message]:
    """The arguments of a call as one checked conversation."""
    messages = checked([*listed(given), *([] if prompt is None else [Message.user(prompt)])])
    if system:
        first = Message.system(system)
        if messages and messages[0].role == "system" and messages.pop(0) != first:
            notes.append(_NEW_SYSTEM)
        messages.insert(0, first)
    return messages


def listed(given: Iterable[Message] | None) -> list[Message]:
    if given is not None and (isinstance(given, str) or not isinstance(given, Iterable)):
        raise InputError(f"A conversation is a list of Message objects, not {type(given).__name__}.")
    return [] if given is None else list(given)


def is_prompt(message: Message) -> bool:
    """Whether an exchange starts here."""
    return message.role == "user" and not message.automatic


def check_answerable(history: Sequence[Message]) -> None:
    last = history[-1] if history else None
    if last is None or last.role == "system" or (last.role == "model" and not last.tool_calls):
        raise InputError("There is nothing to answer. Give a prompt.")
    if all(type(part) is Text and not part.text for part in last.parts):
        raise InputError("The prompt is empty.")


def checked(messages: Sequence[Message]) -> list[Message]:
    """The conversation with each turn's results in one message, in call order.

    Only the last model turn may have calls without results.
    """
    calling = False
    for number, message in enumerate(messages, 1):
        if not isinstance(message, Message):
            raise InputError(f"messages= holds Message objects, not {type(message).__name__}.")
        allowed = _PARTS_BY_ROLE.get(message.role)
        if allowed is None:
            raise InputError(f"{message.role!r} is not a role. Use system, user, model or tool.")
        if not message.parts:
            raise InputError(f"Message {number} ({message.role}) is empty.")
        for part in message.parts:
            if (kind := type(part)) not in allowed:
                raise InputError(f"A {message.role} message cannot hold {kind.__name__}.")
            if kind is ToolCall or kind is ToolResult:
                calling = True
    return _paired(messages) if calling else list(messages)


def _paired(messages: Sequence[Message]) -> list[Message]:
    history: list[Message] = []
    ids: set[str] = set()
    renamed: _Renamed = {}
    for answering, group in groupby(messages, lambda message: message.role == "tool"):
        if answering:
            answer = _joined(list(group))
            add_results(history, _renaming_results(answer, renamed) if renamed else answer)
            continue
        for message in group:
            if calls := open_calls(history):
                raise InputError(
                    f"The call to {calls[0].name} has no result. Answer it with "
                    "Message.tool(call.result(...)), or resume with no new prompt to have it run."
                )
            given = [call.id for call in message.tool_calls]
            renamed = {}
            if given and (not all(given) or len(set(given)) < len(given)):
                ids = ids or call_ids(messages)
                message, renamed = _renaming_calls(message, ids)
            history.append(message)
    return history


def _joined(answers: Sequence[Message]) -> Message:
    if len(answers) == 1:
        return answers[0]
    parts = tuple(part for each in answers for part in each.parts)
    citations = tuple(citation for each in answers for citation in each.citations)
    return Message("tool", parts, citations, spent=tuple(usage for each in answers for usage in each.spent))


def call_ids(messages: Iterable[Message]) -> set[str]:
    return {part.id for message in messages for part in message.parts if type(part) is ToolCall}


def with_own_id(call: ToolCall, taken: set[str], guarded: bool = False) -> ToolCall:
    """Gives a call an id that no other has, so that no result can pass to another.

    An approval goes by id, so a `guarded` call's new id is one that no conversation can have had.
    """
    if guarded and (not call.id or call.id in taken):
        call = replace(call, id=f"call_{os.urandom(12).hex()}")
    number = len(taken)
    while not call.id or call.id in taken:  # numbered, not random, so that a rerun sends the same bytes
        call = replace(call, id=f"call_{(number := number + 1)}")
    taken.add(call.id)
    return call


def _renaming_calls(message: Message, taken: set[str]) -> tuple[Message, _Renamed]:
    """For a turn written by hand, whose calls have no ids or share one. Its results then match in order."""
    renamed: _Renamed = defaultdict(deque)
    parts = list(message.parts)
    for index, part in enumerate(parts):
        if isinstance(part, ToolCall):
            parts[index] = call = with_own_id(part, taken)
            renamed[part.name, part.id].append(call.id)
    return replace(message, parts=tuple(parts)), renamed


def _renaming_results(message: Message, renamed: _Renamed) -> Message:
    results = [
        replace(result, id=ids.popleft()) if (ids := renamed.get((result.name, result.id))) else result
        for result in message.tool_results
    ]
    return replace(message, parts=tuple(results))


def open_calls(history: Sequence[Message]) -> list[ToolCall]:
    """The last model turn's calls that have no result, and those of agents that have not finished."""
    if not history or history[-1].role != "tool":
        return history[-1].tool_calls if history else []
    answered = {result.id for result in history[-1].tool_results if result.progress is None}
    return [call for call in history[-2].tool_calls if call.id not in answered]


def add_results(history: list[Message], message: Message) -> None:
    """Merges a tool message into the answer to the last model turn."""
    if history and history[-1].role == "tool":
        message = _joined([history.pop(), message])
    calls = {call.id: call for call in history[-1].tool_calls} if history else {}
    results: dict[str, ToolResult] = {}
    for result in message.tool_results:
        call, earlier = calls.get(result.id), results.get(result.id)
        if call is None or call.name != result.name or (earlier and earlier.progress is None):
            raise InputError(f"The result of {result.name} (id {result.id!r}) answers no open tool call.")
        results[result.id] = result
    parts = tuple(results[each] for each in calls if each in results)
    history.append(message if parts == message.parts else replace(message, parts=parts))


def drop_open_calls(history: list[Message]) -> None:
    """Answers the open calls, so that a new prompt can follow."""
    begun = {result.id for result in history[-1].tool_results} if history else set()
    results = [
        call.result(_LEFT_HALFWAY if call.id in begun else _DROPPED, is_error=True)
        for call in open_calls(history)
    ]
    if results:
        add_results(history, Message.tool(*results))


def turns_in(history: Sequence[Message]) -> int:
    """How many model turns the conversation has had, trimmed ones included."""
    numbers = [message.turn for message in history if message.role == "model"]
    return max([len(numbers), *numbers])


def last_exchanges(history: list[Message], count: int) -> list[Message]:
    """Cuts only before a prompt, so that no call is parted from its result."""
    starts = [index for index, message in enumerate(history) if is_prompt(message)] + [len(history)]
    cut = starts[-count - 1] if len(starts) > count + 1 else 0
    return [message for message in history[:cut] if message.role == "system"] + history[cut:]


def since_prompt(history: Sequence[Message]) -> list[Message]:
    return list(takewhile(lambda message: not is_prompt(message), reversed(history)))[::-1]


def citations(history: Sequence[Message], last: Message) -> list[Citation]:
    """The last model turn's citations, then the other sources found since the prompt, without spans."""
    earlier = [each for message in since_prompt(history) if message is not last for each in message.citations]
    if not earlier:
        return list(last.citations)
    cited = {replace(each, start=None, end=None) for each in last.citations}
    sources = dict.fromkeys(replace(each, start=None, end=None) for each in earlier)
    return [*last.citations, *(source for source in sources if source not in cited)]
