"""Any failure as a line or two."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

import click

from .text import escaped, one_line

_WHERE = "Set MODELHOOK_DEBUG=1 to see where."
# The library's errors name its arguments. Here the fix is a flag.
_FLAGS = {
    "Raise max_turns": "Raise --max-turns",
    "Raise max_output_tokens": "Raise it with --option max_output_tokens N",
    "The JSON Schema of output=": "The JSON Schema of --schema",
    "Answer it with Message.tool(call.result(...)), or pass its function in tools=": "Pass the tool with -T",
    "Pass mime_type": "Give the file its usual extension, or save it as UTF-8 if it is text",
    "Resume with a larger one": "Each run has a budget of its own",
    "Limit tokens instead": "Use --budget-tokens",
    "or pass a function": "or pass a Python file",
}


def explained(error: BaseException) -> str:
    from modelhook import ApprovalRequired, AuthError, ModelhookError, PluginError, ToolFailed

    if isinstance(error, ApprovalRequired) and error.calls:
        names = list(dict.fromkeys(call.name for call in error.calls))
        flags = " ".join(f"--approve {name}" for name in names)
        text = f"The call to {', '.join(names)} needs approval, and nobody can be asked. Pass {flags}."
    elif isinstance(error, ModelhookError | click.ClickException):
        text = " ".join([str(error), *getattr(error, "__notes__", ())])
        for argument, flag in _FLAGS.items():
            text = text.replace(argument, flag)
        if isinstance(error, AuthError) and (variable := re.search(r"(\w+)_API_KEY", text)):
            text += f" `modelhook keys set {variable[1].lower()}` stores a key."
        if extra := re.search(r"No plugin has the prefix '(openai|anthropic|llm)'", text):
            text += f' In your clone of modelhook, run: pip install ".[{extra[1]}]"'
        if isinstance(error, PluginError | ToolFailed) and error.__cause__:
            text = f"{text.rstrip('.')}. {_WHERE}"
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    elif isinstance(error, MemoryError):
        text = "There is not enough memory for this input. Split it, or allow the process more."
    else:
        text = f"{type(error).__name__}: {error}. {_WHERE}"
    return one_line(text)


@contextmanager
def reported() -> Iterator[None]:
    try:
        yield
    except (click.exceptions.Exit, click.Abort, BrokenPipeError):  # click ends these quietly
        raise
    except click.ClickException as error:
        error.message = escaped(error.message)  # type: ignore[misc, unused-ignore]
        raise
    except KeyboardInterrupt:
        click.echo(err=True)
        raise click.exceptions.Exit(130) from None
    except Exception as error:
        if os.environ.get("MODELHOOK_DEBUG"):
            import traceback

            click.echo(escaped(traceback.format_exc()), err=True)
        raise click.ClickException(explained(error)) from error
