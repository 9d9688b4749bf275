"""From "SCHEME:REF" to attachments."""

import asyncio
import inspect
import os
from collections.abc import AsyncIterable, Iterable
from typing import Any

from .._base.errors import InputError, ModelhookError, PluginError
from .._base.sync import run_sync
from .._content.parts import Media
from .._models.model import Registry, default_registry


def load_attachments(reference: str, *, registry: Registry | None = None) -> list[Media]:
    """The attachments that a plugin's loader makes of "SCHEME:REF". They can go straight into a prompt.

    Raises `UnknownNameError` if no loader has that scheme, and `InputError` if the loader finds nothing.
    """
    return run_sync(aload_attachments(reference, registry=registry))


async def aload_attachments(reference: str, *, registry: Registry | None = None) -> list[Media]:
    """`load_attachments` for async code. A plain loader runs on a thread."""
    if not isinstance(reference, str) or ":" not in reference:
        raise InputError(f'Name what to load as "SCHEME:REF", not {reference!r}.')
    scheme, _, ref = reference.partition(":")
    loader = (registry or default_registry).lookup_loader(scheme)
    try:
        found = await asyncio.to_thread(loader, ref)
        if inspect.isawaitable(found):
            found = await found
        elif isinstance(found, AsyncIterable):
            found = [each async for each in found]
        attachments = await asyncio.to_thread(_attachments, found, reference)
    except ModelhookError:
        raise
    except OSError as error:
        raise InputError(f"Cannot load {reference}: {error}.") from error
    except Exception as error:
        raise PluginError(f"The loader {scheme!r} raised {error!r}") from error
    if not attachments:
        raise InputError(f"The loader found nothing at {reference}.")
    return attachments


def _attachments(found: Any, reference: str) -> list[Media]:
    if isinstance(found, Media):
        return [found]
    if isinstance(found, str):  # as an attachment, it never counts as the user's own words
        return [Media("text/plain", found.encode(errors="replace"), name=reference)] if found else []
    if isinstance(found, bytes):
        return [Media.from_bytes(found, name=reference)]
    if isinstance(found, os.PathLike):
        return [Media.from_path(found)]
    if isinstance(found, Iterable) and not isinstance(found, dict):
        return [each for item in found for each in _attachments(item, reference)]
    if found is None:
        return []
    raise PluginError(
        f"The loader of {reference} gave {type(found).__name__}. Give Media, text, bytes or paths."
    )
