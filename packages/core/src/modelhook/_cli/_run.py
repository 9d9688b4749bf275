"""`modelhook run` and `modelhook chat`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from .._chat import Chat
from .._errors import InputError, ModelhookError
from .._messages import Message
from .._parts import Media
from .._reply import Reply
from .._storage import dump_messages, load_messages
from ._arguments import attachment, call_options, find_model, piped_text, schema_of
from ._errors import explained
from ._files import claimed, replace, save_media
from ._text import as_json, note, stderr, tool_prints_aside
from ._views import View, approve, note_sources, record

_CHAT_HELP = '/attach FILE adds a file, /retry tries again, """ encloses several lines, /exit ends.'


@dataclass
class _Conversation:
    chat: Chat
    schema: dict[str, Any] | None
    has_tools: bool
    approved: Sequence[str]
    media_dir: Path
    json: bool

    def answer(self, prompt: Sequence[str | Media]) -> None:
        """Asks, and shows the answer. With no prompt, it resumes an unfinished call."""
        view = self._view(sys.stdout)
        try:
            with tool_prints_aside():
                reply = self._ask(prompt, view)
            if not self.json and view.held:
                view.write(reply.text if self.schema is None else as_json(reply.output, indent=2))
        finally:
            view.settle()
        media = save_media(reply.parts, self.media_dir, "modelhook")
        if self.json:
            click.echo(as_json(record(reply, media), indent=2))
        else:
            note_sources(reply.citations)
        for path in media:
            note(f"Media: {path}")
        for adjustment in reply.adjustments:
            note(f"Note: {adjustment}", fg="yellow")
        if reply.finish_reason == "length":
            note("The reply was cut at the length limit. Raise it with -o max_output_tokens N.", fg="yellow")
        if reply.tool_calls:
            raise InputError(f"The model called {reply.tool_calls[0].name}, which has no function to run.")

    def _view(self, out: TextIO) -> View:
        if self.json or self.schema is not None:
            return View(out, held=True)
        if out.isatty():
            from ._markdown import MarkdownView

            return MarkdownView(out)
        return View(out, held=self.has_tools)

    def _ask(self, prompt: Sequence[str | Media], view: View) -> Reply[Any]:
        approving = partial(approve, approved=self.approved, view=view)
        if view.held and not stderr().isatty():  # nobody watches, and a whole reply can be retried for longer
            return self.chat.send(prompt or None, output=self.schema, approve=approving)
        with self.chat.stream(prompt or None, output=self.schema, approve=approving) as stream:
            view.wait()
            for chunk in stream:
                view.show(chunk)
        return stream.response


@contextmanager
def _conversation(
    model: str | None,
    chat: str | None,
    schema: str | None,
    approve: Sequence[str],
    media_dir: str,
    json: bool = False,
    **flags: Any,
) -> Iterator[_Conversation]:
    found = find_model(model)
    with tool_prints_aside():
        options = call_options(found, **flags)
    with ExitStack() as stack:
        save = None
        if chat is not None:
            path = stack.enter_context(claimed(chat))
            options["messages"] = _load(path)

            def save(messages: Sequence[Message]) -> None:
                replace(path, [dump_messages(messages).encode(), b"\n"])

        yield _Conversation(
            Chat(found, on_change=save, **options),
            schema_of(schema),
            bool(options["tools"]),
            approve,
            Path(media_dir),
            json,
        )


def _load(path: Path) -> list[Message]:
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
            with suppress(ImportError):
                import readline  # noqa: F401 (gives input() line editing and history)
            note(_CHAT_HELP, dim=True)
        for text in _entries(typing):
            command, _, argument = text.strip().partition(" ")
            try:
                if command == "/attach":
                    waiting.append(attachment(argument.strip().strip("'\"")))
                elif command in ("/help", "/?"):
                    note(_CHAT_HELP, dim=True)
                elif command in ("/exit", "/quit", "/bye"):
                    return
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


def _entries(typing: bool) -> Iterator[str]:
    def read(mark: str) -> str:
        if (
            typing and not sys.stdout.isatty()
        ):  # the answers are being saved, and the marks are no part of them
            click.echo(mark, err=True, nl=False)
            return input()
        return input(mark if typing else "")

    while True:
        try:
            text = read("> ")
            if text.startswith('"""'):
                lines = [text[3:]]
                while not lines[-1].rstrip().endswith('"""'):
                    lines.append(read(". "))
                text = "\n".join(lines).rstrip().removesuffix('"""').strip("\n")
        except (EOFError, KeyboardInterrupt) as ending:
            if typing:
                click.echo(err=True)
            if isinstance(ending, EOFError):
                return
            if not typing:
                raise
        else:
            yield text
