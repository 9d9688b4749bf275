"""/v1/responses: what a request asks for, and the responses that it may refer to."""

import json
import re
from dataclasses import replace
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from modelhook import Message

from .._call import options
from .._call.catalog import Catalog
from .._call.exchange import Exchange
from .._call.store import new_token
from .._web.answer import Answer, Outlet
from .._web.errors import Refusal, invalid, unsupported
from .._web.fields import Fields, Weight, parse_body
from .._web.wire import as_json, json_response
from .content import read_call, read_content, read_message, read_result, told
from .events import ResponseWriter
from .memory import OUR_ID, Heard, Memory

_RESPONSE_ID = re.compile(r"resp_([0-9a-f]{24})")
# What these would add is always kept on the server, or belongs to tools that no request can have here.
_HARMLESS_INCLUDES = ("reasoning.encrypted_content", "web_search_call.", "file_search_call.", "code_interp")


async def responses(catalog: Catalog, request: Request, raw: bytes) -> Response:
    body = parse_body(raw)
    asked = dict(body.left)
    exchange = Exchange(catalog.asked_for(body), request, raw)
    given = body.take("input", str, list)
    if not given:
        raise invalid("input", "is required.")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    instructions, previous = body.take("instructions", str), body.take("previous_response_id", str)
    streams, stores = body.take("stream", bool), body.take("store", bool) is not False
    user = options.read_labels(body, exchange)
    _read_options(body, exchange)

    async def work(outlet: Outlet) -> Response | None:
        earlier = await _earlier(catalog, previous, request.state.weight) if previous else []
        own = await _resolved(catalog, items, request.state.weight)
        opening = [Heard(Message.system(instructions), "instructions")] if instructions else []
        memory = Memory(exchange, opening + _heard(earlier, own), user)
        await memory.recall()
        writer = ResponseWriter(exchange, asked, token := new_token(), outlet if streams else None)
        async with told(exchange, outlet if streams else None, writer.write) as text:
            await memory.keep(token, text, has_id=True)
            output = writer.end_output()
            if stores:
                await catalog.store.put(
                    f"response/{token}", f"{as_json(output)}\n{as_json([*earlier, *own])}"
                )
        whole = writer.finish()
        return None if streams else json_response(whole)

    return Answer(work)


def _read_options(body: Fields, exchange: Exchange) -> None:
    options.read_sampling(body, exchange)
    options.read_tools(body, exchange, nested=False)
    text, reasoning = body.inner("text"), body.inner("reasoning")
    options.read_format(text.inner("format"), exchange, nested=False)
    options.read_verbosity(text, exchange)
    options.read_effort(reasoning, "effort", exchange)
    known = exchange.offer.served.model.config_type.model_fields
    if summary := reasoning.take("summary", str):  # other models show their thinking unasked
        for option, value in ("reasoning_summary", summary), ("include_thoughts", True):
            options.set_option(exchange, "reasoning.summary", option, value if option in known else None)
    for each in body.take("include", list) or ():
        if not (isinstance(each, str) and each.startswith(_HARMLESS_INCLUDES)):
            raise unsupported("include", f"this server cannot add {str(each)[:50]}.")
    body.only("truncation", "disabled")
    body.only("background", False)
    options.read_stream_options(body)
    for fields in text, reasoning, body:
        fields.done()


def _unknown(param: str, name: str) -> Refusal:
    why = f"{param} names {name[:100]!r}, which is not stored here. Send the whole conversation."
    return Refusal(404, "previous_response_not_found", why, param=param)


async def _earlier(catalog: Catalog, response_id: str, weight: Weight) -> list[Any]:
    found = _RESPONSE_ID.fullmatch(response_id)
    if not found or not (saved := await catalog.store.get(f"response/{found[1]}")):
        raise _unknown("previous_response_id", response_id)
    weight.add(len(saved))
    return [item for line in reversed(saved.split("\n")) for item in json.loads(line)]


async def _resolved(catalog: Catalog, items: list[Any], weight: Weight) -> list[Any]:
    """The items, with each reference replaced by the output item that it names."""
    wanted = {
        index: str(item.get("id"))
        for index, item in enumerate(items)
        if isinstance(item, dict) and (item.get("type") == "item_reference" or item.keys() == {"id"})
    }
    if len(set(wanted.values())) < len(wanted):
        raise invalid("input", "refers to one item twice.")
    keys = {f"response/{found[1]}" for each in wanted.values() if (found := OUR_ID.fullmatch(each))}
    known: dict[str, Any] = {}
    for key in keys:  # one by one, since each record also holds the conversation before it
        output = (await catalog.store.get(key) or "[]").partition("\n")[0]
        weight.add(len(output))
        known |= {item["id"]: item for item in json.loads(output)}
    for index, name in wanted.items():
        if name not in known:
            raise _unknown(f"input[{index}].id", name)
    return [known[wanted[index]] if index in wanted else item for index, item in enumerate(items)]


def _heard(earlier: list[Any], own: list[Any]) -> list[Heard]:
    """The items of one reply become one message."""
    heard: list[Heard] = []
    for index, item in enumerate([*earlier, *own], -len(earlier)):
        fields = Fields(item, f"input[{index}]" if index >= 0 else "previous_response_id")
        item_id = fields.take("id", str) or ""
        new, last = Heard(_message(fields), fields.path, item_id), heard[-1] if heard else None
        if last and last.message.role == new.message.role == "model" and _one_reply(last, new):
            last.message = replace(last.message, parts=(*last.message.parts, *new.message.parts))
            last.id = last.id or item_id
        else:
            heard.append(new)
    return heard


def _one_reply(first: Heard, second: Heard) -> bool:
    return len({first.token, second.token} - {None}) < 2


def _message(fields: Fields) -> Message:
    kind = fields.take("type", str) or "message"
    if kind in ("reasoning", "image_generation_call"):  # the server has its own copy of these
        return Message.model()
    if kind == "message":
        message = read_message(fields, fields.need("role", str), read_content(fields, "content"))
    elif kind == "function_call":
        message = Message.model(read_call(fields, fields.need("call_id", str)))
    elif kind == "function_call_output":
        message = read_result(read_content(fields, "output"), fields.need("call_id", str))
        fields.ignore("name")
    else:
        raise unsupported(fields.name("type"), f"this server does not know items of type {kind[:50]!r}.")
    fields.ignore("status", "phase", "parsed_arguments")  # what clients keep of an earlier reply
    fields.done()
    return message
