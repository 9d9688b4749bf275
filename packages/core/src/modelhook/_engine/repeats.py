"""Notices a model that is stuck on the same tool calls."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from .._content.events import Adjustment
from .._content.parts import ToolCall, ToolResult

NOT_RUN = Adjustment("repeated_call", "Did not run a call again, since it had given the same result twice.")
MUST_ANSWER = Adjustment("repeated_call", "Made the model answer, since it kept making the same call.")
_SORTED = json.JSONEncoder(sort_keys=True, default=str)
_NOTE = "(The same result as before. The call was not run again, so answer or do something else.)"


class Repeats:
    """A call is stuck once it has given the same result twice running, until another call brings news."""

    def __init__(self) -> None:
        self.wasted_turns = 0
        """How many turns in a row have had nothing but stuck calls."""
        self._results: dict[str, ToolResult] = {}
        self._stuck: set[str] = set()

    def answer_for(self, call: ToolCall) -> ToolResult | None:
        """What a stuck call gets. It holds the earlier result, as a small model answers from the last."""
        if not self._stuck or (key := _key(call)) not in self._stuck:
            return None
        earlier = self._results[key]
        return call.result(f"{replace(earlier, is_error=False).text}\n\n{_NOTE}", is_error=earlier.is_error)

    def note(
        self, turn: Sequence[tuple[ToolCall, ToolResult]], may_repeat: Callable[[ToolCall], bool]
    ) -> None:
        ran = {key: (call, result) for call, result in turn if (key := _key(call)) not in self._stuck}
        self.wasted_turns = 0 if ran else self.wasted_turns + 1
        same = {key for key, (_, result) in ran.items() if _alike(self._results.get(key), result)}
        if len(same) < len(ran):  # after news, a call that was stuck may be worth making again
            self._stuck.clear()
        self._stuck |= {key for key in same if not may_repeat(ran[key][0])}
        self._results |= {key: result for key, (_, result) in ran.items()}


def _alike(earlier: ToolResult | None, result: ToolResult) -> bool:
    return earlier is not None and (earlier.content, earlier.media) == (result.content, result.media)


def _key(call: ToolCall) -> str:
    return _SORTED.encode([call.name, call.arguments])
