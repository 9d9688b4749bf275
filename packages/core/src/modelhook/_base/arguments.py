"""Checks of the arguments that calls share."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from .errors import ConfigError
from .names import did_you_mean

T = TypeVar("T")


def check_count(name: str, value: object, least: int) -> None:
    """Refuses an argument that is not a whole number from `least` up."""
    if type(value) is not int or value < least:
        raise ConfigError(f"{name} must be a whole number from {least} up, not {value!r}.")


def check_amount(name: str, value: object, *, zero: bool = False) -> None:
    """Refuses an argument that is not a number above 0, or with `zero`, from 0 up."""
    if type(value) is bool or not isinstance(value, int | float) or not (value > 0 or (zero and value == 0)):
        raise ConfigError(f"{name} must be a number {'from 0 up' if zero else 'above 0'}, not {value!r}.")


def as_list(name: str, items: Iterable[T] | None) -> list[T]:
    """Refuses an argument that is one item in place of several."""
    if items is not None and (isinstance(items, str | Mapping) or not isinstance(items, Iterable)):
        raise ConfigError(f"{name}= takes a list, not {type(items).__name__}.")
    return [] if items is None else list(items)


def reusable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options for many calls: an iterator would serve only the first. `context` stays as it is."""
    return {
        name: list(value) if name != "context" and isinstance(value, Iterator) else value
        for name, value in options.items()
    }


def refuse_arguments(unknown: Iterable[str], known: Iterable[str], options: Iterable[str]) -> None:
    for name in unknown:
        hint = f" Pass it as config={{{name!r}: ...}}." if name in options else ""
        raise ConfigError(f"Unknown argument {name!r}.{hint or did_you_mean(name, known)}")
