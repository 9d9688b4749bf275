"""Runs the call that a request asks for."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from starlette.requests import Request

import modelhook
from modelhook import Adjustment, Budget, Chunk, Citation, Message, Tool, ToolCall, Usage

from .._web.answer import Outlet
from .._web.errors import Refusal
from .budgets import DailyBudgets
from .served import ServedModel
from .steps import chunks_of, dropped, open_calls
from .store import DAY, Store, uninterrupted
from .tries import Try


@dataclass(frozen=True)
class Offer:
    """A served model under its name, with its records."""

    name: str
    served: ServedModel
    store: Store
    budgets: DailyBudgets | None = None

    def spending(self) -> AbstractAsyncContextManager[Sequence[Budget]]:
        return self.budgets.spending() if self.budgets else nullcontext(self.served.budgets)


@dataclass
class Exchange:
    """What a client asks, and in `answered`, what came of it."""

    offer: Offer
    request: Request
    body: bytes | str
    """What a retry of this request would have in common with it."""
    history: list[Message] = field(default_factory=list)
    """The conversation before this reply. It holds no open call, so a client can have none run."""
    steps: list[Message] = field(default_factory=list)
    """The reply's turns and tool results. It starts with those of a reply that is being continued."""
    config: dict[str, Any] = field(default_factory=dict)
    tools: list[Tool] = field(default_factory=list)
    middleware: list[modelhook.Middleware] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    pause: str | None = None
    """The pause whose approvals this request spends."""

    job: str = ""
    finish: str = "stop"
    calls: list[ToolCall] = field(default_factory=list)
    """The calls that are the client's to answer."""
    waiting: list[ToolCall] = field(default_factory=list)
    """The calls that need approval."""
    spent: Sequence[Usage] = ()
    citations: list[Citation] = field(default_factory=list)
    adjustments: list[Adjustment] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return sum(self.spent, Usage())

    @property
    def wants_json(self) -> bool:
        return "output" in self.options or "output" in self.offer.served.options

    @property
    def left_to_client(self) -> set[str]:
        return self.offer.served.left_to_client | {tool.name for tool in self.tools}

    def restored(self, saved: str) -> list[Message]:
        """Stored messages weigh as if the client had sent them, since a short id can stand for many."""
        self.request.state.weight.add(len(saved))
        return modelhook.load_messages(saved)

    @asynccontextmanager
    async def answered(self, show: Callable[[Chunk], None], outlet: Outlet | None) -> AsyncIterator[None]:
        """Makes the call. If the block then fails, so does the request, and a retry goes on from its tools.

        With an `outlet`, chunks are shown as they come, and else at the end.
        """
        if not self.offer.served.tools:
            await self._call(show, outlet)
            yield
            return
        this = Try(self.offer.store, self.request.headers, self.body)
        async with this.running():
            await self._run_once(this, show, outlet)
            yield

    async def _run_once(self, this: Try, show: Callable[[Chunk], None], outlet: Outlet | None) -> None:
        self.job, shown, earlier = this.job, self.steps, this.steps
        if self.pause and not earlier:
            await uninterrupted(self._spend(this))
        self.steps = earlier or shown

        def catching_up(chunk: Chunk | None) -> None:
            """Held back until there is news, so that a retry that fails at once has its own status."""
            nonlocal earlier
            for each in chunks_of(earlier, shown):
                show(each)
            earlier = []
            if chunk:
                show(chunk)

        async def save(messages: list[Message]) -> None:
            steps = self._steps_in(messages)
            # A result comes just before its tool starts, and is taken back if the tool never did.
            if steps and (steps[-1].role == "tool" or (this.steps and steps[-1].tool_calls)):
                await this.save(steps)

        if this.ending is not None or (earlier and self._has_ended()):
            self._end_as_before(this.ending or {})
        else:
            await self._call(catching_up, outlet, on_change=save)
        catching_up(None)
        waiting = modelhook.dump_messages([Message.model(self.waiting)])
        this.steps = this.steps and self.steps
        this.ending = {"finish": self.finish, "waiting": waiting}

    async def _spend(self, this: Try) -> None:
        """The mark outlasts the pause, which a repeat of the request that made it renews."""
        if not await self.offer.store.add(f"spent/{self.pause}", "", 3 * DAY):
            raise Refusal(409, "approval_spent", "This approval has already been answered.")
        await this.save(self.steps)

    def _has_ended(self) -> bool:
        last, theirs = self.steps[-1], self.left_to_client
        answer = last.role == "model" and not last.tool_calls
        return answer or any(call.name in theirs for call in open_calls(self.steps))

    def _end_as_before(self, ending: Mapping[str, Any]) -> None:
        self.waiting = modelhook.load_messages(ending["waiting"])[0].tool_calls if ending else []
        self.calls = [call for call in open_calls(self.steps) if call.name in self.left_to_client]
        if not self.waiting:
            self.steps = dropped(self.steps, [c for c in open_calls(self.steps) if c not in self.calls])
        self.finish = ending.get("finish", "tool_calls" if self.calls else "stop")
        self.spent = [usage for each in self.steps for usage in each.spent]
        self.citations = list(self.steps[-1].citations)

    async def _call(self, show: Callable[[Chunk], None], outlet: Outlet | None, **more: Any) -> None:
        served, before = self.offer.served, self.steps
        metadata = {**self.options.get("metadata", {}), **served.options.get("metadata", {})}
        forced = self.options.get("tool_choice") == "required"  # a client can force only its own functions
        options: dict[str, Any] = {
            "name": self.offer.name,
            **served.options,
            **self.options,
            **more,
            "metadata": metadata,
            "messages": served.with_system([*self.history, *before]),
            "config": served.config | self.config,
            "tools": self.tools if forced else [*served.tools, *self.tools],
            "approve": served.approver(self.options.get("approve", {})),
            "middleware": [*self.middleware, *served.middleware],
        }
        if outlet and self.wants_json:
            options["output_retries"] = 0  # text that has been sent cannot be taken back
        try:
            reply = await self._reply(options, show, outlet)
        except modelhook.ApprovalRequired as pause:
            self.steps, self.spent = self._steps_in(pause.messages), pause.spent
            self.finish, self.waiting = "tool_calls", pause.calls
        except modelhook.OutputError as error:
            if error.reason != "length" or error.partial is None:
                raise
            self.steps, self.spent = [*self._steps_in(error.messages), error.partial], error.spent
            self.finish = "length"
        else:
            self.steps, self.spent = self._steps_in(reply.messages), reply.spent
            self.finish, self.calls = reply.finish_reason, reply.tool_calls
            self.citations, self.adjustments = reply.citations, reply.adjustments
        if outlet is None:
            for chunk in chunks_of(self.steps, before):
                show(chunk)

    async def _reply(
        self, options: dict[str, Any], show: Callable[[Chunk], None], outlet: Outlet | None
    ) -> modelhook.Reply[Any]:
        async with self.offer.spending() as budgets:
            if outlet is None:
                return await modelhook.agenerate(self.offer.served.model, budget=budgets, **options)
            async with modelhook.astream(self.offer.served.model, budget=budgets, **options) as stream:
                async for chunk in stream:
                    show(chunk)
                    if outlet.full:
                        await outlet.drained()
            return stream.response

    def _steps_in(self, messages: Sequence[Message]) -> list[Message]:
        """Found by counting model turns, since the core joins the results that a client sent apart."""
        turns = [index for index, each in enumerate(messages) if each.role == "model"]
        old = sum(each.role == "model" for each in self.history)
        return list(messages[turns[old] :]) if len(turns) > old else []
