"""The UI message stream, as an endpoint and for a route of the user's own."""

import os
from typing import Unpack

from starlette.requests import Request
from starlette.responses import Response

import modelhook
from modelhook import Message, Model

from .._call.catalog import Catalog
from .._call.exchange import Exchange, Offer
from .._call.options import read_effort, read_sampling
from .._call.served import ServedModel
from .._call.steps import is_plain
from .._call.store import digest, new_token, store_at
from .._web.answer import Answer, Outlet
from .._web.errors import Refusal
from .._web.fields import MAX_BODY, Fields, Weight, parse_body, read_body
from .._web.wire import as_json
from .read import OUR_ID, read_messages
from .write import UiWriter


async def ui_chat(catalog: Catalog, request: Request, raw: bytes) -> Response:
    body = parse_body(raw)
    exchange = _exchange(catalog.asked_for(body), request, body)
    read_sampling(body, exchange)
    read_effort(body, "reasoning_effort", exchange)
    messages = body.each("messages")
    body.ignore("id")
    body.done()
    return _answer(messages, exchange, system=True)


async def ui_message_stream(
    request: Request,
    model: str | Model,
    *,
    user: str = "",
    store: str | os.PathLike[str] | None = None,
    max_body: int = MAX_BODY,
    **options: Unpack[modelhook.Options],
) -> Response:
    """Answers a request of the AI SDK's `useChat`, in a Starlette or FastAPI route of your own.

    It takes the options of `modelhook.generate`. Your route decides who may call it. Pass that person's id as
    `user`, so that nobody else can answer their approvals. `store` is as for `create_app`.
    Only the body's `id` and `messages` are read, and a system message among them is refused.
    """
    served = ServedModel(model, **options)
    records = store_at(store)
    offer = Offer(served.model.id, served, records.within(request.url.path, served.model.id, str(user)))
    try:
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            # Another site's page can send any other type, with the user's cookies and without asking.
            raise Refusal(415, "invalid_content_type", "Send the body as application/json.")
        body = parse_body(await read_body(request, Weight(max_body)))
        exchange = _exchange(offer, request, body)
        return _answer(body.each("messages"), exchange, system=False)
    except Refusal as refusal:
        return refusal.response()


def _exchange(offer: Offer, request: Request, body: Fields) -> Exchange:
    body.ignore("trigger", "messageId")  # so that `regenerate` after an error is a retry
    return Exchange(offer, request, as_json(body.left) if offer.served.tools else "")


def _answer(messages: list[Fields], exchange: Exchange, *, system: bool) -> Response:
    store = exchange.offer.store
    last_parts = messages[-1].left.get("parts") if messages else None

    async def work(outlet: Outlet) -> None:
        continued = await read_messages(messages, exchange, system=system)
        message_id = continued or f"msg_{new_token()}"
        known = {str(part.get("toolCallId")) for part in last_parts or ()} if continued is not None else set()
        writer = UiWriter(outlet, exchange, message_id, known)
        ours = OUR_ID.fullmatch(message_id)
        if exchange.pause and ours and await store.get(f"spent/{exchange.pause}") is None:
            await store.delete(f"message/{message_id}")  # if this fails, it would say that the call never ran
        pause = ""
        async with exchange.answered(writer.show, outlet):
            if exchange.waiting:
                waiting = Message.model(exchange.waiting)
                # A repeat of this request is the same job, and its model may ask for something else.
                pause = digest(exchange.job, modelhook.dump_messages([waiting]))
                await store.put(f"pause/{pause}", modelhook.dump_messages([*exchange.steps, waiting]))
            if ours and not is_plain(exchange.steps):
                await store.put(f"message/{message_id}", modelhook.dump_messages(exchange.steps))
        writer.finish(pause)

    return Answer(work, **{"x-vercel-ai-ui-message-stream": "v1"})
