"""The Files API, for media that is too large to go inline or is used many times."""

from __future__ import annotations

import io
import os
import re
import time
from collections.abc import Sequence
from typing import Any

from modelhook import DeadlineError, InputError, Media, ProviderError, Registry

from .._client.sdk import attempt, blocking, developer_client, polls
from .._config import config_of
from .local import LocalFile, as_path, inspect_file

MAX_FILE_BYTES = 2 * 1024**3
_KEPT_SECONDS = 47 * 3600  # Google keeps a file for 48 hours

# By account and content: the URI of an upload, and when to stop using it.
_uploaded: dict[tuple[object, ...], tuple[str, float]] = {}


async def aupload_file(
    file: str | os.PathLike[str] | Media,
    mime_type: str | None = None,
    *,
    timeout: float = 600,
    registry: Registry | None = None,
) -> Media:
    """Stores a file at Google for 48 hours, and returns media that refers to it.

    `timeout` bounds the wait, in seconds, while Google processes it.
    """
    source: Media | LocalFile
    in_time = polls(timeout)
    if isinstance(file, Media):
        if file.data is None:
            raise InputError("This media is a URL already, so there is nothing to upload.")
        source = file
    else:
        source = inspect_file(as_path(file), MAX_FILE_BYTES, mime_type=mime_type)
    settings: Any = {"mime_type": mime_type or source.mime_type, "display_name": source.name}
    label = source.name or "The attachment"
    async with developer_client(registry, "The Files API") as client:

        async def send() -> Any:
            with io.BytesIO(source.data or b"") if isinstance(source, Media) else source.open() as stream:
                return await client.files.upload(file=stream, config=settings)

        stored = await attempt(send)
        name = stored.name
        while stored.state == "PROCESSING":
            if not await in_time():
                raise DeadlineError(f"Google was still processing {label} ({name}) after {timeout:g} s.")
            stored = await attempt(lambda: client.files.get(name=name))
    if stored.state == "FAILED" or not stored.uri:
        reason = stored.error.message if stored.error else "no reason given"
        raise ProviderError(f"Google could not process {label}: {reason!r}")
    return Media(settings["mime_type"], url=stored.uri, name=source.name)


async def adelete_file(file: Media, *, registry: Registry | None = None) -> None:
    """Deletes an upload before it expires."""
    found = re.search(r"/(files/[\w-]+)$", getattr(file, "url", None) or "", re.ASCII)
    if not found:
        raise InputError("delete_file takes the media that upload_file returned.")
    async with developer_client(registry, "The Files API") as client:
        await attempt(lambda: client.files.delete(name=found[1]))


upload_file = blocking(aupload_file)
delete_file = blocking(adelete_file)


async def upload_once(large: Sequence[Media], registry: Registry) -> dict[int, str]:
    """The URI of each media, by `id()`. The same bytes are uploaded once for each account."""
    config, uris = config_of(registry), {}
    for key, (_, expiry) in list(_uploaded.items()):
        if expiry < time.time():
            _uploaded.pop(key, None)
    for media in large:
        content = media.data or b""
        key = config.base_url, config.api_key, media.mime_type, len(content), hash(content)
        if not (known := _uploaded.get(key)):
            stored = await aupload_file(media, registry=registry)
            known = _uploaded[key] = str(stored.url), time.time() + _KEPT_SECONDS
        uris[id(media)] = known[0]
    return uris


def forget(uris: dict[int, str]) -> None:
    """Has these uploaded again next time, since Google may have lost them."""
    for key, (uri, _) in list(_uploaded.items()):
        if uri in uris.values():
            _uploaded.pop(key, None)
