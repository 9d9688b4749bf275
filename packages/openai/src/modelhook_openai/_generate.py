"""One model turn: the request is fitted to its server, sent in one protocol or the other, and read."""

import re
from collections.abc import AsyncGenerator
from functools import partial

from modelhook import (
    Adjustment,
    Event,
    Handler,
    Opaque,
    ProviderData,
    ProviderError,
    Request,
    UnsupportedError,
)
from modelhook.adapters import with_safe_names

from . import _errors
from ._chat.decode import ChatDecoder
from ._chat.encode import encode_chat
from ._config import GenerationConfig, Json
from ._engines import mend_for_llama_cpp, send_to_any_engine
from ._object_output import send_as_object
from ._responses.decode import ResponsesDecoder
from ._responses.encode import REFUSED_BEFORE, chat_only_option, encode_responses, without_state
from ._server import Server, Source

_MISTRAL_MODEL = re.compile(r"(mis|mix|minis|magis|devs|codes|pix|vox)tral", re.IGNORECASE)
_STALE_STATE = re.compile(
    r"invalid_encrypted_content|Expected container_id|[Cc]ontainer\b.{0,80}(expired|not found)"
    r"|Item with id '\w+' not found"
)
_WITHOUT_STATE = Adjustment(
    "refused_history", "Left out earlier reasoning and built-in tool steps, which the server no longer takes."
)


def generate(source: Source, request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    server = source.server(request.registry)
    send: Handler = partial(_send, server)
    if not server.is_hosted:
        send = partial(send_to_any_engine, send, server)
    return with_safe_names(partial(send_as_object, send), call_ids=_call_ids(server))(request)


def _call_ids(server: Server) -> str:
    """The ids that a server takes. Its own must pass, since some models read their tool's name from them."""
    if server.address.vendor == "mistral" or _MISTRAL_MODEL.search(server.model):
        return "[A-Za-z0-9]{9}"
    if "claude" in server.model:
        return "[A-Za-z0-9_-]{1,64}"
    if server.api == "responses":
        return ".{1,64}"
    return ".{1,40}" if server.is_openai or server.model.startswith("gpt-") else ".+"


async def _send(server: Server, request: Request[GenerationConfig]) -> AsyncGenerator[Event, None]:
    notes: list[Adjustment] = []
    decoder: ChatDecoder | ResponsesDecoder
    if _takes_responses(server, request, notes):
        path, body = "responses", encode_responses(request, server, notes)
        decoder = ResponsesDecoder(server, request, stored=bool(body.get("store")))
    else:
        path, body = "chat/completions", encode_chat(request, server, notes)
        decoder = ChatDecoder(server, request)
    for note in notes:
        yield note
    exact = "tools" in body  # only the numbers in a call need every digit
    while True:
        try:
            async with server.send(path, body) as response:
                if mend_for_llama_cpp(body, response.headers):
                    continue
                if request.stream or "event-stream" in response.headers.get("content-type", ""):
                    async for chunk in response.events(exact=exact):
                        for event in decoder.feed(chunk):
                            yield event
                else:
                    for event in decoder.feed(await response.json(exact=exact)):
                        yield event
                if _WITHOUT_STATE in notes:
                    yield Opaque(provider_data=ProviderData(server.issuer, dict(REFUSED_BEFORE)))
                for event in decoder.finish(response.headers):
                    yield event
            return
        except ProviderError as error:
            if not decoder.started and _drop_stale_state(body, error):
                notes.append(_WITHOUT_STATE)
                yield _WITHOUT_STATE
            elif decoder.started or not _mend(body, error):
                if (typed := _errors.typed(error)) is error:
                    raise
                raise typed from None


def _takes_responses(server: Server, request: Request[GenerationConfig], notes: list[Adjustment]) -> bool:
    if server.api == "chat":
        return False
    if not (option := chat_only_option(request, server)):
        return True
    if server.chosen_api or request.server_tools:
        raise UnsupportedError(
            f'The Responses protocol does not take {option}. Leave it out, or use api="chat".'
        )
    notes.append(Adjustment("protocol", f"Used chat completions, since Responses does not take {option}."))
    return False


def _drop_stale_state(body: Json, error: ProviderError) -> bool:
    """An idle sandbox expires, and only the account that got some reasoning can decrypt it."""
    items = body.get("input")
    if error.status not in (400, 404) or not items or not _STALE_STATE.search(str(error.body)):
        return False
    body["input"] = without_state(items)
    return bool(body["input"] != items)


def _mend(body: Json, error: ProviderError) -> bool:
    """Puts right a field of our own that the server refused, where the model's name did not show it."""
    said = str(error) if error.status == 400 else ""
    if "Use 'max_completion_tokens' instead" in said and "max_tokens" in body:
        body["max_completion_tokens"] = body.pop("max_tokens")
        return True
    if "Encrypted content is not supported" in said and "reasoning.encrypted_content" in body.get(
        "include", ()
    ):
        body["include"] = [each for each in body["include"] if each != "reasoning.encrypted_content"]
        return True
    return False
