"""JSON as it is sent. It is ASCII, since some clients take U+2028 for the end of a line."""

import json
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from modelhook import Media

as_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
DONE = "data: [DONE]\n\n"


def frame(data: Any) -> str:
    """One server-sent event."""
    return f"data: {as_json(data)}\n\n"


def json_response(data: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(as_json(data), status, headers, "application/json")


def data_url(media: Media) -> str:
    return media.url or f"data:{media.mime_type};base64,{b64encode(media.data or b'').decode()}"
