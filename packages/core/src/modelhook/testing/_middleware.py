"""The checks of middleware and observers, around a model of the kit's own."""

import asyncio
import itertools
from collections.abc import AsyncIterator, Iterable
from typing import Any

from .._api.generate import agenerate, generate, stream
from .._base.errors import ModelhookError, ProviderError
from .._content.events import Event, Finish
from .._content.parts import ProviderData, ToolCall
from .._models.capabilities import Capabilities
from .._models.model import Model, Registry, Request, default_registry
from .._tools.kinds import Tool
from . import _samples
from ._check import PER_LOOP, RELEASE, check, in_one_line, leave_early, on_two_loops, require

_CAN = Capabilities(multiturn=True, system_role=True, media=True, tools=True)
_PASS_ON = "Yield every event of call_next(request) that you do not mean to change."
_numbers = itertools.count(1)


class MiddlewareConformance:
    """Subclass it as `Test...` and set `middleware`."""

    middleware: Any
    """What callers give to `use`: a name, a function or an `Observer`."""
    prompt = "What is the capital of France?"
    """Set it to something that the middleware acts on."""
    reply = "The capital of France is Paris."
    """What the kit's model answers. Set it if the middleware acts on replies."""

    @check(_PASS_ON)
    def test_reply(self) -> None:
        reply = generate(self._model([self.reply, Finish("length")]), self._prompt())
        require(reply.finish_reason == "length", "The model's Finish was lost.")

    @check("A stream may be cut anywhere. Hold text back until you have seen enough of it to act.")
    def test_streaming(self) -> None:
        whole = generate(self._model([self.reply]), self._prompt()).text
        with stream(self._model(self.reply), self._prompt()) as chunks:
            text = "".join(chunk.text for chunk in chunks)
        require(text == whole, f"The reply is {whole!r} in one piece, but {text!r} letter by letter.")

    @check("Keep the parts that you do not change. Change a message or a part with dataclasses.replace.")
    def test_other_parts(self) -> None:
        signed = ToolCall("now", provider_data=ProviderData("conformance", {"signature": "c2ln"}))
        runs: list[None] = []
        tool = Tool("now", "Tell the time.", function=lambda: runs.append(None))
        model = self._model([signed], [self.reply])
        generate(model, [self._prompt(), _samples.media()[0]], tools=[tool])
        require(len(runs) == 1, f"The model called a tool once, and it ran {len(runs)} times.")
        last = self._requests[-1].messages
        calls = [call for each in last for call in each.tool_calls]
        require(any(each.media for each in last), "The attachment did not reach the model.")
        require(calls and last[-1].tool_results, "The tool's call and result did not reach the model.")
        require(calls[0].provider_data == signed.provider_data, "The call lost its provider_data.")

    @check("Let an error from call_next(request) through, unless you answer in the model's place.")
    def test_errors(self) -> None:
        refusal = ProviderError("The kit's model refuses.")
        try:
            generate(self._model([refusal]), self._prompt())
        except ModelhookError as error:
            require(error is refusal, f"The model's error became {error!r}.")

    @check(PER_LOOP)
    def test_event_loops(self) -> None:
        on_two_loops(lambda: agenerate(self._model([self.reply]), self._prompt()))

    @check(RELEASE)
    def test_early_exit(self) -> None:
        asyncio.run(leave_early(self._model(self.reply), self._prompt()))

    def _prompt(self) -> str:
        return f"{self.prompt} ({next(_numbers)})"  # so that a cache has never seen it

    def _model(self, *turns: Iterable[Event | Exception]) -> Model:
        """A model that plays these turns, on a registry that uses the middleware."""
        self._requests: list[Request] = []

        async def play(request: Request) -> AsyncIterator[Event]:
            self._requests.append(request)
            for event in turns[min(len(self._requests), len(turns)) - 1]:
                if isinstance(event, Exception):
                    raise event
                yield event

        given = type(self).middleware  # through self, a function would become a method
        registry = Registry()
        registry._configs = default_registry._configs
        with in_one_line():
            registry.use(default_registry.lookup_middleware(given) if isinstance(given, str) else given)
        return registry.define_model("conformance", "player", play, capabilities=_CAN)
