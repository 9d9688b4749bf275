"""Notices a model that is stuck on the same tool calls."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from .._content.events import Adjustment
from .._content.parts import ToolCall, ToolResult

TOLD = "Not run: this same call gave the same result twice. Answer with that result, or do something else."
NOT_RUN = Adjustment("repeated_call", "Did not run a call again, since it had given the same result twice.")
MUST_ANSWER = Adjustment("repeated_call", "Made the model answer, since it kept making the same call.")


class Repeats:
    """A call is stuck once it has given the same result twice running, until another call brings news."""

    def __init__(self) -> None:
        self.wasted_turns = 0
        """How many turns in a row have had nothing but stuck calls."""
        self._results: dict[str, Any] = {}
        self._stuck: set[str] = set()

    def is_stuck(self, call: ToolCall) -> bool:
        return bool(self._stuck) and _key(call) in self._stuck

    def note(
        self, turn: Sequence[tuple[ToolCall, ToolResult]], may_repeat: Callable[[ToolCall], bool]
    ) -> None:
        ran = {
            _key(call): (call, (result.content, result.media))
            for call, result in turn
            if result.content != TOLD
        }
        self.wasted_turns = 0 if ran else self.wasted_turns + 1
        same = {key for key, (_, result) in ran.items() if self._results.get(key) == result}
        if len(same) < len(ran):  # after news, a call that was stuck may be worth making again
            self._stuck.clear()
        self._stuck |= {key for key in same if not may_repeat(ran[key][0])}
        self._results |= {key: result for key, (_, result) in ran.items()}


def _key(call: ToolCall) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True, default=str)
