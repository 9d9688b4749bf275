"""One model turn over HTTP."""

from collections.abc import AsyncIterator
from dataclasses import replace

from modelhook import (
    Adjustment,
    AuthError,
    Event,
    IncompleteReplyError,
    ModelhookError,
    NotFoundError,
    Request,
)

from .._client.endpoint import cache_path, in_project, post, sign_in
from .._config import config_of
from .._options import GenerationConfig
from .._storage import files
from .._wire.activity import Activity
from .._wire.body import build_body, built_ins, too_large_to_inline
from .._wire.decode import Decoder

MAX_CONTINUATIONS = 64
_UPLOADED = Adjustment("uploaded_media", "Put media too large to inline in the Files API, for 48 hours.")


async def generate(request: Request[GenerationConfig]) -> AsyncIterator[Event]:
    config = config_of(request.registry, request.model.name)
    notes = []
    for tool in built_ins(request):
        request, changes = tool.prepare(request)
        notes += changes
    uploads = {}
    if large := too_large_to_inline(request.messages, config):
        uploads = await files.upload_once(large, request.registry)
    body, changes = build_body(request, config, uploads)
    if cache := request.config.cached_content:
        _, project = await sign_in(config)
        body["cachedContent"] = in_project(config, project, cache_path(cache))
    if uploads:
        notes.append(_UPLOADED)
    for note in notes + changes:
        yield note

    method = "streamGenerateContent?alt=sse" if request.stream else "generateContent"
    activity = Activity(config.issuer, f"server_{len(request.messages)}")
    written = ""
    exact = "tools" in body or bool(cache)  # only the numbers in a call need every digit
    for _ in range(MAX_CONTINUATIONS):
        decoder = Decoder(request, config.issuer, activity, written)
        try:
            async with post(
                config, request.model.name, method, body, request.config.service_tier
            ) as response:
                whole = not request.stream and "event-stream" not in response.headers.get("content-type", "")
                if whole:
                    for event in decoder.feed(await response.json(exact=exact)):
                        yield event
                else:
                    early = None
                    async for chunk in response.events(exact=exact):
                        events = decoder.feed(chunk)
                        if early is None and (early := decoder.usage):
                            yield replace(early, so_far=True)
                        for event in events:
                            yield event
                for event in decoder.finish(whole=whole):
                    yield event
                decoder.check()
        except ModelhookError as error:
            if uploads and isinstance(error, AuthError | NotFoundError):
                files.forget(uploads)
            for event in decoder.salvage():
                yield event
            if usage := decoder.usage:
                yield usage
            raise
        if usage := decoder.usage:
            yield usage
        if decoder.reason != "CONTINUATION":
            yield decoder.ending()
            return
        body = {**body, "continuationToken": decoder.continuation_token}
        written += "".join(decoder.texts)
    raise IncompleteReplyError(
        f"Gemini had not finished after {MAX_CONTINUATIONS} requests. Set max_output_tokens.",
        reason="CONTINUATION",
        retryable=False,
    )
