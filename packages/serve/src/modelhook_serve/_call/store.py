"""The expiring records that workers share."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from .records import Records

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

    records: Records
    prefix: str = "serve/"

    def within(self, *names: str) -> Store:
        return Store(self.records, f"serve/{digest(self.prefix, *names)}/")

    async def put(self, key: str, value: str, seconds: float = DAY) -> None:
        await self.records.put(self.prefix + key, value, seconds)

    async def add(self, key: str, value: str, seconds: float = DAY) -> bool:
        """Of all who add one key, in any process, one gets True."""
        return await self.records.add(self.prefix + key, value, seconds)

    async def get(self, key: str) -> str | None:
        return (await self.get_many([key])).get(key)

    async def get_many(self, keys: Iterable[str]) -> dict[str, str]:
        wanted = [self.prefix + key for key in keys]
        found = await self.records.get_many(wanted) if wanted else {}
        return {key.removeprefix(self.prefix): value for key, value in found.items()}

    async def find(self, prefix: str) -> dict[str, str]:
        """The records under a prefix, by the rest of their keys."""
        found = await self.records.find(self.prefix + prefix)
        return {key.removeprefix(self.prefix + prefix): value for key, value in found.items()}

    async def delete(self, key: str) -> None:
        await self.records.delete(self.prefix + key)


def store_at(place: str | os.PathLike[str] | None) -> Store:
    return Store(
        _records(str(place or os.environ.get("MODELHOOK_SERVE_STORE") or os.environ.get("MODELHOOK_HOME")))
    )


_records = cache(Records)
