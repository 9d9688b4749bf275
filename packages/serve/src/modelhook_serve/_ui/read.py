"""UI messages as a conversation. What the server stored of a reply counts over the client's copy."""

import re
from dataclasses import dataclass, field, replace

from modelhook import Decline, Message, Part, Text, ToolCall, ToolResult

from .._call.exchange import Exchange
from .._call.steps import NOT_RUN, answered, dropped, open_calls, said
from .._web.errors import Refusal, invalid, unsupported
from .._web.fields import Fields, media_at

OUR_ID = re.compile(r"msg_[0-9a-f]{24}")
WAITING = "Waiting for an approval."  # stands in for an output, and is never given to the model
_APPROVAL_ID = re.compile(r"([0-9a-f]{32})\.(\d{1,6})")
_FOR_SHOW = ("reasoning", "source-", "data-", "custom")


@dataclass
class _Reply:
    """An assistant message, as the client tells it."""

    id: str
    steps: list[Message] = field(default_factory=list)
    results: dict[str, ToolResult] = field(default_factory=dict)
    """Those that the client really has, by call id."""
    answers: dict[str, bool | Decline] = field(default_factory=dict)
    """By approval id."""


async def read_messages(messages: list[Fields], exchange: Exchange, *, system: bool) -> str | None:
    """Fills in the exchange, and gives the id of the assistant message that it continues, if any."""
    if not messages:
        raise invalid("messages", "must hold at least one message.")
    told = [_message(each, system) for each in messages]
    keys = [f"message/{each.id}" for each in told if isinstance(each, _Reply) and OUR_ID.fullmatch(each.id)]
    stored = await exchange.offer.store.get_many(keys)
    last = told[-1]
    for each in told:
        if isinstance(each, Message):
            exchange.history += [each] if each.parts else []
        elif each is not last:
            exchange.history += _restored(each, stored.get(f"message/{each.id}"), exchange)
    if isinstance(last, Message):
        return None
    if last.answers:
        await _resume(last, exchange)
    else:
        exchange.steps = _restored(last, stored.get(f"message/{last.id}"), exchange)
    return last.id


def _restored(reply: _Reply, saved: str | None, exchange: Exchange) -> list[Message]:
    steps = exchange.restored(saved) if saved else []
    ids = {call.id for each in steps for call in each.tool_calls}
    if not steps or said(steps) != said(reply.steps) or not reply.results.keys() <= ids:
        return reply.steps
    steps = _with_clients_results(steps, reply, exchange)
    return dropped(steps, open_calls(steps))


def _with_clients_results(steps: list[Message], reply: _Reply, exchange: Exchange) -> list[Message]:
    theirs = [call for call in open_calls(steps) if call.name in exchange.left_to_client]
    return answered(
        steps, [replace(reply.results[c.id], name=c.name) for c in theirs if c.id in reply.results]
    )


async def _resume(reply: _Reply, exchange: Exchange) -> None:
    """The calls come from the server's record of the pause. The client gives only a yes or no for each."""
    answers = {found: each for key, each in reply.answers.items() if (found := _APPROVAL_ID.fullmatch(key))}
    pause = list(answers)[-1][1] if answers else None
    if not pause or not (saved := await exchange.offer.store.get(f"pause/{pause}")):
        raise Refusal(409, "approval_unknown", "This approval was not asked for here, or it has expired.")
    *steps, waiting = exchange.restored(saved)
    by_number = {int(found[2]): answer for found, answer in answers.items() if found[1] == pause}
    approve = {call.id: by_number[n] for n, call in enumerate(waiting.tool_calls) if n in by_number}
    exchange.steps = _with_clients_results(steps, reply, exchange)
    for call in open_calls(exchange.steps):
        if call.name in exchange.left_to_client:
            raise invalid(
                "messages", f"has no output for the call to {call.name}. Send it with the approval."
            )
    exchange.pause, exchange.options["approve"] = pause, approve


def _message(fields: Fields, system: bool) -> Message | _Reply:
    role = fields.need("role", str)
    if "parts" not in fields.left:
        raise invalid(fields.name("parts"), "is required. This endpoint takes the AI SDK's UI messages.")
    parts = fields.each("parts")
    if role == "assistant":
        return _reply(fields.take("id", str) or "", parts)
    if role != "user" and not (role == "system" and system):
        raise invalid(fields.name("role"), f"must be user{', system' if system else ''} or assistant.")
    content = [_content(each, each.need("type", str)) for each in parts]
    return Message(role, tuple(each for each in content if each))


def _content(part: Fields, kind: str) -> Part | None:
    if kind == "text":
        return Text(text) if (text := part.need("text", str)) else None
    if kind == "file":
        url = part.need("url", str)
        return media_at(url, part.name("url"), part.take("mediaType", str), part.take("filename", str))
    if kind.startswith(_FOR_SHOW):
        return None
    raise unsupported(part.name("type"), f"this server does not know parts of type {kind[:50]!r}.")


def _reply(message_id: str, parts: list[Fields]) -> _Reply:
    reply = _Reply(message_id)
    turn: list[Part] = []
    results: list[ToolResult] = []
    for part in [*parts, Fields({"type": "step-start"})]:
        kind = part.need("type", str)
        if kind == "step-start":
            reply.steps += [each for each in (Message.model(turn), Message.tool(*results)) if each.parts]
            turn, results = [], []
        elif kind == "dynamic-tool" or kind.startswith("tool-"):
            if step := _tool_step(part, kind, reply):
                turn.append(step[0])
                results.append(step[1])
        elif content := _content(part, kind):
            turn.append(content)
    return reply


def _tool_step(part: Fields, kind: str, reply: _Reply) -> tuple[ToolCall, ToolResult] | None:
    """Every call gets a result, whatever its state, so that none of them can run."""
    name = part.need("toolName", str) if kind == "dynamic-tool" else kind.removeprefix("tool-")
    state, approval, arguments = part.need("state", str), part.inner("approval"), part.take("input")
    call = ToolCall(name, arguments if isinstance(arguments, dict) else {}, part.need("toolCallId", str))
    approved = state == "approval-responded" and approval.need("approved", bool)
    if state == "approval-responded":
        reply.answers[approval.need("id", str)] = approved or Decline(approval.take("reason", str) or "")
    if part.inner("callProviderMetadata").inner("modelhook").left:  # inside an agent, or built in
        return None
    if state == "output-available" and (output := part.take("output")) != WAITING:
        reply.results[call.id] = call.result(output)
    elif state == "output-error":
        reply.results[call.id] = call.result(part.take("errorText", str), is_error=True)
    if state in ("output-denied", "approval-responded") and not approved:
        told = "The user declined this call."
    elif approved or (state.endswith("-available") and part.take("providerExecuted")):
        told = "The call was interrupted, and may have taken effect."
    else:
        told = NOT_RUN
    return call, reply.results.get(call.id) or call.result(told, is_error=True)
