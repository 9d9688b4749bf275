"""`--prompt FILE` and `-c`, which optional packages serve through entry points."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Protocol

from modelhook import ConfigError, InputError, Message, ToolLike
from modelhook.plugins import did_you_mean

from .. import _plugins
from .attachments import file_or_url


class PromptFile(Protocol):
    """What modelhook-prompts makes of a path."""

    model: str | None
    config: Mapping[str, Any]
    tools: Sequence[ToolLike]
    output: dict[str, Any] | None
    options: Mapping[str, Any]
    media: Collection[str]
    numeric: Collection[str]
    variables: Collection[str]
    required: Collection[str]
    source: str
    """All the text that decides its messages."""

    def messages(
        self, values: Mapping[str, Any], history: Sequence[Message] = (), *, files: str | None = None
    ) -> list[Message]: ...


def prompt_file(path: str | None, values: Mapping[str, str]) -> PromptFile | None:
    if path is None:
        if values:
            raise ConfigError("--var fills in a prompt file. Name one with --prompt.")
        return None
    found: PromptFile = _plugins.load(_plugins.TEMPLATES, "prompts", "--prompt")(path)
    for name in values.keys() - found.variables:
        raise ConfigError(f"{path} has no variable {name!r}.{did_you_mean(name, found.variables)}")
    return found


def with_files(file: PromptFile | None, values: Mapping[str, str]) -> dict[str, Any]:
    """`--var` is the user's own word, so for a media variable it may name any file."""
    return {
        name: file_or_url(text)
        if file and name in file.media and not re.match(r"data:|[\[{]|$", text)
        else text
        for name, text in values.items()
    }


def with_parts(messages: Sequence[Message], parts: Sequence[Any]) -> list[Message]:
    """The messages, with more in the last prompt."""
    if not parts:
        return list(messages)
    if messages and messages[-1].role == "user":
        return [*messages[:-1], Message.user(messages[-1].parts, parts)]
    return [*messages, Message.user(parts)]


def progress_saver(middleware: Iterable[str]) -> Any:
    """The history's `on_change`, if it is on. With it, `-c` knows which tools a killed run had started."""
    if any(name.partition("/")[0] == "history" for name in middleware):
        return _plugins.load(_plugins.PROGRESS, "history")
    return None


def continued(id: str | None) -> tuple[str, list[Message]]:
    """The model and messages of a conversation in the history: that of `id`, or else the command's last."""
    found: tuple[str, list[Message]] | None = _plugins.load(_plugins.CONVERSATIONS, "history", "-c")(id)
    if found is None:
        raise InputError(f"The history holds no conversation {id or 'to continue'}.")
    return found
