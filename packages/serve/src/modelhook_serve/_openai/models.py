"""/v1/models and /v1/embeddings."""

import struct
from base64 import b64encode
from typing import Any

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response

import modelhook

from .._call.catalog import Catalog
from .._call.exchange import Offer
from .._web.answer import Answer, Outlet
from .._web.errors import invalid, unsupported
from .._web.fields import parse_body
from .._web.wire import json_response

_MOST_INPUTS = 2048


async def list_models(catalog: Catalog, request: Request, raw: bytes) -> Response:
    return json_response({"object": "list", "data": [_described(each) for each in catalog.offers.values()]})


async def get_model(catalog: Catalog, request: Request, raw: bytes) -> Response:
    return json_response(_described(catalog.named(request.path_params["name"])))


def _described(offer: Offer) -> dict[str, Any]:
    return {"id": offer.name, "object": "model", "created": 0, "owned_by": offer.served.model.provider}


async def embeddings(catalog: Catalog, request: Request, raw: bytes) -> Response:
    body = parse_body(raw)
    offer = catalog.asked_for(body)
    served, given = offer.served, body.need("input", str, list)
    texts = [given] if isinstance(given, str) else given
    if not all(isinstance(each, str) for each in texts):
        why = "it takes text, not token ids. In LangChain, set check_embedding_ctx_length=False."
        raise unsupported("input", why)
    if not 0 < len(texts) <= _MOST_INPUTS or not all(texts):
        raise invalid("input", f"must hold 1 to {_MOST_INPUTS:,} texts, none of them empty.")
    if (encoding := body.take("encoding_format", str)) not in (None, "float", "base64"):
        raise invalid("encoding_format", "must be float or base64.")
    known = served.model.embedder.config_type.model_fields if served.model.embedder else {}
    config = {name: value for name, value in served.config.items() if name in known}
    if (dimensions := body.take("dimensions", int)) is not None:
        config["dimensions"] = dimensions
    user = body.take("user", str)
    body.done()
    options: dict[str, Any] = {"name": offer.name, "config": config}
    options |= {
        name: served.options[name] for name in served.options.keys() & {"name", "timeout", "registry"}
    }
    options["metadata"] = ({"user": user} if user else {}) | dict(served.options.get("metadata", {}))

    async def work(outlet: Outlet) -> Response:
        async with offer.spending() as budgets:
            vectors = await modelhook.aembed(served.model, texts, budget=budgets, **options)
        data = [
            {
                "object": "embedding",
                "index": index,
                "embedding": _packed(each) if encoding == "base64" else each,
            }
            for index, each in enumerate(vectors)
        ]
        usage = dict.fromkeys(("prompt_tokens", "total_tokens"), vectors.usage.input_tokens)
        whole = {"object": "list", "model": offer.name, "data": data, "usage": usage}
        return Response(to_json(whole), media_type="application/json")

    return Answer(work)


def _packed(vector: list[float]) -> str:
    return b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
