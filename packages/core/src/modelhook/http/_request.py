"""A request, and the ways to read its response."""

from __future__ import annotations

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any

from pydantic_core import from_json

from .._base.errors import (
    ConfigError,
    MalformedReplyError,
    ModelhookError,
    ProviderError,
)
from ._body import encode
from ._exchange import Exchange
from ._framing import EventSplitter, LineSplitter, Splitter, Whole
from ._parser import HARMLESS_BYTES, Parser
from ._route import parse
from ._secrets import scrub
from ._status import status_error

MAX_REPLY_BYTES = 128 * 1024**2
_MAX_ERROR_BYTES = 256 * 1024
_LAST_BYTES_SECONDS = 0.02
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_JSON_TYPE = re.compile(r"\b(NoneType|bool|int|float|str|string|list|dict|slice)\b")
_WRONG_CALL = re.compile(r"keyword|positional|multiple values|not callable|'await'|'async ")

File = tuple[str, bytes, str]


def request(
    url: str,
    body: Any = None,
    *,
    files: Mapping[str, File] | Sequence[tuple[str, File]] | None = None,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    secret: str | None = None,
    client: Any = None,
) -> AbstractAsyncContextManager[Response]:
    """POSTs `body`, or GETs if there is nothing to send. Use it with `async with`.

    A status outside 2xx raises a `ProviderError` with `status` and `body`, and no redirect is followed.
    Inside the block, an error from reading JSON of an unexpected shape becomes a `MalformedReplyError`.

    Args:
        url: Where to send it.
        body: JSON data. `bytes`, or an async iterable of them, go as they are. Beside `files`, the form's
            other fields.
        files: Makes the request a multipart form. Each field is `(file name, bytes, media type)`.
        method: Another method, such as "DELETE".
        headers: Headers to add or replace.
        secret: A key to take out of every error that is raised here or inside the block.
        client: The user's own httpx or httpx2 client, sync or async, if any.
    """
    address = parse(url)
    exchange = Exchange(address, client)
    sent, content = encode(body, files, whole=client is not None)  # the user's hooks may read it
    sent |= address.login
    for name, value in (headers or {}).items():
        if not _HEADER_NAME.fullmatch(name):
            raise ConfigError("A header's name holds a space, a colon or another mark that HTTP forbids.")
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"The header {name} holds a line break or non-ASCII text. Check the key.")
        sent[name.lower()] = value.strip()
    if files is not None:
        sent.pop("content-type", None)  # it must name the boundary that httpx chooses
    method = method or ("POST" if content else "GET")
    return Response(exchange, (method, sent, content), address.origin, secret)


class Response:
    """A successful response. Read it once: with `json`, `lines`, `events`, `read` or `chunks`."""

    def __init__(
        self,
        exchange: Exchange,
        request: tuple[str, dict[str, str], dict[str, Any]],
        origin: str,
        secret: str | None,
    ) -> None:
        self._exchange = exchange
        self._request = request
        self._origin = origin
        self._secret = secret
        self._reader: AsyncGenerator[Any, None] | None = None

    @property
    def status(self) -> int:
        return int(self._exchange.response.status_code)

    @property
    def headers(self) -> Mapping[str, str]:
        """Names are matched in any case."""
        headers: Mapping[str, str] = self._exchange.response.headers
        return headers

    async def json(self, *, exact: bool = True) -> Any:
        """The whole body, as JSON. Numbers keep every digit; for embeddings, `exact=False` is much faster."""
        [value] = [each async for each in self._read(Whole(), exact)]
        return value

    def lines(self, *, exact: bool = True) -> AsyncIterator[Any]:
        """Each value of a JSON Lines body. `exact` is as in `json`."""
        return self._read(LineSplitter(), exact)

    def events(self, *, exact: bool = True) -> AsyncIterator[Any]:
        """The JSON data of each server-sent event, and any bare JSON between them. `[DONE]` is skipped."""
        return self._read(EventSplitter(), exact)

    async def read(self) -> bytes:
        """The whole body, as bytes."""
        return b"".join([chunk async for chunk in self.chunks()])

    def chunks(self) -> AsyncIterator[bytes]:
        """The body's bytes, as they arrive."""
        return self._read(None)

    async def __aenter__(self) -> Response:
        exchange = self._exchange
        try:
            await exchange.send(*self._request)
            if 200 <= self.status < 300:
                return self
            error: ModelhookError = await self._refusal()
        except exchange.faults as fault:
            error = exchange.translate(fault)
        except BaseException:
            await exchange.close()
            raise
        await exchange.close()
        raise error  # out here it has no `__context__`, which would hold the request's headers

    async def __aexit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if self._reader is not None:
                await self._reader.aclose()
            if error is None and not self._exchange.response.is_closed:
                await self._skip_last_bytes()
        finally:
            await self._exchange.close()
        if not isinstance(error, Exception):
            return
        shown = self._secret and self._secret in str(error)
        error.args = scrub(error.args, self._secret)
        if isinstance(error, ProviderError):
            error.body = scrub(error.body, self._secret)
        elif self._reader is not None and _comes_of_the_data(error):
            problem = scrub(f"{type(error).__name__}: {error}", self._secret)[:200]
            message = f"The reply from {self._origin} has an unexpected shape ({problem})."
            raise MalformedReplyError(message) from (None if shown else error)

    async def _skip_last_bytes(self) -> None:
        """A plugin may stop at the final event. The connection can be kept if the body ends there too."""
        with suppress(*self._exchange.faults):
            async with asyncio.timeout(_LAST_BYTES_SECONDS):
                async for _ in self._exchange.chunks:
                    pass

    def _read(self, splitter: Splitter | None, exact: bool = False) -> AsyncGenerator[Any, None]:
        if self._reader is not None:
            raise RuntimeError("A response can be read only once.")
        self._reader = self._values(splitter, Parser(self._origin, exact=exact))
        return self._reader

    async def _values(self, splitter: Splitter | None, parser: Parser) -> AsyncGenerator[Any, None]:
        size = 0
        try:
            async for chunk in self._exchange.chunks:
                if (size := size + len(chunk)) > MAX_REPLY_BYTES:
                    raise MalformedReplyError(
                        f"The reply from {self._origin} is larger than the limit of 128 MiB.", retryable=False
                    )
                if splitter is None:
                    yield chunk
                    continue
                texts = splitter.feed(chunk)
                convert = parser.carefully if size > HARMLESS_BYTES else parser.quickest_for(texts)
                for text in texts:
                    try:
                        value = convert(text)
                    except ValueError:
                        value = parser.carefully(text)
                    yield value
        except self._exchange.faults as fault:
            error = self._exchange.translate(fault)
        else:
            for text in splitter.flush() if splitter else ():
                yield parser.carefully(text, last=True)
            return
        raise error

    async def _refusal(self) -> ProviderError:
        if 300 <= self.status < 400:
            target = scrub(self.headers.get("location", "").partition("?")[0], self._secret)[:200]
            return ProviderError(
                f"{self._origin} redirects to {target!r}. Redirects are not followed, so that keys and "
                "prompts go only where you sent them: set the base URL to the right address.",
                status=self.status,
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
        return status_error(self.status, scrub(body, self._secret), self._origin, self.headers)


def _comes_of_the_data(error: Exception) -> bool:
    """Tells JSON of an unexpected shape from a slip in the plugin's own code, which no retry would mend."""
    if isinstance(error, AttributeError):
        is_data = isinstance(error.obj, dict | list | str | int | float | None)
        return is_data and any(hasattr(kind, error.name or "") for kind in (dict, list, str))
    if isinstance(error, TypeError):
        return bool(_JSON_TYPE.search(str(error))) and not _WRONG_CALL.search(str(error))
    return isinstance(error, LookupError | ValueError)
