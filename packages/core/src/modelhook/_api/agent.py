"""A model with its tools, as a tool for another model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

from .._base.arguments import reusable
from .._base.errors import ConfigError
from .._content.history import open_calls
from .._content.messages import Message
from .._content.parts import ToolCall
from .._content.storage import dump_messages, load_messages
from .._engine.approval import Answer, Approver, ask
from .._engine.execution import Execution, Resumable
from .._engine.output import Output
from .._engine.reply import Chunk, Reader
from .._engine.run import Run
from .._engine.scope import Scope
from .._engine.toolbox import read_tools
from .._models.model import Model, default_registry
from .._tools.errors import ApprovalRequired
from .._tools.kinds import Tool, ToolContext, ToolOutput
from .generate import Options

_TASK = "The whole request, with every name, number and detail. The agent cannot see this conversation."
_PARAMETERS = {
    "type": "object",
    "properties": {"task": {"type": "string", "minLength": 1, "description": _TASK}},
    "required": ["task"],
    "additionalProperties": False,
}


class AgentOptions(Options, total=False):
    output: Any
    confirm: bool
    sequential: bool


def agent(model: str | Model, *, description: str, **options: Unpack[AgentOptions]) -> Tool:
    """A tool that hands its one parameter, `task`, to `model` in a conversation of its own.

    It needs a `name` and a `description` for the model that uses it, and takes the options of `generate`.
    The outer call's usage, budgets, deadline and observers cover it. It also gets that call's `context`,
    `approve` and `registry`, unless it is given its own. A call inside it that needs approval pauses the
    outermost call, and resuming that call resumes the agent where it stood.
    """
    given = reusable(options)
    if not given.get("name"):
        raise ConfigError("An agent needs a name=, by which the model calls it.")
    if refused := given.keys() & {"on_change", "run_tools"}:
        raise ConfigError(f"An agent cannot take {min(refused)}=. Pass it to the outer call.")
    as_tool = {name: given.pop(name) for name in ("confirm", "sequential") if name in given}
    given["tools"] = read_tools(given.get("tools"))
    if given.get("registry") or isinstance(model, Model):
        Run(model, "?", **given)  # a wrong option is raised here, and not in the middle of a conversation
    return Tool(given["name"], description, _PARAMETERS, _Agent(model, given), **as_tool)


@dataclass(eq=False)
class _Agent(Resumable):
    model: str | Model
    options: dict[str, Any]

    async def __call__(self, task: str) -> Any:
        reply = await Run(self.model, task, **self.options).finish()
        return reply.text if self.options.get("output") is None else reply.output

    def _run(self, context: ToolContext, approve: Approver | None, scope: Scope, **own: Any) -> Run:
        own_registry = isinstance(self.model, Model) and self.model.registry is not default_registry
        inherited: dict[str, Any] = {
            "context": context.value,
            "approve": _approver(approve, context.call),
            "registry": None if own_registry else scope.call.registry,
        }
        return Run(self.model, **(inherited | self.options | own))

    async def check_answers(
        self, context: ToolContext, progress: str, approve: Approver | None, scope: Scope
    ) -> None:
        if isinstance(approve, Mapping) and open_calls(messages := load_messages(progress)):
            await self._run(context, approve, scope, messages=messages).check_answers()

    async def resume(self, execution: Execution) -> ToolOutput:
        call, results = execution.call, execution.results

        async def keep(messages: list[Message]) -> None:
            results.put(execution.interrupted(progress=dump_messages(messages)))
            if results.save is not None:
                await results.save()

        if (begun := results.get(call)) and begun.progress:
            messages = load_messages(begun.progress)
        else:
            messages = [*(self.options.get("messages") or ()), Message.user(call.arguments["task"])]
            await keep(messages)
        last, output = messages[-1], self.options.get("output")
        if last.role == "model" and not last.tool_calls:  # it was stopped just after its answer
            return ToolOutput(last.text if output is None else Output(output).parse(last.text))

        run = self._run(
            execution.context, execution.approve, execution.scope, messages=messages, on_change=keep
        )
        run.conversation.starting = results.starting
        relay = execution.reader and _Relay(execution.reader, call, execution.scope.turn)
        try:
            reply = await run.finish(relay)
        except ApprovalRequired as pause:
            pause.calls = [_inside(call, each) for each in pause.calls]
            raise
        if reply.tool_calls:
            raise ConfigError(
                f"The tool {reply.tool_calls[0].name} of the agent {call.name} has no function."
            )
        execution.scope.call.adjustments += reply.adjustments
        text = reply.text + ("\n[Cut off at the length limit.]" if reply.finish_reason == "length" else "")
        sources = [replace(each, start=None, end=None) for each in reply.citations]
        return ToolOutput(text if output is None else reply.output, reply.media, sources)


def _inside(outer: ToolCall, inner: ToolCall) -> ToolCall:
    """An inner call as the outer call's approver knows it, so that two agents' ids never meet."""
    return replace(inner, id=f"{outer.id}/{inner.id}")


def _approver(approve: Approver | None, outer: ToolCall) -> Approver | None:
    if isinstance(approve, Mapping):
        prefix = f"{outer.id}/"
        return {key.removeprefix(prefix): each for key, each in approve.items() if key.startswith(prefix)}
    if approve is None:
        return None

    async def asking(call: ToolCall) -> Answer:
        return await ask(approve, _inside(outer, call))

    return asking


@dataclass
class _Relay:
    """Shows an agent's chunks in the outer stream, apart from that stream's own text."""

    outer: Reader
    call: ToolCall
    turn: int

    def put(self, item: Chunk) -> bool:
        return self.outer.put(Chunk(turn=max(self.turn, 1), agent=self.call, inner=item))

    async def drained(self) -> None:
        await self.outer.drained()
