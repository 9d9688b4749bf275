"""The options of a call."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ._errors import ConfigError
from ._names import did_you_mean
from ._validation import describe


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    def __init__(self, /, **options: Any) -> None:
        try:
            super().__init__(**options)
        except ValidationError as error:
            known = type(self).model_fields
            for name in options:
                if name not in known:
                    raise ConfigError(
                        f"Unknown option {name!r}.{did_you_mean(name, known)} Options: {', '.join(known)}."
                    ) from None
            raise ConfigError(f"Bad option {describe(error)}.") from None


class GenerationConfig(_Options):
    """The options that providers share. Each extends it with its own; None leaves the provider's default."""

    temperature: Annotated[float, Field(ge=0, strict=True)] | None = None
    top_p: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    top_k: Annotated[int, Field(ge=1, strict=True)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, strict=True)] | None = None
    stop_sequences: list[Annotated[str, Field(min_length=1)]] | None = None
    seed: Annotated[int, Field(strict=True)] | None = None


class EmbedConfig(_Options):
    """The embedding options that providers share."""

    dimensions: Annotated[int, Field(ge=1, strict=True)] | None = None


T = TypeVar("T")
Options = TypeVar("Options", bound=_Options)


def as_config(cls: type[Options], given: _Options | Mapping[str, Any] | None, model: str) -> Options:
    """The caller's options as the model's config type."""
    if isinstance(given, cls) and type(given).model_fields.keys() == cls.model_fields.keys():
        return given
    if isinstance(given, _Options) and issubclass(cls, type(given)):
        given = given.model_dump(exclude_none=True)
    if given is not None and not isinstance(given, Mapping):
        raise ConfigError(
            f"{model} takes a dict or a {_label(cls)} as its config, not {_label(type(given))}."
        )
    try:
        return cls(**{str(name): value for name, value in (given or {}).items()})
    except ConfigError as error:
        raise ConfigError(f"{model}: {error}") from None


def _label(cls: type) -> str:
    return f"{cls.__module__.partition('.')[0]}.{cls.__name__}"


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


def refuse_arguments(unknown: Mapping[str, Any], known: Iterable[str], config: type[_Options]) -> None:
    for name in unknown:
        hint = f" Pass it as config={{{name!r}: ...}}." if name in config.model_fields else ""
        raise ConfigError(f"Unknown argument {name!r}.{hint or did_you_mean(name, known)}")
