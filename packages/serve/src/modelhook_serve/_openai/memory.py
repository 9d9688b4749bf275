"""Gives back what a client never saw or dropped: the server's tool steps, thinking and provider data.

A reply is known again by the token in the ids that we gave it. A chat completion's text comes back with no
id, so it is known by what was said. Only a client that names its `user` may have changed some of that, since
otherwise the reply could be another person's.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import modelhook
from modelhook import Message, Text, Thinking, ToolCall, ToolResult

from .._call.exchange import Exchange
from .._call.steps import answered, is_plain, open_calls, said, words
from .._call.store import digest
from .._web.errors import Refusal, invalid

OUR_ID = re.compile(r"[a-z]+_([0-9a-f]{24})_(\d{1,6})")
_TELLING_LENGTH = 64  # a user's reply this long is known without the older messages, which may be trimmed
_AMBIGUOUS = "ambiguous"


@dataclass(slots=True)
class Heard:
    """A message as the client sent it."""

    message: Message
    path: str
    id: str = ""

    @property
    def token(self) -> str | None:
        ids = (*(call.id for call in self.message.tool_calls), self.id)
        return next((found[1] for each in ids if (found := OUR_ID.fullmatch(each))), None)


class Memory:
    def __init__(self, exchange: Exchange, heard: list[Heard], user: str) -> None:
        self._exchange, self._heard, self._user = exchange, heard, user
        self._store = exchange.offer.store

    async def recall(self) -> None:
        """Sets the exchange's history."""
        history, heard = self._exchange.history, self._heard
        keys: dict[int, str] = {}
        if any(each.message.role == "model" for each in heard):
            for index, (each, marks) in enumerate(zip(heard, self._marks(), strict=False)):
                if each.message.role == "model" and (each.token or not each.message.tool_calls):
                    keys[index] = f"turn/{each.token}" if each.token else _said_key(marks, each.message.text)
        stored = await self._store.get_many(keys.values())
        ids: dict[str, str] = {}
        for answering, group in groupby(enumerate(heard), lambda pair: pair[1].message.role == "tool"):
            if answering:
                history[-2:] = answered(history[-2:], _results([each for _, each in group], history, ids))
                continue
            for index, each in group:
                _check_answered(history, ids)
                steps, ids = _restored(each.message, stored.get(keys.get(index, "")), self._exchange)
                history += steps
        _check_answered(history, ids)

    async def keep(self, token: str, text: str, *, has_id: bool) -> None:
        """`text` is what the client is given. With `has_id`, it also gets an id that it may send back."""
        steps, calls = self._exchange.steps, self._exchange.calls
        plain = is_plain(steps)
        if plain and (calls or not self._exchange.offer.served.tools):
            return
        hidden = digest(*_hidden(steps))
        record = f"{hidden} {digest(words(text))} {'' if plain else modelhook.dump_messages(steps)}"
        if not plain and (calls or has_id):
            await self._store.put(f"turn/{token}", record)
        if not calls:
            *_, marks = self._marks()
            key = _said_key(marks, text)
            if not await self._store.add(key, record):  # if two read alike, neither gets its steps back
                same = (await self._store.get(key) or hidden).startswith(hidden)
                await self._store.put(key, record if same else _AMBIGUOUS)

    def _marks(self) -> Iterator[tuple[str, str]]:
        """Before each message and after the last, digests of the conversation and of its latest message.

        For a named user, system messages are left out, since many clients write the time into them.
        """
        whole = latest = digest(self._user)
        for each in self._heard:
            yield whole, latest if self._user else whole
            if (message := each.message).role != "system" or not self._user:
                media = [part.data or part.url or "" for part in message.media]
                ids = [part.id for part in message.tool_results]
                latest = digest(self._user, message.role, words(message.text), *media, *ids)
                whole = digest(whole, latest)
        yield whole, latest if self._user else whole


def _said_key(marks: tuple[str, str], text: str) -> str:
    text = words(text)
    return f"said/{digest(marks[len(text) >= _TELLING_LENGTH], text)}"


def _hidden(steps: Sequence[Message]) -> Iterator[str]:
    """What the client cannot see, without the ids and signatures that differ from run to run."""
    for part in (part for each in steps for part in each.parts):
        if isinstance(part, Thinking):
            yield part.text
        elif not isinstance(part, Text):
            yield repr(
                [getattr(part, name, None) for name in ("name", "arguments", "content", "data", "media")]
            )


def _restored(
    message: Message, record: str | None, exchange: Exchange
) -> tuple[list[Message], dict[str, str]]:
    """The steps behind a client's message, and the ids of their open calls by the ids that the client has."""
    theirs = message.tool_calls
    as_sent = [message] if message.parts else [], {call.id: call.id for call in theirs}
    if not record or record == _AMBIGUOUS:
        return as_sent
    _, text, saved = record.split(" ", 2)
    if not saved or (words(message.text) and digest(said([message])) != text):  # the client has edited it
        return as_sent
    steps = exchange.restored(saved)
    ours = open_calls(steps)
    numbers = [int(found[2]) if (found := OUR_ID.fullmatch(call.id)) else -1 for call in theirs]
    if sorted(numbers) != list(range(len(ours))):
        return as_sent
    paired = {ours[number].id: call for number, call in zip(numbers, theirs, strict=True)}
    if paired:
        last = -2 if steps[-1].role == "tool" else -1
        parts = [
            replace(part, name=paired[part.id].name, arguments=paired[part.id].arguments)
            if isinstance(part, ToolCall) and part.id in paired
            else part
            for part in steps[last].parts
        ]
        steps[last] = replace(steps[last], parts=tuple(parts))
    return steps, {call.id: own for own, call in paired.items()}


def _results(group: list[Heard], history: list[Message], ids: dict[str, str]) -> list[ToolResult]:
    calls = {call.id: call for call in open_calls(history)}
    results = []
    for each in group:
        [result] = each.message.tool_results
        if (call := calls.pop(ids.get(result.id, ""), None)) is None:
            raise invalid(
                each.path, f"answers {result.id[:100]!r}, which is no open call of the turn before."
            )
        results.append(replace(result, id=call.id, name=call.name))
    return results


def _check_answered(history: list[Message], ids: dict[str, str]) -> None:
    """The core would run an open call, so a client's history may hold none."""
    for call in open_calls(history):
        shown = next((theirs for theirs, own in ids.items() if own == call.id), call.id)
        raise Refusal(400, "invalid_input", f"The tool call {shown[:100]!r} has no result in the request.")
