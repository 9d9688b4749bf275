"""What the command needs for `-c`.

A command holds a call's lock while it may run that call's tools, so that no other runs them too.
"""

import atexit
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from modelhook import ConfigError, InputError, Message, Step, current_call

from ._errors import ConversationConflict, HistoryError
from ._history import History, is_among_tools
from ._place import in_thread

NAME = "history/record"
_COMMANDS = ("modelhook run", "modelhook chat")
_FOR_GOOD = 1e10  # seconds

_held: dict[str, Callable[[], None]] = {}  # what unlocks each call, by its id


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
    if is_among_tools(call.messages):
        _hold(history, call.id)
        if later := history.shared.get(f"resumed/{call.id}"):
            raise ConversationConflict(f"That call has been resumed already. Go on with --cid {later[:10]}.")
        call = history.show(call.id)  # it may have moved on before its lock was free
    return call.model, call.messages


async def save_progress(messages: Sequence[Message]) -> None:
    """An `on_change` that does nothing while history is off."""
    if not (call := current_call()) or not is_among_tools(messages):
        return
    outermost: Step = call
    while outermost.parent:
        outermost = outermost.parent
    for each in call.registry.used:
        if isinstance(each, History):
            with suppress(HistoryError):  # the recording reports it
                await in_thread(partial(_hold, each, outermost.id))
            await each.on_change(messages)
            await in_thread(partial(_hand_over, each, outermost.id))


def _hold(history: History, id: str) -> None:
    if id not in _held:
        if not (unlock := history._place.database.lock(id, 0)):
            raise ConversationConflict("Another command is still in that call. Wait for it, or stop it.")
        _held[id] = unlock


def _hand_over(history: History, id: str) -> None:
    """Notes that this call has taken the place of those held before it."""
    for earlier in _held.keys() - {id}:
        with suppress(HistoryError):
            history.shared.put(f"resumed/{earlier}", id, _FOR_GOOD)
            _held.pop(earlier)()


@atexit.register
def _let_go() -> None:
    while _held:
        _held.popitem()[1]()
