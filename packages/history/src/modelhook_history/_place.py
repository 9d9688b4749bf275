"""Where a history is kept, and the threads that reach it. The database library loads on first use."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial, wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from modelhook import ConfigError

from . import _store

P = ParamSpec("P")
T = TypeVar("T")


class Place:
    def __init__(self, given: str | os.PathLike[str] | None) -> None:
        self._given = None if given is None else _checked(given)

    @property
    def location(self) -> Path | str:
        """A file, or the URL of a PostgreSQL database."""
        if self._given is not None:
            return self._given
        if chosen := os.environ.get("MODELHOOK_HISTORY"):
            return _checked(chosen)
        if home := os.environ.get("MODELHOOK_HOME"):
            return _checked(Path(home, "history.db"))
        import platformdirs

        return platformdirs.user_data_path("modelhook", appauthor=False) / "history.db"

    @property
    def database(self) -> _store.database.Database:
        return _store.database.database_at(self.location)


def _checked(given: str | os.PathLike[str]) -> Path | str:
    if not isinstance(given, str | os.PathLike) or given in ("", ":memory:"):
        raise ConfigError("A history is kept in a file or in PostgreSQL. Give a path or a postgresql:// URL.")
    if isinstance(given, str) and "://" in given:
        scheme, _, rest = given.partition("://")
        if scheme.partition("+")[0] not in ("postgres", "postgresql"):
            raise ConfigError(
                f"A history's URL starts with postgresql://, not {scheme}://. For SQLite, give a path."
            )
        return f"postgresql://{rest}"
    return Path(given).expanduser().absolute()


@cache
def _workers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(32, "modelhook-history")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_workers.cache_clear)


def in_thread(work: Callable[[], T]) -> asyncio.Future[T]:
    """Starts blocking work, which goes on to its end even if the wait for it is cancelled."""
    try:
        running = _workers().submit(work)
    except RuntimeError:  # the main thread has ended, and Python starts no more
        running = Future()
        running.set_result(work())
    return asyncio.shield(asyncio.wrap_future(running))


def async_twin(method: Callable[P, T]) -> Callable[P, Coroutine[Any, Any, T]]:
    @wraps(method)
    async def twin(*args: P.args, **options: P.kwargs) -> T:
        return await in_thread(partial(method, *args, **options))

    twin.__doc__ = f"`{method.__name__}` for async code."
    return twin
