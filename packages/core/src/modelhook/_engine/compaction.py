"""Decides what to leave out of a long conversation. It does no I/O.

The plan is found by replaying the conversation request by request, so a longer conversation makes the same
early choices. That keeps the start of each request stable from one compaction to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .._content.history import is_prompt
from .._content.messages import Message
from .._content.parts import Text, ToolResult
from .._content.tokens import estimate_tokens, shortened, text_tokens

_CLEARED = "[This result was cleared to save room.]"
_HEADING = "Notes on the earlier part of this conversation:"


@dataclass
class Plan:
    """For `messages` without the system ones, to fit in `room` tokens."""

    messages: Sequence[Message]
    room: int
    cleared: int = 0
    """Tool results before this index are cleared."""
    cuts: list[int] = field(default_factory=list)
    """Each compaction summarised the messages up to one of these indexes."""

    def __post_init__(self) -> None:
        sizes = [estimate_tokens([message]) for message in self.messages]
        start = size = prompt = 0
        reserved = 0  # for the notes, and for a prompt that is kept from before the cut
        for index, message in enumerate(self.messages):
            size += sizes[index]
            prompt = index if is_prompt(message) else prompt
            if message.role == "model" or size + reserved <= self.room:
                continue
            for old in range(max(start, self.cleared), index):
                if self.messages[old].role == "tool":
                    size -= sizes[old]
                    sizes[old] = estimate_tokens([_cleared(self.messages[old])])
                    size += sizes[old]
            self.cleared = index
            if size + reserved <= self.room * 3 // 4:
                continue
            before, last = start, index - (not is_prompt(message))
            while start < last and (size > self.room // 3 or not self._can_start(start, prompt)):
                size -= sizes[start]
                start += 1
            if start > before:
                self.cuts.append(start)
                reserved = self.notes_room + text_tokens(_HEADING) + (sizes[prompt] if prompt < start else 0)

    def _can_start(self, index: int, newest_prompt: int) -> bool:
        """Only the exchange under way is cut in the middle, and then before a model turn."""
        message = self.messages[index]
        return is_prompt(message) or (index > newest_prompt and message.role == "model")

    @property
    def notes_room(self) -> int:
        return self.room // 4

    def apply(self, notes: str) -> list[Message]:
        start = self.cuts[-1] if self.cuts else 0
        kept = [
            _cleared(message) if index < self.cleared and message.role == "tool" else message
            for index, message in enumerate(self.messages[start:], start)
        ]
        if self.cuts:  # the notes join the prompt, which is kept even where the cut falls after it
            prompts = [message for message in self.messages[: start + 1] if is_prompt(message)]
            parts = (Text(f"{_HEADING}\n{notes}\n\n"), *(prompts[-1].parts if prompts else ()))
            kept[: is_prompt(kept[0])] = [Message("user", parts)]
        if kept[-1].role == "tool" and estimate_tokens(kept) > self.room:
            kept[-1] = _fitted(kept[-1], self.room - estimate_tokens(kept[:-1]))
        return kept


def _cleared(message: Message) -> Message:
    def clear(result: ToolResult) -> ToolResult:
        small = not result.media and len(result.text) <= 2 * len(_CLEARED)
        return result if small else replace(result, content=_CLEARED, media=())

    return Message("tool", tuple(map(clear, message.tool_results)))


def _fitted(message: Message, room: int) -> Message:
    """The newest results, where they alone are too long. The tools have run, so the call must go on."""
    share = (room - estimate_tokens([Message("tool", ())])) // len(message.parts)
    results = [
        result
        if estimate_tokens([Message.tool(result)]) <= share
        else replace(result, content=shortened(result.text, share), media=())
        for result in message.tool_results
    ]
    return Message("tool", tuple(results))
