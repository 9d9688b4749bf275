"""One model turn over HTTP."""

import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from modelhook import (
    Adjustment,
    ContextLengthError,
    Event,
    IncompleteReplyError,
    ModelhookError,
    Opaque,
    ProviderData,
    ProviderError,
    Request,
    Usage,
    http,
)

from ._body import encode
from ._config import GenerationConfig, Json
from ._decode import Decoder
from ._messages import without_blanks, without_citations, without_thinking
from ._server import Endpoint, Server
from ._usage import usages

MAX_PAUSES = 20

_STALE_THINKING = Adjustment(
    "stale_thinking", "Left out earlier thinking, which Anthropic refuses once what came before it changes."
)
_STALE_CITATIONS = Adjustment("stale_citations", "Left out earlier citations, whose sources have changed.")
_BLANKS = Adjustment("refused_history", "Left out the blocks of white space in earlier replies.")
_NEW_CONTAINER = Adjustment("new_container", "The sandbox had expired, so code runs in a new, empty one.")
_REFUSED_SCHEMA = re.compile(
    r"output_config\.format|grammar|schema is too complex|schemas contains? too many"
)


async def generate(endpoint: Endpoint, request: Request[GenerationConfig]) -> AsyncIterator[Event]:
    server = endpoint.resolve(request.registry)
    encoded = encode(request, server.issuer)
    for note in encoded.notes:
        yield note
    decoder = Decoder(server, request.messages)
    body, repairs, pauses = encoded.body, [], 0
    exact = "tools" in body  # only the numbers in a call need every digit
    while True:
        decoder.begin(encoded.parameter_names)
        sent = body
        headers: Mapping[str, str] = {}
        if decoder.blocks:
            sent = {
                **body,
                "messages": [*body["messages"], {"role": "assistant", "content": decoder.blocks[:]}],
            }
            sent |= {"container": decoder.container} if decoder.container else {}
        try:
            async with server.send("messages", sent, request.config.betas) as response:
                headers = response.headers
                kind = headers.get("content-type", "")
                if "event-stream" in kind or (sent.get("stream") and "json" not in kind):
                    async for data in response.events(exact=exact):
                        for event in decoder.feed(data):
                            yield event
                        if data.get("type") == "message_start" and decoder.counts:
                            yield _spent(decoder, server, headers)[0]
                else:
                    for event in decoder.feed(await response.json(exact=exact)):
                        yield event
                for event in decoder.end():
                    yield event
                spent = _spent(decoder, server, headers)
        except ModelhookError as error:
            for usage in _spent(decoder, server, headers) if decoder.counts else ():
                yield usage
            if not isinstance(error, ProviderError):
                raise
            repair = None if decoder.message else _repaired(body, error, request, server)
            if repair is None or repair[0] == body or repair[1] in repairs:
                if http.is_overflow(error):
                    raise ContextLengthError(str(error), status=error.status, body=error.body) from None
                raise
            body, note = repair
            repairs.append(note)
            yield note
            continue
        for usage in spent:
            yield usage
        if decoder.message["stop_reason"] != "pause_turn":
            break
        if (pauses := pauses + 1) > MAX_PAUSES:
            raise IncompleteReplyError(
                f"{request.model.id} had not finished after {pauses} requests. Set max_uses on its tools.",
                reason="pause_turn",
                retryable=False,
            )
    if _STALE_THINKING in repairs:  # this turn's thinking is bound to a history without it
        yield Opaque(provider_data=ProviderData(server.issuer, {"earlier_thinking_refused": True}))
    for event in decoder.finish():
        yield event


def _spent(decoder: Decoder, server: Server, headers: Mapping[str, str]) -> list[Usage]:
    """Until the stop reason has come the output is not counted, and the core estimates it."""
    first, *others = usages(decoder.counts, server.is_local_engine(headers, decoder.message))
    return [first, *others] if "stop_reason" in decoder.message else [replace(first, so_far=True)]


def _repaired(
    body: Json, error: ProviderError, request: Request[GenerationConfig], server: Server
) -> tuple[Json, Adjustment] | None:
    """The body without what only the server could tell that it would refuse. A refusal is not billed."""
    complaint = str(error.body).lower()
    gone = error.status in (400, 404) and re.search(r"container.{0,60}(not found|expired)", complaint)
    if gone or (error.status == 500 and _sandbox_is_idle(request, server)):
        return {key: value for key, value in body.items() if key != "container"}, _NEW_CONTAINER
    if error.status != 400:
        return None
    if re.search(r"bound to a different|invalid `signature`", complaint):
        return {**body, "messages": without_thinking(body["messages"])}, _STALE_THINKING
    if re.search(r"content\.\d+\S*\.citations|for citation index", complaint):
        return {**body, "messages": without_citations(body["messages"])}, _STALE_CITATIONS
    if "non-whitespace" in complaint:
        return {**body, "messages": without_blanks(body["messages"])}, _BLANKS
    if _REFUSED_SCHEMA.search(complaint) and request.output_schema is not None:
        prompted = encode(request, server.issuer, enforce_schema=False)
        return {**prompted.body, "messages": body["messages"]}, prompted.notes[-1]
    return None


def _sandbox_is_idle(request: Request[GenerationConfig], server: Server) -> bool:
    """Past its `expires_at` a sandbox may still be restored. Where it cannot be, Anthropic answers 500."""
    found = [part.data_for(server.issuer) or {} for message in request.messages for part in message.parts]
    ends = [each["expires_at"] for each in found if each.get("expires_at")]
    return bool(ends) and datetime.fromisoformat(ends[-1]).astimezone(UTC) < datetime.now(UTC)
