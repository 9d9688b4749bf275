"""Decides when a turn is over."""

import asyncio
import math
import time
from collections.abc import Callable

from ..._models.live import Scheduling

ANSWER_SECONDS = 5.0
"""How long to wait for the answer to a result, when the model was talking until it and then stopped."""
DOUBT_SECONDS = 1.5
"""The longest wait in any other case where it may have finished before it read the result."""
BRIEF_SECONDS = 0.3
"""The shortest such wait, for a model that was silent until the result and then finished at once."""
HEAD_START_SECONDS = 0.02
"""How long after a call its result is kept, to learn what the model sent along with the call."""


class TurnEnd:
    """A turn lasts until the model has stopped, with no call pending and every result answered.

    A result that is sent while the model is at work may cross its `Finish`, and no provider says whether it
    did. The turn is then held open for a while, in case an answer follows.
    """

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.number = 1
        self.open = False
        self.busy = False
        """Whether the model owes a `Finish`."""
        self.pending: set[str] = set()
        """The ids of the calls that await a result."""
        self._crossing: dict[str, Scheduling] = {}
        self._crossed_at = math.inf
        self._spoke = self._interrupted = self._talks_on = False
        self._held: asyncio.TimerHandle | None = None
        self._on_end = on_end

    def begin(self) -> None:
        """The model has been asked something, or shows that it is at work."""
        self.open = self.busy = True
        self.release()

    def spoke(self) -> None:
        self.begin()
        self._spoke = self._talks_on = True
        self._interrupted = False

    def called(self, call_id: str) -> None:
        self.pending.add(call_id)
        self._talks_on = False

    def interrupt(self) -> None:
        self._interrupted = True

    def answered(self, call_id: str, scheduling: Scheduling) -> None:
        self.pending.discard(call_id)
        if scheduling != "silent":
            if self.busy:
                self._crossing[call_id] = scheduling
                self._crossed_at = min(self._crossed_at, -math.inf if self._talks_on else time.monotonic())
            self.begin()
            self._spoke = False
        self._settle()

    def cancelled(self, call_id: str) -> None:
        self.pending.discard(call_id)
        self._crossing.pop(call_id, None)
        self._settle()

    def finish(self) -> None:
        crossing = set(self._crossing.values())
        talked_on = self._crossed_at == -math.inf
        if crossing and ((talked_on and not self._spoke) or (self._interrupted and "interrupt" in crossing)):
            self._spoke = False
            self.hold(ANSWER_SECONDS)
        elif (crossing and not self._spoke) or (crossing - {"blocking"} and not self._interrupted):
            self.hold(min(DOUBT_SECONDS, BRIEF_SECONDS + 2 * (time.monotonic() - self._crossed_at)))
        else:
            self.stop()

    def stop_doubting(self) -> None:
        """Ends a turn that is only held in case the model has more to say."""
        if self._held and self._spoke:
            self.stop()

    def hold(self, seconds: float, then: Callable[[], object] | None = None) -> None:
        """Ends the turn after a while, or calls `then`, unless the model goes on before that."""
        self._rest()
        self._held = asyncio.get_running_loop().call_later(seconds, then or self.stop)

    def release(self) -> None:
        if self._held:
            self._held.cancel()
            self._held = None

    def stop(self) -> None:
        """Expects no more from the model until it gets a prompt or a result."""
        self._rest()
        self._settle()

    def _rest(self) -> None:
        self.release()
        self.busy = self._interrupted = False
        self._crossing.clear()
        self._crossed_at = math.inf

    def _settle(self) -> None:
        if self.open and not (self.busy or self.pending or self._held):
            self.open = self._spoke = False
            self._on_end()
            self.number += 1
