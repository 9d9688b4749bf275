"""Renders a template into messages.

dotpromptz marks roles and media with fixed text, which a variable could hold too. Here each mark is a
random word that is new for each rendering.
"""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

from dotpromptz_handlebars import Handlebars, HelperFn, HelperOptions

from modelhook import Media, Message, Part, Text, dump_json

from ._header import read_text
from ._outline import Outline
from ._values import inside, media_of

Role = Literal["system", "user", "model"]
_MARKS = "modelhook marks"


class _Marks(list[tuple[str, Any]]):
    def __init__(self) -> None:
        self.word = f"<{os.urandom(16).hex()}>"


def _mark(kind: str, arguments: list[Any], options: HelperOptions) -> str:
    marks: _Marks = options.data[_MARKS]
    marks.append((kind, arguments[0] if arguments else options.hash))
    return f"{marks.word}{len(marks) - 1}{marks.word}"


def _json(arguments: list[Any], options: HelperOptions) -> str:
    indent = int(options.hash_value("indent") or 0) or None
    return json.dumps(
        arguments[0], ensure_ascii=False, indent=indent, separators=(",", ": " if indent else ":")
    )


def _compare(wanted: bool, arguments: list[Any], options: HelperOptions) -> str:
    first, second = arguments
    return options.fn() if (first == second) is wanted else options.inverse()


def _own(helper: Callable[..., Any], arguments: list[Any], options: HelperOptions) -> Any:
    return helper(*arguments, **options.hash)


_HELPERS: dict[str, HelperFn] = {
    **{kind: partial(_mark, kind) for kind in ("role", "history", "media", "section")},
    "json": _json,
    "ifEquals": partial(_compare, True),
    "unlessEquals": partial(_compare, False),
}


class Template:
    def __init__(self, source: str, folder: Path, helpers: Mapping[str, Callable[..., Any]], output: Any):
        self._folder, self._output = folder, output
        known = {name: partial(_own, each) for name, each in helpers.items()} | _HELPERS
        self.outline = Outline(source, ["lookup", *known], self._read_partial)
        handlebars = Handlebars(escape_html=False)
        handlebars.unregister_helper("log")
        for name, helper in known.items():
            handlebars.register_helper(name, helper)
        for name, text in self.outline.partials.items():
            handlebars.register_partial(name, text)
        self._render = handlebars.compile(source)

    def _read_partial(self, name: str) -> str | None:
        within, slash, last = name.rpartition("/")
        path = inside(self._folder, f"{within}{slash}_{last}.prompt")
        return read_text(path) if path.exists() else None

    def render(
        self, values: Mapping[str, Any], history: Sequence[Message], files: Path | None
    ) -> list[Message]:
        marks = _Marks()
        pieces = self._render(values, data={_MARKS: marks}).split(marks.word)
        turns: list[tuple[Role, list[Part]] | None] = []  # None stands for the history
        parts: list[Part] = []
        turns.append(("user", parts))
        for index, piece in enumerate(pieces):
            value: Any
            kind, value = marks[int(piece)] if index % 2 else ("text", None)
            if kind == "text" and piece.strip():
                parts.append(Text(piece))
            elif kind == "media" and value["url"]:
                parts.append(self._media(value["url"], value.get("contentType") or None, files))
            elif kind == "section" and self._output:
                parts.append(Text(f"Answer with JSON that fits this schema: {dump_json(self._output)}"))
            elif kind == "role":
                turns.append((value, parts := []))
            elif kind == "history":
                turns += [None, ("model", parts := [])]
        return _joined(
            [turn and Message(turn[0], tuple(turn[1])) for turn in turns if not turn or turn[1]], history
        )

    def _media(self, url: Any, mime_type: str | None, files: Path | None) -> Media:
        is_own = type(url) is str and url in self.outline.own_media
        return media_of(url, mime_type, self._folder if is_own else files)


def _joined(turns: list[Message | None], history: Sequence[Message]) -> list[Message]:
    """Without a mark, the history goes before the last prompt. The file's system message replaces its own."""
    if None not in turns:
        last = turns[-1] if turns else None
        turns.insert(len(turns) - bool(last and last.role == "user"), None)
    if any(each and each.role == "system" for each in turns):
        history = [each for each in history if each.role != "system"]
    messages = [each for turn in turns for each in ([turn] if turn else history)]
    system = tuple(part for each in messages if each.role == "system" for part in each.parts)
    return [Message("system", system)] * bool(system) + [each for each in messages if each.role != "system"]
