"""Shows other workers that this one is alive, so that they can tell a running request from a dead one."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from .store import Store, new_token

BEAT_SECONDS = 0.25
_DEAD_AFTER_SECONDS = 15


class Pulse:
    """It beats while this worker has a request that needs it."""

    def __init__(self, store: Store) -> None:
        self.worker = new_token()
        self.users = 0
        self.begun = asyncio.Event()
        self._store = Store(store.records, store.place, "serve/alive/")
        self.task = asyncio.create_task(self._beat())

    async def beats_of(self, workers: Iterable[str]) -> dict[str, str]:
        """For those that are alive, a text that changes with each beat."""
        return await self._store.get_many(workers)

    async def _beat(self) -> None:
        while self.users:
            with suppress(Exception):  # a request's own writes report a store that is down
                await self._store.put(self.worker, new_token(), _DEAD_AFTER_SECONDS)
            self.begun.set()
            await asyncio.sleep(BEAT_SECONDS)


_pulses: dict[tuple[asyncio.AbstractEventLoop, str], Pulse] = {}


@asynccontextmanager
async def alive(store: Store) -> AsyncIterator[Pulse]:
    key = asyncio.get_running_loop(), store.place
    if (pulse := _pulses.get(key)) is None or pulse.task.done():
        for ended in [each for each, old in list(_pulses.items()) if old.task.done()]:
            _pulses.pop(ended, None)
        pulse = _pulses[key] = Pulse(store)
    pulse.users += 1
    try:
        await pulse.begun.wait()
        yield pulse
    finally:
        pulse.users -= 1
