"""Holds back the part of a reply that may be a tool call, and then says what it was. It does no I/O."""

import re
from typing import Literal

from .._content.parts import ToolCall
from .._models.model import Request
from ._written import ARGUMENT_KEYS, IDLE_KEYS, NAME_KEYS, TAGS, WRAPPER_KEYS, XML_CALLS, read_calls

Verdict = Literal["answer", "calls", "broken", "doubtful"]

_MARKS = (*TAGS, *XML_CALLS)
_KEYS = (*NAME_KEYS, *ARGUMENT_KEYS, *WRAPPER_KEYS, *IDLE_KEYS)
_OPENINGS = (*(mark.replace(" ", "").lstrip("[") for mark in _MARKS), *(f'{{"{key}"' for key in _KEYS))
_FENCE = re.compile(r"\s*(?:```\w*|`{1,2}\Z)?\s*")
_CODE = re.compile(r"\s*```(?!json|xml|tool)\w+\s", re.IGNORECASE)
_MARK = re.compile("|".join(map(re.escape, _MARKS)))
_LONGEST_OPENING = 400


class Watch:
    """A call opens the reply, or follows it in tags. All other text passes at once."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self._passed: list[str] = []
        self._held: list[str] = []
        self._holding = False

    @property
    def held(self) -> str:
        return "".join(self._held)

    @property
    def passed(self) -> str:
        return "".join(self._passed)

    @property
    def whole(self) -> str:
        return self.passed + self.held

    def feed(self, text: str) -> str:
        """Returns what may be passed on now."""
        if self._passed and not self._held and "<" not in text and "[" not in text:
            self._passed.append(text)
            return text
        self._held.append(text)
        if self._holding:
            return ""
        text = self.held
        cut = self._find_mark(text) if self._passed else self._find_opening(text)
        self._held = [text[cut:]] if text[cut:] else []
        if cut:
            self._passed.append(text[:cut])
        return text[:cut]

    def _find_opening(self, text: str) -> int:
        if _CODE.match(text):
            return self._find_mark(text)
        head = "".join(_unfenced(text[:_LONGEST_OPENING]).split()).removeprefix("[").replace("'", '"')
        openings = (*_OPENINGS, *[f"{tool.name}(" for tool in self._request.tools])
        self._holding = head.startswith(openings)
        undecided = len(text) < _LONGEST_OPENING and any([each.startswith(head) for each in openings])
        return 0 if self._holding or undecided else self._find_mark(text)

    def _find_mark(self, text: str) -> int:
        if found := _MARK.search(text):
            self._holding = True
            return found.start()
        start = max(text.rfind("<"), text.rfind("["))
        return start if start >= 0 and any(each.startswith(text[start:]) for each in _MARKS) else len(text)

    def end(self) -> tuple[Verdict, list[ToolCall]]:
        """What the held text was. It is doubtful if it is a tagged call with prose around it."""
        text = self.held
        if not self._holding or self._is_copied(text):
            return "answer", []
        written = read_calls(text, {tool.name: tool for tool in self._request.tools})
        tagged = _unfenced(text).startswith(_MARKS)
        if self._passed or written.prose:
            has_call = tagged and (written.calls or written.flawed)
            return "doubtful" if has_call and not self._is_quoted(written.prose) else "answer", []
        if written.calls and not written.flawed:
            return "calls", written.calls
        fenced = text.lstrip().startswith("```")  # what fails to be a call there may be code
        meant = (self._names_a_tool(each) if each[0] == "{" else not fenced for each in written.flawed)
        return "broken" if tagged or any(meant) else "answer", []

    def _is_copied(self, text: str) -> bool:
        """Whether it repeats what the user or a tool said."""
        wanted = _squeezed(_unfenced(text).rstrip().removesuffix("```"))
        return any(
            wanted in _squeezed(said)
            for message in self._request.messages
            if message.role in ("user", "tool")
            for said in (message.text, *(result.text for result in message.tool_results))
        )

    def _is_quoted(self, after: str) -> bool:
        """Whether a tagged call stands in code, in a sentence, or in the middle of the reply."""
        before = self.passed
        inside = before.count("`") % 2 == 1 or not before.rstrip(" ").endswith((*"\n.!?:",))
        return bool(before) and (inside or bool(after))

    def _names_a_tool(self, flawed: str) -> bool:
        """Whether JSON that is no valid call still was meant as one, and not as data or a definition."""
        words = set(re.findall(r"""["']([\w.:-]+)["']""", flawed))
        named = any(tool.name in words for tool in self._request.tools)
        return named and not words.isdisjoint(ARGUMENT_KEYS) and "properties" not in words


def _unfenced(text: str) -> str:
    return _FENCE.sub("", text, count=1)


def _squeezed(text: str) -> str:
    return "".join(text.replace("\\n", "").replace("\\", "").split())
