"""Ties a retry to the request that it repeats, so that it goes on from there and runs no tool again.

Requests are the same if their bodies are. A *job* is a request with its retries. Its records:

    try/REQUEST/JOB     a try that is running or has failed; each retry claims the name with one more "+"
    steps/JOB           the turns and tool results so far
    done/REQUEST        how the newest job ended, for a retry whose reply was lost
    key/KEY             the request that an Idempotency-Key stands for
"""

from __future__ import annotations

import asyncio
import json
from collections import Counter
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import modelhook
from modelhook import Message

from .._web.errors import Refusal
from .pulse import BEAT_SECONDS, Pulse, alive
from .store import DAY, Store, digest, new_token, uninterrupted

_RETRY_SECONDS = 15 * 60
_FAILED = ""


class Try:
    """One request to a model that has tools on the server."""

    def __init__(self, store: Store, headers: Mapping[str, str], body: bytes | str) -> None:
        key = headers.get("idempotency-key", "")
        self._store = store
        self._request = digest(key, body)
        self._key_record = key and f"key/{digest(key)}"
        self._says_retry = bool(key) or headers.get("x-stainless-retry-count", "0") != "0"
        self._seconds = DAY if key else _RETRY_SECONDS
        self._name, self._claimed = "", False
        self.steps: list[Message] = []
        """What this job has done so far."""
        self.ending: dict[str, Any] | None = None
        """How the job ended. It is set on entry if that was before this try."""

    @property
    def job(self) -> str:
        return self._name.rstrip("+")

    async def save(self, steps: list[Message]) -> None:
        """Raises if a retry took over while this worker was stalled, so that no tool starts in both."""
        self.steps, own = steps, self._key(self._name)
        if self._claimed:
            await self._store.put(f"steps/{self.job}", modelhook.dump_messages(steps), DAY)
            self._claimed = (await self._store.get_many([own, f"{own}+"])).keys() == {own}
        if not self._claimed:
            raise Refusal(409, "taken_over", "A retry of this request has taken its place.")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Set `ending` inside the block."""
        if self._key_record and not await self._store.add(self._key_record, self._request):
            await self._check_same()
        async with alive(self._store) as pulse:
            try:
                while not self._name:
                    await uninterrupted(self._begin(await self._failed_try(pulse), pulse.worker))
                yield
                if self._claimed:
                    await self._succeed()
            except BaseException:
                if self._claimed:
                    with suppress(Exception):  # then it counts as failed once its pulse has stopped
                        await self._fail()
                raise

    async def _check_same(self) -> None:
        if await self._store.get(self._key_record) not in (None, self._request):
            told = "This Idempotency-Key came with another body before. Send that body, or a new key."
            raise Refusal(422, "idempotency_key_reused", told)

    async def _begin(self, failed: str | None, worker: str) -> None:
        """Takes a name, unless another request takes it first."""
        if not failed and self._says_retry and (done := await self._store.get(f"done/{self._request}")):
            self._name, self.ending = json.loads(done)
        else:
            name = f"{failed}+" if failed else self._request if self._key_record else new_token()
            if not (failed or self._key_record):  # nobody else wants this name, and a claim is slower
                await self._store.put(self._key(name), worker)
            elif not await self._store.add(self._key(name), worker):
                return
            self._name, self._claimed = name, True
        if (failed or self._says_retry) and (saved := await self._store.get(f"steps/{self.job}")):
            self.steps = modelhook.load_messages(saved)

    async def _failed_try(self, pulse: Pulse) -> str | None:
        """A request that says it is a retry waits for running tries to end.

        Any other may be a second client's, so it waits only to see that their workers are alive.
        """
        watched: set[str] | None = None
        beats: set[tuple[str, str]] = set()
        while True:
            found = await self._store.find(self._key(""))
            tries = {name: worker for name, worker in found.items() if f"{name}+" not in found}
            living = await pulse.beats_of(set(tries.values()) - {_FAILED})
            for name, worker in tries.items():
                if worker not in living:
                    return name
            watched = set(tries) if watched is None else watched & tries.keys()
            beats |= living.items()
            seen = Counter(worker for worker, _ in beats)
            if not tries or not (self._says_retry or any(seen[tries[name]] < 3 for name in watched)):
                return None
            await asyncio.sleep(BEAT_SECONDS)

    async def _succeed(self) -> None:
        if self.steps:
            await self._store.put(f"steps/{self.job}", modelhook.dump_messages(self.steps), self._seconds)
            await self._store.put(f"done/{self._request}", json.dumps([self.job, self.ending]), self._seconds)
        await self._forget()

    async def _fail(self) -> None:
        if not self.steps and self._name == self.job:
            await self._store.delete(f"done/{self._request}")  # a retry must not get an older reply
            return await self._forget()
        for name in self._names():  # the earlier ones stay as claims, and expire first
            await self._store.put(self._key(name), _FAILED, self._seconds)

    async def _forget(self) -> None:
        for name in self._names():
            await self._store.delete(self._key(name))

    def _names(self) -> list[str]:
        return [self._name[:end] for end in range(len(self.job), len(self._name) + 1)]

    def _key(self, name: str) -> str:
        return f"try/{self._request}/{name}"
