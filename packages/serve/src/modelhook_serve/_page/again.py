"""Runs a recorded call again on a served model. No tool runs: each gives back what it gave then."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from starlette.requests import Request

import modelhook
from modelhook import Call, GenerationConfig, Message, Observer, Step, Tool, ToolCall, ToolOutput, ToolResult
from modelhook_history import AttemptRecord, CallRecord, as_data

from .._call.exchange import Exchange, Offer
from .._web.errors import Refusal

_KEPT = ("timeout", "max_turns", "output_retries", "registry", "metadata")


async def run_again(record: CallRecord, offer: Offer, request: Request) -> dict[str, Any]:
    """It starts from what the first model was sent, so what middleware took out then stays out."""
    attempts = [each for each in record.steps if isinstance(each, AttemptRecord) and each.sent]
    sent = attempts[0].sent if attempts else record.given
    prompts = [at for at, each in enumerate(sent) if each.role == "user" and not each.automatic]
    if record.kind != "generate" or not prompts:
        raise Refusal(400, "invalid_input", "Only a call that generated a reply to a prompt can run again.")

    exchange = Exchange(_bare(offer), request, "", history=sent[: prompts[-1] + 1])
    exchange.options = {"name": "run again", "metadata": {"again": record.id, "tools": "replayed"}}
    left_out = _copy_settings(attempts, exchange) if attempts else []
    exchange.middleware.append(noted := _Outermost())  # type: ignore[arg-type]
    start = time.monotonic()
    async with exchange.answered(lambda chunk: None, None):
        cost = modelhook.cost_of(exchange.spent)
    return {
        "id": noted.id,
        "seconds": time.monotonic() - start,
        "messages": as_data(exchange.steps),
        "not_run": as_data(exchange.waiting),
        "finish": exchange.finish,
        "usage": as_data(exchange.usage),
        "cost": as_data(cost),
        "notes": [*left_out, *(each.message for each in exchange.adjustments)],
    }


def _bare(offer: Offer) -> Offer:
    """The served model with its limits and middleware, and without its system prompt and tools."""
    served = copy.copy(offer.served)
    served.system, served.tools, served.approved = None, [], set()
    served.options = {name: value for name, value in served.options.items() if name in _KEPT}
    return replace(offer, served=served)


def _copy_settings(attempts: Sequence[AttemptRecord], exchange: Exchange) -> list[str]:
    """Returns what is left out. A provider's own options are, since some of them can start tools there."""
    first, notes = attempts[0], []
    shared = GenerationConfig.model_fields.keys() & exchange.offer.served.model.config_type.model_fields
    for name, value in first.options.items():
        if name in shared:
            exchange.config[name] = value
        else:
            notes.append(f"The option {name} was left out.")
    notes += [f"The built-in tool {name} was left out." for name in first.server_tools]
    declared = {tool["name"]: tool for each in attempts for tool in each.tools}
    history = len(exchange.history)
    runs = _runs_in([each.sent[history:] for each in attempts])
    exchange.tools = [_Replay(runs.get(name, [])).as_tool(tool) for name, tool in declared.items()]
    if first.tool_choice and exchange.tools and first.tool_choice not in first.server_tools:
        exchange.options["tool_choice"] = first.tool_choice
    if schemas := [each.output_schema for each in attempts if each.output_schema]:
        exchange.options["output"] = schemas[0]
    return notes


def _runs_in(conversations: Sequence[Sequence[Message]]) -> dict[str, list[tuple[ToolCall, ToolResult]]]:
    """The calls with their results, by the tool's name."""
    by_id: dict[str, tuple[ToolCall, ToolResult]] = {}
    for messages in conversations:
        calls = {call.id: call for each in messages for call in each.tool_calls}
        results = [result for each in messages for result in each.tool_results if result.id in calls]
        by_id |= {result.id: (calls[result.id], result) for result in results}
    runs: dict[str, list[tuple[ToolCall, ToolResult]]] = {}
    for call, result in by_id.values():
        runs.setdefault(call.name, []).append((call, result))
    return runs


@dataclass
class _Replay:
    """Gives each recorded result once, for the same arguments. Any other call pauses the run for good."""

    runs: list[tuple[ToolCall, ToolResult]]
    taken: dict[str, ToolResult] = field(default_factory=dict)

    def as_tool(self, declared: dict[str, Any]) -> Tool:
        return Tool(**declared, function=self._give, confirm=self._is_new)

    def _is_new(self, call: ToolCall) -> bool:
        for at, (recorded, result) in enumerate(self.runs):
            if call.id not in self.taken and recorded.arguments == call.arguments:
                self.taken[call.id] = result
                del self.runs[at]
                break
        return call.id not in self.taken

    async def _give(self, _context: modelhook.ToolContext, **arguments: Any) -> ToolOutput:
        result = self.taken[_context.call.id]
        return ToolOutput(result.content, result.media, is_error=result.is_error)


class _Outermost(Observer):
    id: str | None = None

    def started(self, step: Step) -> None:
        if isinstance(step, Call) and self.id is None:
            self.id = step.id
