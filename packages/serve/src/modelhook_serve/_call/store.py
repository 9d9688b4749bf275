"""The expiring records that workers share."""

from __future__ import annotations

import asyncio
import hashlib
import os
from collections.abc import Awaitable, Iterable
from dataclasses import dataclass, replace
from typing import TypeVar

import platformdirs

from modelhook_history import History, Shared

T = TypeVar("T")

DAY = 24 * 3600


def digest(*parts: str | bytes) -> str:
    whole = hashlib.sha256()
    for part in parts:
        data = part.encode(errors="replace") if isinstance(part, str) else part
        whole.update(b"%d:" % len(data))
        whole.update(data)
    return whole.hexdigest()[:32]


def new_token() -> str:
    return os.urandom(12).hex()


@dataclass(frozen=True, slots=True)
class Store:
    """The records of one server, model or user. No key reaches those of another."""

    records: Shared
    place: str
    prefix: str = "serve/"

    def within(self, *names: str) -> Store:
        return replace(self, prefix=f"serve/{digest(self.prefix, *names)}/")

    async def put(self, key: str, value: str, seconds: float = DAY) -> None:
        await uninterrupted(self.records.aput(self.prefix + key, value, seconds))

    async def add(self, key: str, value: str, seconds: float = DAY) -> bool:
        """Of all who add one key, in any process, one gets True."""
        return await uninterrupted(self.records.aadd(self.prefix + key, value, seconds))

    async def get(self, key: str) -> str | None:
        return (await self.get_many([key])).get(key)

    async def get_many(self, keys: Iterable[str]) -> dict[str, str]:
        wanted = [self.prefix + key for key in keys]
        found = await self.records.aget_many(wanted) if wanted else {}
        return {key.removeprefix(self.prefix): value for key, value in found.items()}

    async def find(self, prefix: str) -> dict[str, str]:
        """The records under a prefix, by the rest of their keys."""
        found = await self.records.afind(self.prefix + prefix)
        return {key.removeprefix(self.prefix + prefix): value for key, value in found.items()}

    async def delete(self, key: str) -> None:
        await uninterrupted(self.records.adelete(self.prefix + key))


def store_at(place: str | os.PathLike[str] | None) -> Store:
    """The default is a file of its own, so that no client's text gets into the owner's history."""
    if place is None:
        folder = os.environ.get("MODELHOOK_HOME") or platformdirs.user_data_dir("modelhook", appauthor=False)
        place = os.path.join(folder, "serve.db")
    return Store(History(place).shared, str(place))


async def uninterrupted(work: Awaitable[T]) -> T:
    """A cancellation waits for the work, so that no write lands after the clean-up that follows it."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.wait([task])
        raise
