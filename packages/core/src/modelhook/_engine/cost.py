"""What usage costs."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from functools import cache
from importlib.metadata import entry_points

from .._content.events import NO_USAGE, Usage


@cache
def _price_lists() -> list[Callable[[Usage], Decimal | None]]:
    return [
        each.load() for each in sorted(entry_points(group="modelhook.prices"), key=lambda each: each.name)
    ]


def cost_of(spent: Iterable[Usage]) -> Decimal | None:
    """The dollars for these requests, or None if the price of any is not known.

    Give one `Usage` for each request, as in `reply.spent`, since a price can depend on a request's size.
    """
    total = Decimal(0)
    for usage in spent:
        cost = usage.cost
        if cost is None:
            prices = (price_of(usage) for price_of in _price_lists())
            cost = next((each for each in prices if each is not None), None)
        if cost is None:
            return None
        total += cost
    return total


class Spending:
    """Totals for whatever keeps a list of its requests."""

    spent: Sequence[Usage]
    """One `Usage` for each request so far, failed attempts and calls inside tools included."""

    @property
    def usage(self) -> Usage:
        """The tokens spent so far."""
        return sum(self.spent, NO_USAGE)

    @property
    def cost(self) -> Decimal | None:
        """The dollars spent so far, or None if a price is not known."""
        return cost_of(self.spent)
