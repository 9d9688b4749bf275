"""A stand-in for OpenAI's Responses protocol, for the docs. It refuses what the SDK's types do not allow."""

import json

from faulty import FaultyServer
from sdk_types import check


class ResponsesStandIn(FaultyServer):
    def __init__(self):
        super().__init__()
        self.default = _answer


def _answer(handler):
    from openai.types.responses.response_create_params import ResponseCreateParamsNonStreaming

    try:
        check(handler.json, ResponseCreateParamsNonStreaming)
    except AssertionError as error:
        return handler.answer(400, json.dumps({"error": {"message": str(error)}}).encode())
    output, notes = [], []
    if any(tool["type"] == "web_search" for tool in handler.json.get("tools", ())):
        output.append(
            {"type": "web_search_call", "id": "ws_1", "action": {"type": "search", "query": "news"}}
        )
        notes.append({"type": "url_citation", "title": "Example", "url": "https://example.com"})
    output.append(
        {"type": "message", "content": [{"type": "output_text", "text": "Hello.", "annotations": notes}]}
    )
    return handler.answer(200, json.dumps({"status": "completed", "output": output}).encode())
