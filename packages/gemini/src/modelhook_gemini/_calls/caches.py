"""Explicit caches. Like token counts, they go past the SDK, which refuses parts that it does not know."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar
from urllib.parse import quote

from modelhook import ConfigError, Message, Model, Registry, UnsupportedError

from .._builtins import given
from .._cache import HELD, Cache, checksum
from .._client.endpoint import cache_path, in_project, model_path, send, sign_in
from .._client.sdk import attempt, blocking
from .._config import PREFIX, config_of
from .._traits import traits_of
from .._wire.encode import Wire
from .prompt import gemini_model, prompt_body

T = TypeVar("T")

_MOST_LABEL = 90  # of Google's 128 characters; the checksums follow
_LABEL = re.compile(r"(.*?)(?: ?#([0-9a-f]{10}(?:\.[0-9a-f]{10})*))?", re.DOTALL)


@dataclass(frozen=True)
class _Account:
    registry: Registry | None = None

    async def _create(
        self,
        model: str | Model,
        prompt: Any = None,
        *,
        system: str | None = None,
        messages: Iterable[Message] = (),
        tools: Iterable[Any] = (),
        ttl: float | timedelta = 3600,
        display_name: str = "",
    ) -> Cache:
        """Keeps these arguments of `generate` at Google for `ttl` seconds. Google bills for that time."""
        model, life = gemini_model(model, self.registry), _duration(ttl)
        if not traits_of(model.name).caches:
            raise UnsupportedError(
                f"{model.id} has no explicit caches. It caches a repeated start by itself."
            )
        if not isinstance(display_name, str) or len(display_name) > _MOST_LABEL:
            raise ConfigError(f"A cache's display_name is a text of at most {_MOST_LABEL} characters.")
        registry = self.registry or model.registry
        config = config_of(registry, model.name)
        body = await prompt_body(model, prompt, system, messages, tools, registry)
        if checksums := ".".join(checksum(body[key]) for key in HELD if key in body):
            display_name = f"{display_name} #{checksums}".lstrip()
        _, project = await sign_in(config)
        body = {key: body[key] for key in ("contents", *HELD) if body.get(key)}
        body["model"] = in_project(config, project, model_path(config, model.name))
        body |= given(ttl=life, displayName=display_name or None)
        return await _Account(registry)._call("POST", "cachedContents", _as_cache, body, near=model.name)

    async def _get(self, cache: Cache | str) -> Cache:
        """The cache as it is now."""
        return await self._call("GET", cache_path(cache), _as_cache)

    async def _list(self) -> list[Cache]:
        """All caches that have not expired, from every page."""
        found, query = [], ""
        while True:
            caches, token = await self._call("GET", f"cachedContents?pageSize=1000{query}", _as_page)
            found += caches
            if not token:
                return found
            query = f"&pageToken={quote(token, safe='')}"

    async def _renew(self, cache: Cache | str, ttl: float | timedelta = 3600) -> Cache:
        """Has the cache expire `ttl` seconds from now."""
        path = f"{cache_path(cache)}?updateMask=ttl"
        return await self._call("PATCH", path, _as_cache, {"ttl": _duration(ttl)})

    async def _delete(self, cache: Cache | str) -> None:
        """Deletes the cache, which ends its cost."""
        await self._call("DELETE", cache_path(cache), bool)

    async def _call(
        self, method: str, path: str, read: Callable[[Wire], T], body: Wire | None = None, near: str = ""
    ) -> T:
        config = config_of(self.registry, near or path)

        async def request() -> T:
            async with send(config, method, path, body) as response:
                return read(await response.json())

        return await attempt(request, creates=method == "POST")


class AsyncCaches(_Account):
    """`Caches` for async code. It has the same methods, to await."""

    create = _Account._create
    get = _Account._get
    list = _Account._list
    renew = _Account._renew
    delete = _Account._delete


class Caches(_Account):
    """Manages the explicit caches of the account that a registry is set up for."""

    create = blocking(_Account._create)
    get = blocking(_Account._get)
    list = blocking(_Account._list)
    renew = blocking(_Account._renew)
    delete = blocking(_Account._delete)


def _duration(ttl: float | timedelta) -> str:
    seconds = ttl.total_seconds() if isinstance(ttl, timedelta) else ttl
    if type(seconds) not in (int, float) or not 0 < seconds < math.inf:
        raise ConfigError(f"ttl is a timedelta or a number of seconds above 0, not {ttl!r}.")
    return f"{math.ceil(seconds)}s"


def _as_page(page: Wire) -> tuple[list[Cache], str | None]:
    return [_as_cache(each) for each in page.get("cachedContents", ())], page.get("nextPageToken")


def _as_cache(cache: Wire) -> Cache:
    label = _LABEL.fullmatch(cache.get("displayName", ""))
    assert label is not None
    return Cache(
        cache["name"],
        f"{PREFIX}/{re.sub(r'^(.*/publishers/google/)?models/', '', cache['model'])}",
        label[1],
        cache.get("usageMetadata", {}).get("totalTokenCount", 0),
        datetime.fromisoformat(cache["expireTime"]),
        tuple(label[2].split(".")) if label[2] else (),
    )
