"""Checks a conversation, and pairs each tool call with its result."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ._errors import InputError
from ._events import Adjustment
from ._messages import Message, Prompt
from ._parts import Media, Opaque, ServerToolCall, ServerToolResult, Text, Thinking, ToolCall, ToolResult

_PARTS_BY_ROLE: dict[str, set[type]] = {
    "system": {Text},
    "user": {Text, Media, Opaque},
    "model": {Text, Thinking, Media, ToolCall, ServerToolCall, ServerToolResult, Opaque},
    "tool": {ToolResult},
}
_NEW_SYSTEM = Adjustment("system_replaced", "system= took the place of the conversation's system message.")


def conversation(
    system: str | None, given: Iterable[Message] | None, prompt: Prompt | None, notes: list[Adjustment]
) -> list[Message]:
    """The arguments of a call as one checked conversation."""
    if isinstance(given, Message | str):
        raise InputError("messages= takes a list of Message objects.")
    messages = checked([*(given or ()), *([] if prompt is None else [Message.user(prompt)])])
    if system:
        first = Message.system(system)
        if messages and messages[0].role == "system" and messages.pop(0) != first:
            notes.append(_NEW_SYSTEM)
        messages.insert(0, first)
    return messages


def check_answerable(history: Sequence[Message]) -> None:
    last = history[-1] if history else None
    if last is None or last.role == "system" or (last.role == "model" and not last.tool_calls):
        raise InputError("There is nothing to answer. Give a prompt.")
    if all(type(part) is Text and not part.text for part in last.parts):
        raise InputError("The prompt is empty.")


def checked(messages: Iterable[Message]) -> list[Message]:
    """The conversation with each turn's results in one message, in call order.

    Only the last model turn may have calls without results.
    """
    history: list[Message] = []
    calling = False
    for message in messages:
        if not isinstance(message, Message):
            raise InputError(f"messages= holds Message objects, not {type(message).__name__}.")
        allowed = _PARTS_BY_ROLE.get(message.role)
        if allowed is None:
            raise InputError(f"{message.role!r} is not a role. Use system, user, model or tool.")
        if not message.parts:
            raise InputError(f"Message {len(history) + 1} ({message.role}) is empty.")
        if calling and message.role != "tool":
            calling = False
            if calls := open_calls(history):
                raise InputError(
                    f"The call to {calls[0].name} has no result. Answer it with "
                    "Message.tool(call.result(...)), or resume with no new prompt to have it run."
                )
        for part in message.parts:
            if type(part) not in allowed:
                raise InputError(f"A {message.role} message cannot hold {type(part).__name__}.")
            if type(part) is ToolCall:
                calling = True
        if message.role == "tool":
            add_results(history, message)
        else:
            history.append(message)
    return history


def open_calls(history: Sequence[Message]) -> list[ToolCall]:
    """The last model turn's calls that have no result."""
    if not history or history[-1].role != "tool":
        return history[-1].tool_calls if history else []
    answered = {result.id for result in history[-1].tool_results}
    return [call for call in history[-2].tool_calls if call.id not in answered]


def add_results(history: list[Message], message: Message) -> None:
    """Merges a tool message into the answer to the last model turn."""
    waiting = {call.id: call for call in open_calls(history)}
    for result in message.tool_results:
        call = waiting.pop(result.id, None)
        if call is None or call.name != result.name:
            raise InputError(f"The result of {result.name} (id {result.id!r}) answers no open tool call.")
    if history[-1].role == "tool":
        earlier = history.pop()
        message = Message("tool", earlier.parts + message.parts, earlier.citations + message.citations)
    if len(message.parts) > 1:
        order = {call.id: index for index, call in enumerate(history[-1].tool_calls)}
        message = replace(message, parts=tuple(sorted(message.tool_results, key=lambda each: order[each.id])))
    history.append(message)
