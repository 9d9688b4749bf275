"""The options of a call."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .._base.errors import ConfigError
from .._base.names import did_you_mean
from .._base.validation import describe

Modality = Literal["text", "image", "audio", "video"]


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
    """How much chance goes into each token. At 0, the model takes the likeliest one."""
    top_p: Annotated[float, Field(ge=0, le=1, strict=True)] | None = None
    top_k: Annotated[int, Field(ge=1, strict=True)] | None = None
    max_output_tokens: Annotated[int, Field(ge=1, strict=True)] | None = None
    """The length limit for one turn. A model's reasoning usually counts toward it."""
    stop_sequences: list[Annotated[str, Field(min_length=1)]] | None = None
    """The reply ends before the first of these texts."""
    seed: Annotated[int, Field(strict=True)] | None = None
    response_modalities: list[Modality] | None = None
    """What the reply must be made of. A model whose capability `gives` lacks one of them is refused."""


class EmbedConfig(_Options):
    """The embedding options that providers share."""

    dimensions: Annotated[int, Field(ge=1, strict=True)] | None = None


class RerankConfig(_Options):
    """The base of a reranker's options. Providers share none."""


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
