"""Expiring records in the memory of one process."""

import time
from collections.abc import Iterable


class Records:
    def __init__(self, where: object = None) -> None:
        self._all: dict[str, tuple[str, float]] = {}

    async def put(self, key: str, value: str, seconds: float) -> None:
        self._all[key] = value, time.time() + seconds

    async def add(self, key: str, value: str, seconds: float) -> bool:
        if free := not await self.get_many([key]):
            await self.put(key, value, seconds)
        return free

    async def get_many(self, keys: Iterable[str]) -> dict[str, str]:
        return {key: kept[0] for key in keys if (kept := self._all.get(key)) and kept[1] > time.time()}

    async def find(self, prefix: str) -> dict[str, str]:
        return await self.get_many([key for key in self._all if key.startswith(prefix)])

    async def delete(self, key: str) -> None:
        self._all.pop(key, None)
