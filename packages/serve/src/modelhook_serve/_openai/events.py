"""A reply as a response object, and as the events that build it up."""

import time
from base64 import b64encode
from typing import Any

import modelhook

from .._call.exchange import Exchange
from .._web.answer import Outlet
from .._web.errors import Refusal
from .._web.wire import DONE, as_json
from .content import extras, url_citations

Json = dict[str, Any]
# A response repeats these fields of its request. The values stand for those that it left out.
_ECHOED: Json = {
    **dict.fromkeys(("previous_response_id", "instructions", "max_output_tokens", "max_tool_calls")),
    **dict.fromkeys(("safety_identifier", "prompt_cache_key")),
    **dict.fromkeys(("presence_penalty", "frequency_penalty", "top_logprobs"), 0),
    **{"temperature": 1, "top_p": 1, "tool_choice": "auto", "truncation": "disabled", "metadata": {}},
    **{"parallel_tool_calls": True, "store": True, "background": False, "service_tier": "default"},
}


class ResponseWriter:
    """Without an outlet it only builds the response."""

    def __init__(self, exchange: Exchange, asked: Json, token: str, outlet: Outlet | None) -> None:
        self._exchange, self._token, self._outlet = exchange, token, outlet
        self._output: list[Json] = []
        self._kind: str | None = None
        self._pieces: list[str] = []
        self._place: Json = {}
        self._delta = "", ""
        self._sequence = 0
        self._response: Json = {
            "id": f"resp_{token}",
            "object": "response",
            "created_at": int(time.time()),
            "model": exchange.offer.name,
            "status": "in_progress",
            "output": [],
            **dict.fromkeys(("completed_at", "incomplete_details", "error", "usage")),
            **_echo(exchange.offer.served.config | {key: v for key, v in asked.items() if v is not None}),
        }
        if outlet:
            outlet.on_error = self._fail

    def write(self, kind: str, piece: Any) -> None:
        if kind != self._kind:
            self._close()
            if kind == "image":
                made = {"status": "completed", "result": b64encode(piece.data).decode()}
                self._add("ig", {"type": "image_generation_call", **made})
                return self._done()
            self._open(kind)
        self._pieces.append(piece)
        if self._outlet:
            self._outlet.write(f'{self._delta[0]}{self._sequence},"delta":{as_json(piece)}{self._delta[1]}')
            self._sequence += 1

    def end_output(self) -> list[Json]:
        if not self._output and not self._exchange.calls:
            self._open("text")
        self._close(last=True)
        for number, call in enumerate(self._exchange.calls):
            named = {"type": "function_call", "call_id": f"call_{self._token}_{number}", "name": call.name}
            item = self._add("fc", {**named, "arguments": "", "status": "in_progress"})
            arguments = modelhook.dump_json(call.arguments)
            self._send("response.function_call_arguments.delta", **self._place, delta=arguments)
            self._send(
                "response.function_call_arguments.done", **self._place, name=call.name, arguments=arguments
            )
            item |= {"arguments": arguments, "status": "completed"}
            self._done()
        return self._output

    def finish(self) -> Json:
        usage, cut = self._exchange.usage, self._exchange.finish == "length"
        self._response |= extras(self._exchange) | {
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "completed_at": None if cut else int(time.time()),
            "usage": {
                "input_tokens": usage.input_tokens,
                "output_tokens": usage.output_tokens,
                "total_tokens": usage.total_tokens,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_tokens,
                    "cache_write_tokens": usage.cache_write_tokens,
                },
                "output_tokens_details": {"reasoning_tokens": usage.thinking_tokens},
            },
        }
        return self._end()

    def _fail(self, refusal: Refusal) -> None:
        told = {"code": refusal.code, "message": refusal.message}
        # OpenAI has these fields at the top of the event, and Open Responses has them in `error`.
        self._send("error", **told, param=refusal.param, error=refusal.in_stream())
        self._response |= {"status": "failed", "error": told}
        self._end()

    def _end(self) -> Json:
        self._response["output"] = self._output
        self._send(f"response.{self._response['status']}", response=self._response)
        if self._outlet:
            self._outlet.write(DONE)
        return self._response

    def _send(self, kind: str, **fields: Any) -> None:
        if self._outlet is None:
            return
        opening = [] if self._sequence else ["response.created", "response.in_progress"]
        for name, data in [*((each, {"response": self._response}) for each in opening), (kind, fields)]:
            event = {"type": name, "sequence_number": self._sequence, **data}
            self._outlet.write(f"event: {name}\ndata: {as_json(event)}\n\n")
            self._sequence += 1

    def _add(self, prefix: str, item: Json) -> Json:
        index = len(self._output)
        item["id"] = f"{prefix}_{self._token}_{index}"
        self._place = {"item_id": item["id"], "output_index": index}
        self._output.append(item)
        self._send("response.output_item.added", output_index=index, item=item)
        return item

    def _done(self) -> None:
        self._send("response.output_item.done", output_index=len(self._output) - 1, item=self._output[-1])

    def _open(self, kind: str) -> None:
        self._kind, self._pieces = kind, []
        rest: Json
        if kind == "text":
            self._add("msg", {"type": "message", "role": "assistant", "status": "in_progress", "content": []})
            self._place["content_index"] = 0
            self._send("response.content_part.added", **self._place, part=_text("", []))
            name, rest = "response.output_text.delta", self._place | {"logprobs": []}
        else:
            self._add("rs", {"type": "reasoning", "summary": []})
            self._place["summary_index"] = 0
            self._send("response.reasoning_summary_part.added", **self._place, part=_summary(""))
            name, rest = "response.reasoning_summary_text.delta", self._place
        self._delta = (
            f'event: {name}\ndata: {{"type":"{name}","sequence_number":',
            f",{as_json(rest)[1:]}\n\n",
        )

    def _close(self, last: bool = False) -> None:
        kind, self._kind, text, place = self._kind, None, "".join(self._pieces), self._place
        if kind == "text":
            sources = url_citations(self._exchange, text) if last else []
            part = _text(text, [{"type": "url_citation", **each} for each in sources])
            for index, each in enumerate(part["annotations"]):
                self._send(
                    "response.output_text.annotation.added", **place, annotation_index=index, annotation=each
                )
            self._send("response.output_text.done", **place, text=text, logprobs=[])
            self._send("response.content_part.done", **place, part=part)
            cut = last and self._exchange.finish == "length"
            self._output[-1] |= {"status": "incomplete" if cut else "completed", "content": [part]}
        elif kind == "thinking":
            self._send("response.reasoning_summary_text.done", **place, text=text)
            self._send("response.reasoning_summary_part.done", **place, part=_summary(text))
            self._output[-1]["summary"] = [_summary(text)]
        if kind:
            self._done()


def _text(text: str, annotations: list[Json]) -> Json:
    return {"type": "output_text", "text": text, "annotations": annotations, "logprobs": []}


def _summary(text: str) -> Json:
    return {"type": "summary_text", "text": text}


def _echo(asked: Json) -> Json:
    wanted = asked.get("text", {}).get("format") or {}
    if wanted.get("type") == "json_schema":  # Open Responses allows only null for the schema here
        wanted = {"name": "output", "description": None, **wanted, "schema": None, "strict": True}
    unset = {"type": "function", "description": None, "parameters": None, "strict": None}
    return {name: asked.get(name, default) for name, default in _ECHOED.items()} | {
        "text": {"format": {"type": "text", **wanted}},
        "tools": [unset | each for each in asked.get("tools", ())],
        "reasoning": {"effort": None, "summary": None, **asked.get("reasoning", {})},
    }
