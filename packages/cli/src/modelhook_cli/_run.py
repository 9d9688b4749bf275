"""`modelhook run` and `modelhook chat`."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from modelhook._api.chat import Chat
from modelhook._base.errors import InputError, ModelhookError
from modelhook._content.messages import Message
from modelhook._content.parts import Media
from modelhook._engine.reply import Reply

from ._arguments import (
    approved_names,
    attachment,
    call_options,
    find_model,
    input_text,
    piped_text,
    schema_of,
)
from ._errors import explained
from ._files import claimed, replace, save_media
from ._text import as_json, note, stderr, tool_prints_aside
from ._views import View, approve, note_sources, record

_CHAT_HELP = '/attach FILE adds a file, /retry tries again, """ encloses several lines, /exit ends.'


class _Conversation:
    def __init__(
        self,
        path: Path | None,
        model: str | None,
        schema: str | None,
        approve: Sequence[str],
        media_dir: str,
        json: bool = False,
        **flags: Any,
    ) -> None:
        with tool_prints_aside():
            found = find_model(model)
            options = call_options(found, messages=path and _load(path), **flags)
        self.chat = Chat(found, on_change=partial(self._save, path) if path else None, **options)
        self._schema = schema_of(schema)
        self._has_tools = bool(options["tools"])
        self._approved = approved_names(approve, flags["tools"])
        self._media_dir = Path(media_dir)
        self._json = json
        self._unsaved: InputError | None = None

    def _save(self, path: Path, messages: Sequence[Message]) -> None:
        """If this fails, no further tool runs, but a finished answer is still shown."""
        from modelhook._content.storage import dump_messages

        self._unsaved = None
        try:
            replace(path, [dump_messages(messages).encode(), b"\n"])
        except OSError as error:
            self._unsaved = InputError(f"The last turn could not be saved in {path}: {error.strerror}.")
            if messages[-1].role != "model" or messages[-1].tool_calls:
                raise self._unsaved from error

    def answer(self, prompt: Sequence[str | Media]) -> None:
        """Asks, and shows the answer. With no prompt, it resumes an unfinished call."""
        with tool_prints_aside() as out:
            view = self._view(out)
            try:
                reply = self._ask(prompt, view)
                if not self._json and view.held:
                    view.write(reply.text if self._schema is None else as_json(reply.output, indent=2))
            finally:
                view.settle()
        media = save_media(reply.parts, self._media_dir, "modelhook")
        if self._json:
            click.echo(as_json(record(reply, media), indent=2))
        else:
            note_sources(reply.citations)
        for path in media:
            note(f"Media: {path}")
        for adjustment in reply.adjustments:
            note(f"Note: {adjustment}", fg="yellow")
        if reply.finish_reason == "length":
            note("The reply was cut at the length limit. Raise it with -o max_output_tokens N.", fg="yellow")
        if view.altered:
            note("Control characters were spelt out. For the exact text, use --json or > FILE.", fg="yellow")
        if self._unsaved:
            raise self._unsaved
        if reply.tool_calls:
            raise InputError(f"The model called {reply.tool_calls[0].name}, which has no function to run.")

    def _view(self, out: TextIO) -> View:
        if self._json or self._schema is not None:
            return View(out, held=True)
        if out.isatty():
            from ._markdown import MarkdownView

            return MarkdownView(out)
        return View(out, held=self._has_tools)

    def _ask(self, prompt: Sequence[str | Media], view: View) -> Reply[Any]:
        approving = partial(approve, approved=self._approved, view=view)
        if view.held and not stderr().isatty():  # nobody watches, and a whole reply can be retried for longer
            return self.chat.send(prompt or None, output=self._schema, approve=approving)
        with self.chat.stream(prompt or None, output=self._schema, approve=approving) as stream:
            view.wait()
            for chunk in stream:
                view.show(chunk)
        return stream.response


@contextmanager
def _conversation(chat: str | None, **flags: Any) -> Iterator[_Conversation]:
    with nullcontext() if chat is None else claimed(chat) as path:
        yield _Conversation(path, **flags)


def _load(path: Path) -> list[Message]:
    from modelhook._content.storage import load_messages  # only with --chat, since it imports pydantic

    saved = path.read_bytes() if path.exists() else b""
    try:
        return load_messages(saved) if saved.strip() else []
    except InputError as error:
        raise InputError(f"{path} was left as it is. {error}") from None


def run(prompt: Sequence[str], attach: Sequence[str], **flags: Any) -> None:
    with _conversation(**flags) as conversation:
        parts = [attachment(each) for each in attach]
        if text := "\n\n".join(filter(None, [piped_text(), " ".join(prompt)])):
            parts.append(text)
        conversation.answer(parts)


def talk(attach: Sequence[str], **flags: Any) -> None:
    """A person can try again after an error. A script that is piped in stops at the first."""
    typing = sys.stdin.isatty()
    with _conversation(**flags) as conversation:
        waiting = [attachment(each) for each in attach]
        unanswered: list[str | Media] = []
        if typing:
            _start_typing()
        for text in _entries(typing):
            command, _, argument = text.strip().partition(" ")
            try:
                if command == "/attach":
                    waiting.append(attachment(argument.strip().strip("'\"")))
                elif command in ("/help", "/?"):
                    note(_CHAT_HELP, dim=True)
                elif command in ("/exit", "/quit", "/bye"):
                    return
                elif typing and command != "/retry" and re.fullmatch(r"/[a-z]+", command):
                    note(f"{command} is not a command. {_CHAT_HELP}", fg="yellow")
                elif command:
                    if command != "/retry":
                        unanswered, waiting = [*waiting, text], []
                    before = conversation.chat.messages
                    try:
                        conversation.answer(unanswered)
                    finally:
                        if conversation.chat.messages is not before:
                            unanswered = []
            except (ModelhookError, KeyboardInterrupt) as error:
                if not typing:
                    raise
                note(f"Error: {explained(error)}" if isinstance(error, Exception) else " Stopped.", fg="red")


def _start_typing() -> None:
    with suppress(ImportError):
        import readline  # gives input() line editing and history

        if "GNU" in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines are one prompt
    note(_CHAT_HELP, dim=True)


def _read(mark: str) -> str:
    if not sys.stdin.isatty():
        if line := sys.stdin.buffer.readline():
            return input_text(line)
        raise EOFError
    try:
        if sys.stdout.isatty():
            return input(mark)
        click.echo(mark, err=True, nl=False)  # the answers are being saved, and it is no part of them
        return input()
    except (EOFError, KeyboardInterrupt):
        click.echo(err=True)
        raise


def _entries(typing: bool) -> Iterator[str]:
    while True:
        lines: list[str] = []
        try:
            text = _read("> ")
            if text.startswith('"""'):
                lines = [text[3:]]
                while not lines[-1].rstrip().endswith('"""'):
                    lines.append(_read(". "))
                text = "\n".join(lines).rstrip().removesuffix('"""').strip("\n")
        except EOFError:
            if lines:
                raise InputError('The last prompt was not sent, since no """ closes it.') from None
            return
        except KeyboardInterrupt:
            if not typing:
                raise
        else:
            yield text
