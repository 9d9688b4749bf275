"""What a reply cost, from the price lists in `genai-prices` or the program's own. Nothing is fetched.

Once this is installed, `reply.cost` and `Budget(dollars=...)` use it with no further step.
"""

from dataclasses import replace
from decimal import Decimal, InvalidOperation

from modelhook import ConfigError, Model, Usage

__all__ = ["cost", "forget_price", "set_price"]

Dollars = Decimal | float | str

_own: dict[str, dict[str, Decimal] | str] = {}


def cost(usage: Usage) -> Decimal | None:
    """The dollars for one request to `usage.model` on `usage.server`. None if a billed part has no price."""
    if usage.model is None:
        return None
    from . import _bill, _lists  # the lists take a while to load

    own = _own.get(usage.model)
    if isinstance(own, str):
        usage = replace(usage, model=own, server=None)
        own = _own.get(own)
    prices = _lists.own(own) if isinstance(own, dict) else _lists.listed(usage)
    return None if prices is None else _bill.total(usage, prices)


def set_price(
    model: str | Model,
    *,
    input: Dollars | None = None,
    output: Dollars | None = None,
    cached: Dollars | None = None,
    cache_write: Dollars | None = None,
    cache_write_1h: Dollars | None = None,
    input_audio: Dollars | None = None,
    output_audio: Dollars | None = None,
    web_search: Dollars | None = None,
    like: str | None = None,
) -> None:
    """Sets what "provider/name" costs in this process, in place of any listed price.

    Give dollars for a million tokens, and for `web_search` dollars for a thousand searches. Or give only
    `like`, such as "openai/gpt-5", to price it as the maker of that model does.
    """
    given = {
        "input_mtok": input,
        "output_mtok": output,
        "cache_read_mtok": cached,
        "cache_write_mtok": cache_write,
        "cache_write_1h_mtok": cache_write_1h,
        "input_audio_mtok": input_audio,
        "output_audio_mtok": output_audio,
        "web_searches_kcount": web_search,
    }
    rates = {key: _dollars(value) for key, value in given.items() if value is not None}
    if like is not None and not rates:
        _own[_name(model)] = _name(like)
    elif like is None and input is not None:
        _own[_name(model)] = rates
    else:
        raise ConfigError("set_price takes either prices, with input= among them, or like=.")


def forget_price(model: str | Model) -> None:
    """Undoes `set_price`."""
    _own.pop(_name(model), None)


def _name(model: str | Model) -> str:
    name = model.id if isinstance(model, Model) else model
    if not isinstance(name, str) or "/" not in name:
        raise ConfigError(f'Name a model as "provider/name", not {model!r}.')
    return name


def _dollars(value: Dollars) -> Decimal:
    try:
        if (amount := Decimal(str(value))).is_finite() and amount >= 0:
            return amount
    except InvalidOperation:
        pass
    raise ConfigError(f"A price is a number of dollars from 0 up, not {value!r}.")
