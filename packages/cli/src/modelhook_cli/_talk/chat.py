"""`modelhook chat`: the prompts and commands that a person types."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import click

from modelhook import InputError, Media, ModelhookError

from .._call.attachments import attachments, input_text
from .._call.record import usage_line
from .._files import size_limit
from .._terminal.errors import explained
from .._terminal.text import note
from .conversation import Conversation

_HELP = {
    "/attach FILE": "Add a file to the next prompt",
    "/model [NAME]": "Show the model, or go on with another",
    "/usage": "Show the tokens and cost so far",
    "/save FILE": "Save the conversation there, now and from now on",
    "/clear": "Start a new conversation",
    "/retry": "Try again after an error or Ctrl-C",
    "/exit": "Leave",
    '"""': "Open and close a prompt of several lines",
}


class _Session:
    def __init__(self, conversation: Conversation, attach: Sequence[str], typing: bool) -> None:
        self._conversation = conversation
        self._typing = typing
        self._waiting = [media for each in attach for media in attachments(each)]
        self._unanswered: list[str | Media] = []

    def take(self, text: str) -> None:
        conversation = self._conversation
        command, _, argument = text.strip().partition(" ")
        argument = argument.strip().strip("'\"")
        if command in ("/attach", "/save") and not argument:
            raise InputError(f"Name a file after {command}.")
        if command == "/attach":
            self._waiting += attachments(argument)
        elif command == "/model":
            if argument:
                conversation.switch_model(argument)
            note(conversation.model.id, dim=True)
        elif command == "/usage":
            note(usage_line(conversation.spent), dim=True)
        elif command == "/save":
            conversation.save_as(argument)
            note(f"Saving in {argument}.", dim=True)
        elif command == "/clear":
            kept = f" The last one stays in {conversation.path.name}." if conversation.path else ""
            conversation.clear()
            self._waiting, self._unanswered = [], []
            note(f"This is a new conversation.{kept}", dim=True)
        elif command in ("/help", "/?"):
            for typed, meaning in _HELP.items():
                click.echo(f"{typed:15}{meaning}", err=True)
        elif command == "/retry":
            self._ask()
        elif self._typing and re.fullmatch(r"/[a-z]+", command):
            note(f"{command} is not a command. /help lists them.", fg="yellow")
        elif command:
            self._unanswered, self._waiting = [*self._waiting, text], []
            self._ask()

    def _ask(self) -> None:
        before = self._conversation.chat.messages
        try:
            self._conversation.answer(self._unanswered)
        finally:
            if self._conversation.chat.messages is not before:
                self._unanswered = []


def talk(attach: Sequence[str], **flags: Any) -> None:
    """A person can try again after an error. A script that is piped in stops at the first."""
    typing = sys.stdin.isatty()
    with ExitStack() as claims:
        conversation = Conversation(claims, name="modelhook chat", **flags)
        session = _Session(conversation, attach, typing)
        if typing:
            _start_typing()
            note(f"Talking with {conversation.model.id}. /help lists the commands, and /exit ends.", dim=True)
        for text in _entries(typing):
            if text.strip() in ("/exit", "/quit", "/bye") or (typing and text in ("exit", "quit")):
                return
            try:
                session.take(text)
            except (ModelhookError, KeyboardInterrupt) as error:
                if not typing:
                    raise
                note(f"Error: {explained(error)}" if isinstance(error, Exception) else " Stopped.", fg="red")


def _start_typing() -> None:
    with suppress(ImportError):
        import readline  # gives input() line editing and history

        if "GNU" in (readline.__doc__ or ""):
            readline.parse_and_bind("set enable-bracketed-paste on")  # pasted lines are one prompt


def _read(mark: str) -> str:
    if not sys.stdin.isatty():
        if line := sys.stdin.buffer.readline((limit := size_limit()) + 1):
            if len(line) > limit:
                raise InputError(f"A line of standard input is longer than the limit of {limit:,} bytes.")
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
