"""/v1/chat/completions."""

import time
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

import modelhook
from modelhook import Text

from .._call import options
from .._call.catalog import Catalog
from .._call.exchange import Exchange
from .._call.store import new_token
from .._web.answer import Answer, Outlet
from .._web.errors import invalid
from .._web.fields import Fields, parse_body
from .._web.wire import DONE, as_json, data_url, frame, json_response
from .content import extras, read_call, read_content, read_message, read_result, told, url_citations
from .memory import Heard, Memory

_DELTAS = {"text": "content", "thinking": "reasoning_content"}


async def chat_completions(catalog: Catalog, request: Request, raw: bytes) -> Response:
    body = parse_body(raw)
    exchange = Exchange(catalog.asked_for(body), request, raw)
    if not (messages := body.each("messages")):
        raise invalid("messages", "must hold at least one message.")
    memory = Memory(exchange, [_heard(each) for each in messages], options.read_labels(body, exchange))
    streams = body.take("stream", bool)
    tells_usage = options.read_stream_options(body)
    if body.left:
        _read_options(body, exchange)

    async def work(outlet: Outlet) -> Response | None:
        await memory.recall()
        if not streams:
            return await _Completion(exchange, memory).whole()
        await _Completion(exchange, memory).stream(outlet, tells_usage)
        return None

    return Answer(work)


def _read_options(body: Fields, exchange: Exchange) -> None:
    options.read_sampling(body, exchange)
    options.read_effort(body, "reasoning_effort", exchange)
    options.read_verbosity(body, exchange)
    options.read_tools(body, exchange, nested=True)
    options.read_format(body.inner("response_format"), exchange, nested=True)
    body.only("n", 1)
    body.only("logprobs", False)
    body.only("logit_bias", {})
    body.only("modalities", ["text"])
    body.only("store", False)
    body.ignore("prediction")  # it changes the speed, and not the reply
    body.done()


def _heard(fields: Fields) -> Heard:
    role, parts, name = fields.need("role", str), read_content(fields, "content"), fields.take("name", str)
    if role == "tool":
        message = read_result(parts, fields.need("tool_call_id", str))
    elif role == "assistant":
        parts += read_content(fields, "refusal")
        for call in fields.each("tool_calls"):
            call.only("type", "function")
            parts.append(read_call(call.inner("function"), call.need("id", str)))
        # Clients send back all that a server once told them. Of that, only these two would change the reply.
        fields.left = {name: fields.left.get(name) for name in ("function_call", "audio")}
        message = read_message(fields, role, parts)
    else:
        named = [Text(f"{name}: ")] if name and parts and role == "user" else []
        message = read_message(fields, role, [*named, *parts])
    fields.ignore("cache_control")
    fields.done()
    return Heard(message, fields.path)


class _Completion:
    def __init__(self, exchange: Exchange, memory: Memory) -> None:
        self._exchange, self._memory, self._token = exchange, memory, new_token()
        self._head = {
            "id": f"chatcmpl-{self._token}",
            "created": int(time.time()),
            "model": exchange.offer.name,
        }

    async def whole(self) -> Response:
        pieces: dict[str, list[Any]] = {"text": [], "thinking": [], "image": []}
        async with told(self._exchange, None, lambda kind, piece: pieces[kind].append(piece)) as text:
            await self._memory.keep(self._token, text, has_id=False)
        content = text or (None if self._exchange.calls else "")
        message = {"role": "assistant", "content": content, "refusal": None, **self._rest(text, False)}
        if pieces["thinking"]:
            message["reasoning_content"] = "".join(pieces["thinking"])
        if pieces["image"]:
            message["images"] = [_image(each) for each in pieces["image"]]
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": self._exchange.finish}
        whole = {"object": "chat.completion", "choices": [choice], "usage": self._usage()}
        return json_response(self._head | whole | extras(self._exchange))

    async def stream(self, outlet: Outlet, tells_usage: bool) -> None:
        head = self._head | {"object": "chat.completion.chunk"}
        opening = f'data: {as_json(head)[:-1]},"choices":[{{"index":0,"finish_reason":null,"delta":'

        def send(delta: str) -> None:
            if not outlet.started:
                outlet.write(opening + '{"role":"assistant","content":""}}]}\n\n')
            outlet.write(f"{opening}{delta}}}]}}\n\n")

        def write(kind: str, piece: Any) -> None:
            if kind == "image":
                send(as_json({"images": [_image(piece)]}))
            else:
                send(f'{{"{_DELTAS[kind]}":{as_json(piece)}}}')

        outlet.on_error = lambda refusal: outlet.write(frame({"error": refusal.in_stream()}))
        async with told(self._exchange, outlet, write) as text:
            await self._memory.keep(self._token, text, has_id=False)
        if (rest := self._rest(text, True)) or not outlet.started:
            send(as_json(rest))
        choice = {"index": 0, "delta": {}, "finish_reason": self._exchange.finish}
        outlet.write(frame(head | {"choices": [choice]} | extras(self._exchange)))
        if tells_usage:
            outlet.write(frame(head | {"choices": [], "usage": self._usage()}))
        outlet.write(DONE)

    def _rest(self, text: str, indexed: bool) -> dict[str, Any]:
        calls = [
            {
                **({"index": index} if indexed else {}),
                "id": f"call_{self._token}_{index}",
                "type": "function",
                "function": {"name": call.name, "arguments": modelhook.dump_json(call.arguments)},
            }
            for index, call in enumerate(self._exchange.calls)
        ]
        sources = [
            {"type": "url_citation", "url_citation": each} for each in url_citations(self._exchange, text)
        ]
        return {name: items for name, items in (("tool_calls", calls), ("annotations", sources)) if items}

    def _usage(self) -> dict[str, Any]:
        usage = self._exchange.usage
        return {
            "prompt_tokens": usage.input_tokens,
            "completion_tokens": usage.output_tokens,
            "total_tokens": usage.total_tokens,
            "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
            "completion_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
        }


def _image(media: modelhook.Media) -> dict[str, Any]:
    return {"type": "image_url", "image_url": {"url": data_url(media)}}
