"""One row on its way to an answer. What it has done with tools is saved, so that none runs twice."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelhook import (
    InputError,
    Message,
    ModelhookError,
    Options,
    Reply,
    dump_json,
    dump_messages,
    load_messages,
    parse_json,
)

from .._call.media import save_media
from .._call.record import calls_in, record, spending
from .._terminal.errors import explained
from .results import ResultFile
from .table import Row

_UNFINISHED = {"type": "Unfinished", "message": "The batch stopped while this row was under way."}


@dataclass
class Task:
    row: int
    input: Row
    results: ResultFile
    opening: list[Message] | ModelhookError = field(default_factory=list)
    """The prompt, or why the row has none."""
    steps: list[Message] = field(default_factory=list)
    """The turns after the prompt. That is made again from the row, since it may hold large files."""
    files: list[str] = field(default_factory=list)
    """A digest of each of the row's own files."""
    earlier_error: str | None = None

    def __post_init__(self) -> None:
        if line := self.results.earlier(self.row, self.input):
            self.earlier_error = line["error"]["type"]
            self.files = line.get("files", [])
            if "conversation" in line:
                try:
                    self.steps = load_messages(dump_json(line["conversation"]))
                except InputError as error:
                    raise InputError(f"Row {self.row} of {self.results.path}: {error}") from None
        self._earlier = self.steps

    def options(self, has_tools: bool) -> Options:
        if isinstance(self.opening, ModelhookError):
            raise self.opening
        return {"messages": [*self.opening, *self.steps], "on_change": self._save if has_tools else None}

    def _advance(self, messages: Sequence[Message]) -> bool:
        """Whether there is a new step. A final answer is none: it becomes the result, or is asked again."""
        if not messages or isinstance(self.opening, ModelhookError):
            return False
        prompts = sum(each.role != "system" for each in self.opening)
        steps = [each for each in messages if each.role != "system"][prompts:]
        if steps and steps[-1].role == "model" and not steps[-1].tool_calls:
            steps.pop()
        changed, self.steps = steps != self.steps, steps
        return changed

    def _save(self, messages: Sequence[Message]) -> None:
        if self._advance(messages):
            self._add_unfinished(_UNFINISHED, {"usage": None})

    def _add_unfinished(self, error: dict[str, str], spent: dict[str, Any]) -> None:
        fields = {"text": None, "output": None, **spent}
        if self.steps:
            fields |= {
                "tool_calls": _calls(self.steps),
                "conversation": parse_json(dump_messages(self.steps)),
            }
        self._add(fields, error)

    def _add(self, fields: dict[str, Any], error: dict[str, str] | None) -> None:
        files = {"files": self.files} if self.files else {}
        self.results.add(self.row, {"input": self.input, **files, **fields, "error": error})

    def _with_earlier(self, spent: Sequence[Any]) -> dict[str, Any]:
        return spending([*(usage for each in self._earlier for usage in each.spent), *spent])

    def fail(self, error: ModelhookError) -> None:
        self._advance(error.messages)
        spent = self._with_earlier(error.spent) if error.usage else {"usage": None}
        self._add_unfinished({"type": type(error).__name__, "message": explained(error)}, spent)

    def finish(self, reply: Reply[Any], media_folder: Path) -> None:
        earlier = [part for each in self._earlier for part in each.parts]
        fields = record(reply, save_media([*earlier, *reply.parts], media_folder, f"row{self.row}"))
        if earlier:
            fields |= self._with_earlier(reply.spent) | {"tool_calls": calls_in([*earlier, *reply.parts])}
        self._add(fields, None)


def _calls(steps: Sequence[Message]) -> list[dict[str, Any]]:
    results = {result.id: result for each in steps for result in each.tool_results}
    calls = [call for each in steps for call in each.tool_calls]
    return [{"name": call.name, "arguments": call.arguments, "started": call.id in results} for call in calls]
