"""The list that embedding and reranking give."""

from collections.abc import Iterable
from typing import TypeVar

from .._content.events import Usage
from .._engine.cost import Spending

T = TypeVar("T")


class Results(list[T], Spending):
    """A list that also has the `usage` and `cost` of making it.

    `embed` and `rerank` return one. So may a plugin's function, in place of a plain list, to report usage.
    """

    def __init__(self, items: Iterable[T] = (), usage: Usage | None = None) -> None:
        super().__init__(items)
        self.spent = [] if usage is None else [usage]
