"""A limit on what calls may spend."""

import threading
from decimal import Decimal
from typing import NoReturn

from .._base.arguments import check_amount, check_count
from .._base.errors import BudgetError, ConfigError, UnsupportedError
from .._content.events import Usage
from .cost import cost_of


class Budget:
    """Limits the tokens, requests or dollars of all the calls that share it, in any thread or task.

    A call stops with a resumable `BudgetError` before a request that it has nothing left for. Requests under
    way still finish, so tokens and dollars can overshoot by that much. The number of requests never does.
    To go on, pass a new budget or raise a limit of this one.
    """

    def __init__(
        self,
        *,
        tokens: int | None = None,
        requests: int | None = None,
        dollars: float | Decimal | None = None,
    ) -> None:
        if tokens is None and requests is None and dollars is None:
            raise ConfigError("A Budget needs a limit: tokens, requests or dollars.")
        for name, count in ("tokens", tokens), ("requests", requests):
            if count is not None:
                check_count(name, count, 0)
        if dollars is not None:
            check_amount("dollars", float(dollars) if isinstance(dollars, Decimal) else dollars, zero=True)
        self.tokens, self.requests, self.dollars = tokens, requests, dollars
        self.spent_tokens = 0
        self.spent_requests = 0
        self.spent_dollars: Decimal | None = None if dollars is None else Decimal(0)
        """It is counted where there is a limit in dollars, and is None after a request with no price."""

    def __reduce__(self) -> NoReturn:
        raise ConfigError("A Budget cannot be copied to another process. Give each worker its own share.")

    def _add(self, usage: Usage, cost: Decimal | None) -> None:
        if cost is None and usage.estimated and self.spent_dollars and self.spent_tokens:
            # A stream was left before its cost was reported, which must not stop all who share the budget.
            cost = self.spent_dollars * usage.total_tokens / self.spent_tokens
        self.spent_tokens += usage.total_tokens
        if self.spent_dollars is not None:
            self.spent_dollars = None if cost is None else self.spent_dollars + cost

    def _check(self) -> None:
        if self.dollars is not None and self.spent_dollars is None:
            raise BudgetError(
                "The budget cannot be kept, since the price of an earlier request is not known."
            )
        dollars = None if self.dollars is None else Decimal(str(self.dollars))
        for unit, spent, limit in (
            ("requests", self.spent_requests, self.requests),
            ("tokens", self.spent_tokens, self.tokens),
            ("dollars", self.spent_dollars or 0, dollars),
        ):
            if limit is not None and spent >= limit:
                raise BudgetError(
                    f"The budget is used up ({unit}: {spent} of {limit}). Resume with a larger one."
                )


_counting = threading.Lock()


def book_request(budgets: list[Budget], blank: Usage, reports_cost: bool) -> None:
    """Counts one request against every budget, or against none. `blank` says which model it goes to."""
    if any(each.dollars is not None for each in budgets) and not reports_cost and cost_of([blank]) is None:
        raise UnsupportedError(
            f"The price of {blank.model} is not known, so a budget in dollars cannot be kept. Limit tokens "
            "instead, or give the model a price with modelhook-prices."
        )
    with _counting:
        for budget in budgets:
            budget._check()
        for budget in budgets:
            budget.spent_requests += 1


def book_usage(budgets: list[Budget], usage: Usage) -> None:
    cost = cost_of([usage]) if any(each.dollars is not None for each in budgets) else None
    with _counting:
        for budget in budgets:
            budget._add(usage, cost)
