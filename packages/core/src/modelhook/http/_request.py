"""A request, and its response read as JSON."""

from __future__ import annotations

import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from pydantic_core import from_json

from .._base.errors import (
    ConfigError,
    IncompleteReplyError,
    MalformedReplyError,
    ModelhookError,
    ProviderError,
)
from . import _httpcore, _httpx
from ._body import Body
from ._framing import EventSplitter, LineSplitter, Whole
from ._route import parse
from ._status import status_error

MAX_REPLY_BYTES = 256 * 1024**2
_MAX_ERROR_BYTES = 256 * 1024
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


def request(
    url: str,
    body: Any = None,
    *,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    secret: str | None = None,
    client: Any = None,
) -> AbstractAsyncContextManager[Response]:
    """POSTs `body` as JSON, or GETs if there is none. Use it with `async with`.

    A status outside 2xx raises a `ProviderError` with `status` and `body`; no redirect is followed.
    Inside the block, `secret` is removed from errors, and an error from reading JSON of an unexpected shape
    becomes a `MalformedReplyError`. `client` is the user's own httpx client, if any.
    """
    return Response(method or ("GET" if body is None else "POST"), url, body, headers or {}, secret, client)


def merge(body: dict[str, Any], extra: Mapping[str, Any] | None) -> dict[str, Any]:
    """A request body with the user's `extra_body` merged in, object by object."""
    if not extra:
        return body
    merged = dict(body)
    for key, value in extra.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), dict)
        merged[key] = merge(merged[key], value) if both else value
    return merged


class Response:
    """A successful response. Read it once: with `json`, `lines` or `events`."""

    def __init__(
        self, method: str, url: str, body: Any, headers: Mapping[str, str], secret: str | None, client: Any
    ) -> None:
        self._origin = parse(url).origin
        sent = {"content-type": "application/json"}
        for name, value in headers.items():
            if not _HEADER_NAME.fullmatch(name):
                raise ConfigError("A header's name holds a space, a colon or another mark that HTTP forbids.")
            if not (value.isascii() and value.isprintable()):
                raise ConfigError(f"The header {name} holds a line break or non-ASCII text. Check the key.")
            sent[name.lower()] = value.strip()
        content = None if body is None else Body(body)
        self._request = method, url, content, sent
        self._secret = secret
        self._exchange = _httpcore.Exchange() if client is None else _httpx.Exchange(client)
        self._reader: AsyncGenerator[Any, None] | None = None

    @property
    def headers(self) -> Mapping[str, str]:
        return self._exchange.headers

    async def __aenter__(self) -> Response:
        exchange = self._exchange
        try:
            await exchange.send(*self._request)
        except exchange.faults as fault:
            error = exchange.translate(fault, self._origin)
        else:
            if 200 <= exchange.status < 300:
                return self
            try:
                error = await self._refusal()
            finally:
                await exchange.close()
        raise error  # out here it has no `__context__`, which would hold the request's headers

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        if self._reader is not None:
            await self._reader.aclose()
        await self._exchange.close()
        if isinstance(error, ModelhookError):
            error.args = self._scrub(error.args)
            if isinstance(error, ProviderError):
                error.body = self._scrub(error.body)
        elif isinstance(error, LookupError | TypeError | AttributeError | ValueError):
            problem = self._scrub(f"{type(error).__name__}: {error}")[:200]
            unread = MalformedReplyError(
                f"The reply from {self._origin} has an unexpected shape ({problem})."
            )
            raise unread from (None if self._secret and self._secret in str(error) else error)

    async def json(self) -> Any:
        """The whole body."""
        [value] = [each async for each in self._values(Whole())]
        return value

    def lines(self) -> AsyncIterator[Any]:
        """Each value of a JSON Lines body."""
        self._reader = self._values(LineSplitter())
        return self._reader

    def events(self) -> AsyncIterator[Any]:
        """The JSON data of each server-sent event, and any bare JSON between them. `[DONE]` is skipped."""
        self._reader = self._values(EventSplitter())
        return self._reader

    async def _values(self, splitter: LineSplitter | EventSplitter | Whole) -> AsyncGenerator[Any, None]:
        size = 0
        try:
            async for chunk in self._exchange.chunks:
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise MalformedReplyError(
                        f"The reply from {self._origin} is larger than the limit of 256 MiB.", retryable=False
                    )
                for text in splitter.feed(chunk):
                    yield self._parse(text)
        except self._exchange.faults as fault:
            error = self._exchange.translate(fault, self._origin)
        else:
            for text in splitter.flush():
                yield self._parse(text, last=True)
            return
        raise error

    def _parse(self, text: bytes, *, last: bool = False) -> Any:
        try:
            return from_json(text)
        except ValueError as error:
            problem = str(error)
        if text.lstrip().startswith(b"<"):
            raise MalformedReplyError(
                f"{self._origin} sent HTML, not JSON. Check the base URL and any proxy."
            )
        if "recursion limit" in problem:
            raise MalformedReplyError(
                f"The reply from {self._origin} is nested more than 200 levels deep.", retryable=False
            )
        if last and problem.startswith("EOF"):
            raise IncompleteReplyError(f"The reply from {self._origin} was cut off.")
        raise MalformedReplyError(f"The reply from {self._origin} is not valid JSON: {problem}.")

    async def _refusal(self) -> ProviderError:
        status = self._exchange.status
        if 300 <= status < 400:
            target = self._scrub(self.headers.get("location", "").partition("?")[0][:200])
            return ProviderError(
                f"{self._origin} redirects to {target!r}. Redirects are not followed, so that keys and "
                "prompts go only where you sent them: set the base URL to the right address.",
                status=status,
            )
        raw = b""
        with suppress(*self._exchange.faults):
            async for chunk in self._exchange.chunks:
                if len(raw := raw + chunk) >= _MAX_ERROR_BYTES:
                    break
        try:
            body = from_json(raw)
        except ValueError:
            body = raw.decode(errors="replace")
        return status_error(status, self._scrub(body), self._origin, self.headers)

    def _scrub(self, value: Any) -> Any:
        if isinstance(value, str):
            return _key_pattern(self._secret).sub("[key]", value) if self._secret else value
        if isinstance(value, list | tuple):
            return type(value)(map(self._scrub, value))
        if isinstance(value, dict):
            return {self._scrub(key): self._scrub(item) for key, item in value.items()}
        return value


def _key_pattern(secret: str) -> re.Pattern[str]:
    """A stand-in for a key, such as "x", is only found as a whole word, so that errors stay readable."""
    return re.compile(re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)")
