"""`modelhook run`, and the conversation behind it and `modelhook chat`."""

import errno
import gc
import os
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import click

from modelhook import (
    Chat,
    ConfigError,
    InputError,
    Media,
    Message,
    ModelhookError,
    Reply,
    Usage,
    dump_messages,
    load_messages,
)

from .._call.arguments import Pairs, call_options, find_model, model_options, start
from .._call.attachments import attachments, piped_text
from .._call.media import save_media
from .._call.optional import continued, progress_saver, prompt_file, with_files, with_parts
from .._call.record import first_code_block, record, usage_line, worth_telling
from .._call.schemas import schema_of
from .._call.tools import approved_names
from .._files import claimed, read_limited, replace, size_limit
from .._terminal.text import as_json, note, stderr, tool_prints_aside
from .._terminal.views import View, approve, note_sources


class Conversation:
    def __init__(
        self,
        claims: ExitStack,
        chat: str | None,
        go_on: bool,
        cid: str | None,
        model: str | None,
        use: Sequence[str],
        options: Pairs,
        fallback: Sequence[str],
        schema: str | None,
        approve: Sequence[str],
        media_dir: str,
        usage: bool,
        file: str | None = None,
        variables: Pairs = (),
        save: str | None = None,
        extract: bool = False,
        json: bool = False,
        **flags: Any,
    ) -> None:
        if extract and (json or schema):
            raise ConfigError(
                f"--extract takes code out of a plain answer. Leave out {'--json' if json else '--schema'}."
            )
        if save and os.path.lexists(save):
            raise InputError(f"{save} exists. Name another file.")
        if chat and (go_on or cid):
            raise ConfigError("--chat and -c each name a conversation to continue. Give one of them.")
        self._claims = claims
        self.path = None if chat is None else claims.enter_context(claimed(chat))
        with tool_prints_aside():
            self._stored = start(use)
            self._file = template = prompt_file(file, dict(variables))
            self._values = with_files(template, dict(variables))
            last_model, earlier = continued(cid) if go_on or cid else (None, _load(self.path))
            self.model = find_model(self._stored, model or (template and template.model) or last_model)
            self._options = call_options(
                self._stored, self.model, template, options=options, fallback=fallback, **flags
            )
        self._progress = progress_saver([*self._stored.middleware, *use]) if self._options["tools"] else None
        self._model_flags = template, options, fallback
        self._begin(earlier)
        self._schema = schema_of(schema) if schema or not template else template.output
        self._approved = approved_names(approve, flags["tools"])
        self._media_name = (
            (Path(save).parent, Path(save).stem, 0) if save else (Path(media_dir), "modelhook", 1)
        )
        self._shows_usage = usage
        self._extract = extract
        self._json = json
        self.spent: list[Usage] = []
        self._unsaved: InputError | None = None

    def _begin(self, messages: Sequence[Message]) -> None:
        options: Any = {**self._options, "messages": messages, "on_change": self._save}
        self.chat: Chat[Any] = Chat(self.model, **options)

    def prompt_of(self, media: Sequence[Media], piped: str, typed: str) -> list[Any]:
        """A prompt file's earlier turns join the conversation."""
        parts: list[Any] = list(media)
        text = "\n\n".join(filter(None, [piped, typed]))
        values = self._values
        if self._file and text and "input" in self._file.variables and "input" not in values:
            values = values | {"input": text}
        elif piped and (typed or self._file) and self._options["tools"]:
            # Tools trust the user's own words, as in which URLs to fetch, and these may be another's.
            parts += [Media("text/plain", piped.encode(), name="standard input"), *filter(None, [typed])]
        elif text:
            parts.append(text)
        if self._file is None:
            return parts
        turns = with_parts(self._file.messages(values, self.chat.messages), parts)
        system = "\n\n".join(each.text for each in turns if each.role == "system")
        self._options["system"] = self._options["system"] or system or None
        turns = [each for each in turns if each.role != "system"]
        parts = list(turns.pop().parts) if turns and turns[-1].role == "user" else []
        self._begin(turns)
        return parts

    def switch_model(self, name: str) -> None:
        model = self._stored.find_model(name)
        own: Any = model_options(self._stored, model, *self._model_flags)
        model.config_type(**own["config"])  # an option that it lacks leaves the model as it was
        self.model, self._options = model, self._options | own
        self._begin(self.chat.messages)

    def clear(self) -> None:
        """A file keeps what it holds, and is written no more."""
        self._claims.close()
        self.path = None
        self._begin([each for each in self.chat.messages if each.role == "system"])

    def save_as(self, name: str) -> None:
        name = os.path.expanduser(name)
        if Path(name).resolve() != self.path:
            with ExitStack() as claim:
                path = claim.enter_context(claimed(name))
                if path.exists() and path.stat().st_size:
                    raise InputError(f"{name} exists. Name another file.")
                self._claims.close()
                self._claims.push(claim.pop_all())
                self.path = path
        self._save(self.chat.messages)
        if self._unsaved:
            raise self._unsaved

    def _save(self, messages: Sequence[Message]) -> None:
        """If this fails, no further tool runs, but a finished answer is still shown."""
        self._unsaved = None
        if self.path is None:
            return
        try:
            if len(saved := dump_messages(messages).encode()) >= (limit := _file_limit()):
                raise OSError(errno.EFBIG, f"it would pass {limit >> 20:,} MiB, the most that can be loaded")
            replace(self.path, [saved, b"\n"])
        except OSError as error:
            self._unsaved = InputError(f"The last turn could not be saved in {self.path}: {error.strerror}.")
            if messages and (messages[-1].role != "model" or messages[-1].tool_calls):
                raise self._unsaved from error

    def answer(self, prompt: Sequence[str | Media]) -> None:
        """Asks, and shows the answer. With no prompt, it resumes an unfinished call."""
        with tool_prints_aside() as out:
            view = self._view(out)
            try:
                reply = self._ask(prompt, view)
                if not self._json and view.held:
                    view.write(self._answer_in(reply))
            except ModelhookError as error:
                self.spent += error.spent
                raise
            finally:
                view.settle()
        self.spent += reply.spent
        media = save_media(reply.parts, *self._media_name)
        if self._json:
            click.echo(as_json(record(reply, media), indent=2))
        else:
            note_sources(reply.citations)
        for path in media:
            note(f"Media: {path}")
        if not media and not self._media_name[2]:
            note("The reply holds no media, so --save wrote nothing.", fg="yellow")
        for adjustment in worth_telling(reply):
            note(f"Note: {adjustment}", fg="yellow")
        if reply.finish_reason == "length":
            note("The reply was cut at the length limit. Raise it with -o max_output_tokens N.", fg="yellow")
        if view.altered:
            note("Control characters were spelt out. For the exact text, use --json or > FILE.", fg="yellow")
        if self._shows_usage:
            note(usage_line(reply.spent), dim=True)
        if self._unsaved:
            raise self._unsaved
        if reply.tool_calls:
            raise InputError(f"The model called {reply.tool_calls[0].name}, which has no function to run.")

    def _answer_in(self, reply: Reply[Any]) -> str:
        if self._schema is not None:
            return as_json(reply.output, indent=2)
        if self._extract:
            if (code := first_code_block(reply.text)) is not None:
                return code
            note("The answer has no code block, so here is all of it.", fg="yellow")
        return reply.text

    def _view(self, out: TextIO) -> View:
        if self._json or self._extract or self._schema is not None:
            return View(out, held=True)
        if out.isatty():
            from .._terminal.markdown import MarkdownView

            return MarkdownView(out)
        return View(out, held=bool(self._options["tools"]))

    def _ask(self, prompt: Sequence[str | Media], view: View) -> Reply[Any]:
        approving = partial(approve, approved=self._approved, view=view)
        options: Any = {"output": self._schema, "approve": approving, "on_change": self._progress}
        if view.held and not stderr().isatty():  # nobody watches, and a whole reply can be retried for longer
            return self.chat.send(prompt or None, **options)
        with self.chat.stream(prompt or None, **options) as stream:
            view.wait()
            for chunk in stream:
                view.show(chunk)
        return stream.response


def _file_limit() -> int:
    return size_limit(4 * 1024**3, copies=7)  # it may hold the largest attachment, in base64


def _load(path: Path | None) -> list[Message]:
    if path is None:
        return []
    try:
        with path.open("rb") as file:
            saved = read_limited(file, "It", _file_limit())
        return load_messages(saved) if saved.strip() else []
    except FileNotFoundError:
        return []
    except InputError as error:
        raise InputError(f"{path} was left as it is. {error}") from None


def run(prompt: Sequence[str], attach: Sequence[str], **flags: Any) -> None:
    with ExitStack() as claims:
        conversation = Conversation(claims, name="modelhook run", **flags)
        with tool_prints_aside():
            media = [media for each in attach for media in attachments(each)]
        conversation.answer(conversation.prompt_of(media, piped_text(), " ".join(prompt)))
    if not flags["tools"]:  # a tool may have left a file for the collector to flush
        gc.freeze()  # so that the exit does not walk all that the call has imported
