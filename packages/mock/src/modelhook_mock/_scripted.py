"""A model that plays a script."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field

import modelhook
from modelhook import Capabilities, Event, Request, Usage

from ._provider import GenerationConfig, script_capabilities, words

Step = Event | BaseException
Turn = Step | Sequence[Step] | Callable[[Request], Step | Sequence[Step]]


@dataclass
class _Script:
    turns: Sequence[Turn]
    requests: list[Request] = field(default_factory=list)

    async def __call__(self, request: Request) -> AsyncIterator[Event]:
        self.requests.append(request)
        if len(self.requests) > len(self.turns):
            raise modelhook.PluginError(
                f"The script has {len(self.turns)} turns, and this is request {len(self.requests)}."
            )
        turn = self.turns[len(self.requests) - 1]
        steps = turn(request) if callable(turn) else turn
        steps = words(steps) if isinstance(steps, str) else steps if isinstance(steps, Sequence) else [steps]
        # Without a Usage the core would estimate one, and a test's totals would not be those of its script.
        unspent = [] if any(isinstance(step, Usage) for step in steps) else [Usage()]
        for index, step in enumerate([*steps, *unspent]):
            if isinstance(step, BaseException):
                if index and unspent:
                    yield Usage()
                raise step
            yield step


class Scripted(modelhook.Model):
    """A model made by `scripted`."""

    @property
    def requests(self) -> list[Request]:
        """The requests that it got, in order."""
        assert isinstance(self.generate, _Script)
        return self.generate.requests


def scripted(*turns: Turn, capabilities: Capabilities | None = None, name: str = "scripted") -> Scripted:
    """A model that answers each request with the next turn.

    A turn is a text, a part such as a `ToolCall`, an error to raise, a list of those to yield as chunks, or a
    function of the request that returns one. Without `capabilities`, it can do everything.
    A turn spends only the `Usage` that it lists.
    """
    can = script_capabilities(capabilities, live=False)
    return Scripted("mock", name, _Script(turns), can, GenerationConfig, name, modelhook.default_registry)
