"""Writes a call with all its steps, in one transaction."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import date
from typing import Any
from weakref import WeakKeyDictionary

from modelhook import (
    Attempt,
    Call,
    Media,
    Message,
    Rejection,
    Step,
    ToolCall,
    ToolResult,
    ToolRun,
    Usage,
    cost_of,
)

from .._tree import Node
from . import words
from .connections import Database, Row, Session
from .pieces import Chain, Packer, shared_start
from .secrets import Secrets
from .tables import COUNTS, Calls, Pieces, Search, Spending

_PREVIEW = 160
_LONG = 20  # the messages of a conversation this long are remembered, so its next call hashes only new ones
_MOST_REMEMBERED = 16

_remembered: dict[int, Chain] = {}
_unfinished = WeakKeyDictionary[Node, bool]()


def record(database: Database, node: Node, so_far: Sequence[Message] | None) -> None:
    """`so_far` is the conversation of a call that has not ended."""
    known = _remembered.pop(id(node.given[1]), None) if len(node.given) > 1 else None
    if known and (count := shared_start(known[0], node.given)):
        known = known[0][:count], known[1][:count]
    else:
        known = None
    while True:
        draft = _Draft(node, so_far, known)
        with database.transaction("log") as session:
            if known and not session.column(Pieces.select(Pieces.id).where(Pieces.id == known[1][-1])):
                known = None  # they have been deleted since
                continue
            draft.write(session, replacing=node in _unfinished)
        break
    if so_far is not None:
        _unfinished[node] = True
    if len(draft.chain[0]) >= _LONG:
        _remembered[id(draft.chain[0][1])] = draft.chain
        for key in list(_remembered)[:-_MOST_REMEMBERED]:
            _remembered.pop(key, None)


class _Draft:
    def __init__(self, node: Node, so_far: Sequence[Message] | None, known: Chain | None) -> None:
        assert isinstance(node.step, Call)
        self._call, self._so_far = node.step, so_far
        self._secrets = Secrets()
        self._packer = Packer(self._secrets)
        self._packer.chains += [known] if known else []
        self._needs: list[str] = []
        self._texts: list[str] = []
        self._elsewhere: set[int] = set()
        self.chain: Chain = (), []
        self._learn(node)
        self._tree = self._step(node)
        self._steps = self._packer.piece(
            self._secrets.from_json(json.dumps(self._tree)).encode(), self._needs
        )
        self._packer.link(self._call.id, [self._steps])
        self._words = words.indexed(map(self._secrets.from_text, self._texts), self._tree["metadata"])
        by_model = defaultdict(list)
        for usage in list(self._call.spent):
            if id(usage) not in self._elsewhere:
                by_model[usage.model or self._call.model.id].append(usage)
        self._day = date.fromtimestamp(self._call.started_at).isoformat()
        self._spending = [
            {"day": self._day, "model": storable(model), "requests": len(spent), **_totals(spent)}
            for model, spent in by_model.items()
        ]

    def write(self, session: Session, replacing: bool) -> None:
        tree = self._tree
        if replacing:
            for number in session.column(
                Calls.delete().where(Calls.id == tree["id"]).returning(Calls.number)
            ):
                session.change(Search.delete().where(Search.rowid == number))
                session.change(Spending.delete().where(Spending.day == self._day, Spending.call == number))
        row = tree | {"head": tree["messages"], "steps": self._steps}
        row |= {name: row[name] and storable(row[name][:500]) for name in ("name", "model", "error")}
        if (number := session.insert_one(Calls, row, "number")) is not None:  # else another observer wrote it
            self._packer.write(session)
            session.insert(Search, [{"rowid": number, "words": self._words}])
            session.insert(Spending, [each | {"call": number} for each in self._spending])

    def _learn(self, node: Node) -> None:
        if isinstance(step := node.step, Call | Attempt):
            self._secrets.learn_provider(step.model, step.registry)
            self._secrets.learn(
                step.metadata if isinstance(step, Call) else step.request and step.request.options
            )
        if node.apart and step is not self._call and isinstance(step, Call):
            self._elsewhere.update(map(id, step.spent))
        for each in list(node.inside):
            self._learn(each)

    def _step(self, node: Node) -> Row:
        step, error = node.step, node.step.error
        row: Row = {"id": step.id, "started_at": step.started_at, "seconds": step.seconds}
        row["status"] = _status(step)
        row["error"] = None
        if error is not None and not step.paused:
            row["error"] = self._secrets.from_text(f"{type(error).__name__}: {error}".removesuffix(": "))
            self._texts.append(row["error"])
        if isinstance(step, Attempt):
            return row | self._attempt(step)
        if isinstance(step, Rejection):
            return row | {"step": "rejection", "message": self._pack(step.message), "problem": step.problem}
        if isinstance(step, ToolRun):
            result = step.result and self._pack(Message.tool(step.result))
            call = self._pack(Message.model(step.call))
            row |= {"step": "tool", "call": call, "result": result, "refused": step.refused}
        elif isinstance(step, Call):
            row |= self._whole(step, node.given)
        return row | {"steps": [self._step(each) for each in list(node.inside) if not each.apart]}

    def _whole(self, call: Call, given: Sequence[Message]) -> Row:
        messages = self._so_far if call is self._call and self._so_far is not None else call.messages
        head = self._chain(messages)
        if call is self._call and head:
            self.chain = self._packer.chains[-1]
        start = len(given) - 1
        while start > 0 and (given[start].role != "user" or given[start].automatic):
            start -= 1
        exchange = messages[max(start, 0) :]
        system = [each for each in messages[:1] if each.role == "system"]
        self._texts += [text for each in (*exchange, *system) for text in _texts_in(each)]
        self._texts.append(call.name or "")
        answered = exchange and exchange[-1].role == "model"
        return {
            "step": "call",
            "kind": call.kind,
            "model": call.model.id,
            "name": call.name and self._secrets.from_text(call.name),
            "metadata": self._secrets.from_settings(call.metadata),
            "messages": head,
            "given": self._chain(given),
            "prompt": self._preview(exchange[0]) if exchange else "",
            "answer": self._preview(exchange[-1]) if answered else "",
            "adjustments": [[each.kind, each.message] for each in dict.fromkeys(call.adjustments)],
            **_totals(list(call.spent)),
        }

    def _attempt(self, attempt: Attempt) -> Row:
        request, finish = attempt.request, attempt.finish
        tools = [
            {"name": each.name, "description": each.description, "parameters": each.parameters}
            for each in (request.tools if request else ())
        ]
        return {
            "step": "attempt",
            "model": attempt.model.id,
            "server": attempt.server,
            "sent": self._chain(request.messages) if request else None,
            "options": self._secrets.from_settings(request.options if request else {}),
            "tools": self._data(tools),
            "server_tools": [each.name for each in request.server_tools] if request else [],
            "tool_choice": request and request.tool_choice,
            "output_schema": self._data(request and request.output_schema),
            "message": self._pack(attempt.message) if attempt.message and attempt.message.parts else None,
            "finish_reason": finish and finish.reason,
            "response_id": finish and finish.response_id,
            "response_model": finish and finish.response_model,
            "details": attempt.usage.details,
            **_totals(attempt.spent),
        }

    def _pack(self, message: Message) -> str:
        return self._packer.pack([message], self._needs)

    def _chain(self, messages: Sequence[Message]) -> str | None:
        if head := self._packer.chain(messages):
            self._needs.append(head)
        return head

    def _data(self, data: Any) -> str | None:
        if not data:
            return None
        text = self._secrets.from_json(json.dumps(data, default=str))
        self._needs.append(self._packer.piece(text.encode()))
        return self._needs[-1]

    def _preview(self, message: Message) -> str:
        text = message.text or " ".join(f"[{each.name or each.mime_type}]" for each in message.media)
        return storable(self._secrets.from_text(text[: _PREVIEW + 4000])[:_PREVIEW])


def storable(text: str) -> str:
    """Neither database takes a lone surrogate, and PostgreSQL takes no NUL."""
    return text.encode(errors="replace").decode().replace("\0", "?")


def _status(step: Step) -> str:
    if step.seconds is None:
        return "unfinished"
    if step.error is None:
        return "ok"
    if step.paused:
        return "paused"
    return "error" if isinstance(step.error, Exception) else "cancelled"


def _totals(spent: Sequence[Usage]) -> Row:
    total, cost = sum(spent, Usage()), cost_of(spent)
    counts = {name: getattr(total, name) for name in COUNTS}
    picodollars = None if cost is None else round(cost.scaleb(12))
    return counts | {"estimated": int(total.estimated), "picodollars": picodollars}


def _texts_in(message: Message) -> Iterator[str]:
    yield message.text
    for part in message.parts:
        if isinstance(part, ToolCall):
            yield from _strings([part.name, part.arguments])
        elif isinstance(part, ToolResult):
            yield from _strings(part.content)
        elif isinstance(part, Media):
            yield part.name or ""
            if part.is_text and part.data:
                yield part.data[:1_000_000].decode(errors="replace")


def _strings(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list | tuple):
        for each in data.values() if isinstance(data, dict) else data:
            yield from _strings(each)
    elif data is not None:
        yield str(data)
