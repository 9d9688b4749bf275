"""A served model's budgets, as one pot a day for all workers."""

import json
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from decimal import Decimal

from modelhook import Budget

from .store import DAY, Store, new_token


class DailyBudgets:
    """Each worker publishes what it has spent, and allows itself what the others have left."""

    def __init__(self, store: Store, limits: Sequence[Budget]) -> None:
        self._store, self._limits = store, limits
        self._day = -1

    @asynccontextmanager
    async def spending(self) -> AsyncIterator[Sequence[Budget]]:
        if self._day != (today := int(time.time() // DAY)):
            self._day, self._worker = today, new_token()  # named here, since workers may be forked
            self._pots = [
                Budget(tokens=b.tokens, requests=b.requests, dollars=b.dollars) for b in self._limits
            ]
        folder, worker, pots = f"budget/{self._day}/", self._worker, self._pots
        others = [
            json.loads(each) for name, each in (await self._store.find(folder)).items() if name != worker
        ]
        tokens, requests, dollars = (sum(Decimal(each[unit]) for each in others) for unit in range(3))
        for pot, limit in zip(pots, self._limits, strict=True):
            pot.tokens = limit.tokens and max(0, limit.tokens - int(tokens))
            pot.requests = limit.requests and max(0, limit.requests - int(requests))
            pot.dollars = limit.dollars and max(Decimal(0), Decimal(str(limit.dollars)) - dollars)
        try:
            yield pots
        finally:
            paid = max(pot.spent_dollars or Decimal(0) for pot in pots)
            spent = [pots[0].spent_tokens, pots[0].spent_requests, str(paid)]
            await self._store.put(folder + worker, json.dumps(spent))
