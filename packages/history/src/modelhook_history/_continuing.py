"""What the command needs for `-c`."""

from collections.abc import Sequence

from modelhook import ConfigError, InputError, Message, current_call

from ._history import History

NAME = "history/record"
_COMMANDS = ("modelhook run", "modelhook chat")


def last_conversation(id: str | None = None) -> tuple[str, list[Message]] | None:
    """The model and messages of the command's newest call, or of the call with this id."""
    from modelhook_cli import settings

    history = History()
    if id is None:
        if NAME not in settings.load().middleware:
            raise ConfigError("History is off, so there is nothing to continue. Run `modelhook history on`.")
        newest = [each for name in _COMMANDS for each in history.list(name=name, limit=1)]
        if not newest:
            return None
        id = max(newest, key=lambda each: each.started_at).id
    call = history.show(id)
    if not call.messages:
        raise InputError(f"The call {id} has no conversation to continue.")
    return call.model, call.messages


async def save_progress(messages: Sequence[Message]) -> None:
    """An `on_change` that does nothing while history is off."""
    call = current_call()
    for each in call.registry.used if call else ():
        if isinstance(each, History):
            await each.on_change(messages)
