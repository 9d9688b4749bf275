"""What a history gives back."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal, TypedDict

from modelhook import Adjustment, Approve, Decline, Message, ToolCall, ToolResult, Usage, dump_messages

Status = Literal["ok", "error", "paused", "cancelled", "unfinished"]
Answer = bool | Approve | Decline


class Filters(TypedDict, total=False):
    """The keyword arguments that choose calls. A call must match all that are given."""

    text: str | None
    """Words that the call holds, in any order. Case and accents do not count."""
    model: str | None
    """The model that was asked for, as "provider/name"."""
    name: str | None
    """The call's `name=`."""
    status: Status | None
    since: date | datetime | None
    """The earliest start. A date, or a time with no zone, is in local time."""
    until: date | datetime | None
    """The latest start. A date includes all of that day."""
    metadata: Mapping[str, Any] | None
    """Values in the call's `metadata=`, compared as text."""


@dataclass(frozen=True, kw_only=True)
class StepRecord:
    """A stored call, or a part of one."""

    id: str
    started_at: datetime
    seconds: float | None
    status: Status
    error: str | None
    """The type and text of what ended it early."""


@dataclass(frozen=True, kw_only=True)
class CallSummary(StepRecord):
    """One line of a listing. Its `usage` and `cost` include the calls inside it."""

    kind: str
    """One of "generate", "embed", "rerank" and "live"."""
    model: str
    name: str | None
    prompt: str
    """The start of the last prompt."""
    answer: str
    """The start of the answer."""
    usage: Usage
    cost: Decimal | None


@dataclass(frozen=True, kw_only=True)
class CallRecord(CallSummary):
    """A whole call."""

    metadata: dict[str, Any]
    given: list[Message]
    """The conversation that the call began with. Pass it as `messages=` to ask another model."""
    messages: list[Message]
    """The conversation as the call left it."""
    adjustments: list[Adjustment]
    steps: list[StepRecord]
    """Its attempts, tool runs and rejections, and calls made by middleware, in the order of their starts."""


@dataclass(frozen=True, kw_only=True)
class AttemptRecord(StepRecord):
    """One request to a model."""

    model: str
    server: str | None
    sent: list[Message]
    """The messages that the plugin got, after middleware."""
    options: dict[str, Any]
    tools: list[dict[str, Any]]
    """The `name`, `description` and `parameters` of each tool that was offered."""
    server_tools: list[str]
    tool_choice: str | None
    output_schema: dict[str, Any] | None
    message: Message | None
    """As much of the reply as arrived."""
    finish_reason: str | None
    response_id: str | None
    response_model: str | None
    usage: Usage
    cost: Decimal | None


@dataclass(frozen=True, kw_only=True)
class ToolRecord(StepRecord):
    """What became of one tool call."""

    call: ToolCall
    result: ToolResult | None
    refused: str | None
    steps: list[StepRecord]
    """The calls that the tool made."""


@dataclass(frozen=True, kw_only=True)
class RejectionRecord(StepRecord):
    """A reply that did not match `output=`."""

    message: Message
    problem: str


STEP_TYPES: dict[str, type[StepRecord]] = {
    "call": CallRecord,
    "attempt": AttemptRecord,
    "tool": ToolRecord,
    "rejection": RejectionRecord,
}


@dataclass(frozen=True, kw_only=True)
class DayUsage:
    """What one model spent on one day."""

    day: date
    """The date on the machine that made the calls."""
    model: str
    requests: int
    usage: Usage
    cost: Decimal | None
    """None if the price of any request was not known."""


@dataclass(frozen=True, kw_only=True)
class Pending:
    """A tool call that waits for approval."""

    conversation: str
    call: ToolCall
    answer: Answer | None
    """What `History.answer` has stored for it."""


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """The state of a stored conversation. `History.messages` reads its text."""

    id: str
    model: str
    updated_at: datetime
    length: int
    """How many messages it has."""
    status: Literal["done", "running", "waiting", "interrupted"]
    """It is "running" in a live process, "waiting" for approval, or "interrupted" until it is resumed."""
    pending: list[Pending]


def as_data(value: Any) -> Any:
    """Records as JSON data, for `modelhook.dump_json`. Each step names its type under "step"."""
    if isinstance(value, Message):
        return json.loads(dump_messages([value]))["messages"][0]
    if isinstance(value, ToolCall):
        return {"id": value.id, "name": value.name, "arguments": value.arguments}
    if isinstance(value, ToolResult):
        return as_data(Message.tool(value))["parts"][0]
    if isinstance(value, list):
        return list(map(as_data, value))
    if is_dataclass(value):
        step = next(({"step": name} for name, cls in STEP_TYPES.items() if type(value) is cls), {})
        return step | {each.name: as_data(getattr(value, each.name)) for each in fields(value)}
    if isinstance(value, date):
        return value.isoformat()
    return f"{value:f}" if isinstance(value, Decimal) else value
