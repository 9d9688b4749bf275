"""Functions that act on the shared registry, unless they are given another."""

from contextlib import AbstractContextManager
from typing import Unpack

from .._base.errors import ConfigError
from .model import Generate, Model, ModelOptions, Registry, default_registry


def define_model(
    provider: str,
    name: str,
    generate: Generate | None = None,
    *,
    registry: Registry | None = None,
    **options: Unpack[ModelOptions],
) -> Model:
    """Defines "provider/name" from a generation function, for a program that has no plugin package.

    `generate` is a generator, async or plain, that takes a `Request` and yields text and other events.
    Without `capabilities`, the model takes one text prompt and gives text. `Model` describes each option.
    """
    return (registry or default_registry).define_model(provider, name, generate, **options)


def lookup_model(provider: str, name: str | None = None, *, registry: Registry | None = None) -> Model:
    """The model "provider/name", given whole or in two parts."""
    return (registry or default_registry).lookup_model(provider, name)


def use(*middleware: object) -> AbstractContextManager[object]:
    """Turns middleware and observers on, by name or as objects, for every call on the shared registry.

    They stay on until `stop_using`, or until the end of the block in `with modelhook.use(...):`.
    """
    return default_registry.use(*middleware)


def stop_using(*middleware: object) -> None:
    """Turns off what `use` turned on."""
    default_registry.stop_using(*middleware)


def as_model(model: str | Model, registry: Registry | None) -> Model:
    if registry is not None and not isinstance(registry, Registry):
        raise ConfigError(f"registry= takes a modelhook.Registry, not {type(registry).__name__}.")
    return model if isinstance(model, Model) else (registry or default_registry).lookup_model(model)
