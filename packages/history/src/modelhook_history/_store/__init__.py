"""Everything that needs the database library. Each module is imported when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["calls", "claim", "conversations", "database", "deleting", "expiring", "recording"]

if TYPE_CHECKING:
    from . import calls, claim, conversations, database, deleting, expiring, recording
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f".{name}", __name__)
