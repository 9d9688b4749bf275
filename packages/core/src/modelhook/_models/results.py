"""The list that embedding and reranking give."""

from collections.abc import Iterable
from typing import TypeVar

from .._content.events import Usage

T = TypeVar("T")


class Results(list[T]):
    """A list that also says what it took to make.

    `embed` and `rerank` return one. So may a plugin's function, in place of a plain list, to report usage.
    """

    def __init__(self, items: Iterable[T] = (), usage: Usage | None = None) -> None:
        super().__init__(items)
        self.spent: tuple[Usage, ...] = () if usage is None else (usage,)
        """One `Usage` for each request that reported any. `modelhook.cost_of(results.spent)` prices them."""

    @property
    def usage(self) -> Usage:
        """The total of `spent`."""
        return sum(self.spent, Usage())
