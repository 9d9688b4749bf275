"""A stand-in for Anthropic. It refuses what the SDK's types or the API's documented rules refuse."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import sdk_types

SAMPLING = {"temperature", "top_p", "top_k"}  # the SDK has dropped them, but older models take them
SOURCE = {"title": "Oslo", "url": "https://example.com/oslo"}


def text(words, **fields):
    return {"type": "text", "text": words, **fields}


def tool_use(name, id="toolu_1", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def thinking(words, signature="signed"):
    return {"type": "thinking", "thinking": words, "signature": signature}


def step(tool, arguments, content, id="srvtoolu_1"):
    return [
        {"type": "server_tool_use", "id": id, "name": tool, "input": arguments},
        {"type": f"{tool}_tool_result", "tool_use_id": id, "content": content},
    ]


def searched():
    hit = {"type": "web_search_result", **SOURCE, "encrypted_content": "sealed"}
    cited = {
        "type": "web_search_result_location",
        **SOURCE,
        "cited_text": "Rain.",
        "encrypted_index": "sealed",
    }
    steps = step("web_search", {"query": "Oslo weather"}, [hit])
    return [*steps, text("Nå: "), text("it rains in Oslo.", citations=[cited])]


def message(*blocks, stop=None, usage=None, **fields):
    blocks = [text(each) if isinstance(each, str) else each for each in blocks]
    return {
        "type": "message",
        "id": "msg_1",
        "role": "assistant",
        "model": "claude-sonnet-4-6",
        "content": blocks,
        "stop_reason": stop
        or ("tool_use" if any(each["type"] == "tool_use" for each in blocks) else "end_turn"),
        "usage": usage or {"input_tokens": 10, "output_tokens": 5},
        **fields,
    }


def refusal(status, why, kind="invalid_request_error"):
    return status, {"type": "error", "error": {"type": kind, "message": why}}


def events(whole, size=7):
    """A message as the events of a stream, with its text in pieces of `size`."""
    ending = {key: whole[key] for key in ("stop_reason", "stop_details", "container") if key in whole}
    start = {key: value for key, value in whole.items() if key not in ending}
    found = [{"type": "message_start", "message": {**start, "content": [], "stop_reason": None}}]
    for index, block in enumerate(whole["content"]):
        block, deltas = dict(block), []
        if block["type"] in ("text", "thinking"):
            kind = block["type"]
            words, block[kind] = block[kind], ""
            deltas = [
                {"type": "citations_delta", "citation": each} for each in block.pop("citations", None) or ()
            ]
            deltas += [
                {"type": f"{kind}_delta", kind: words[at : at + size]} for at in range(0, len(words), size)
            ]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": block.pop("signature")})
        elif "input" in block:
            words, block["input"] = json.dumps(block["input"]), {}
            pieces = [words[at : at + size] for at in range(0, len(words), size)]
            deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces]
        found.append({"type": "content_block_start", "index": index, "content_block": block})
        found += [{"type": "content_block_delta", "index": index, "delta": each} for each in deltas]
        found.append({"type": "content_block_stop", "index": index})
    return [
        *found,
        {"type": "message_delta", "delta": ending, "usage": whole["usage"]},
        {"type": "message_stop"},
    ]


def framed(values):
    return "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in values)


def against_the_sdk(body, counting):
    from anthropic.types import MessageCountTokensParams
    from anthropic.types.message_create_params import MessageCreateParamsBase

    checked = body if counting else {key: body[key] for key in body.keys() - SAMPLING - {"stream"}}
    try:
        sdk_types.check(checked, MessageCountTokensParams if counting else MessageCreateParamsBase)
    except AssertionError as problem:
        yield str(problem)


def against_the_rules(body):
    names = [tool["name"] for tool in body.get("tools", ())]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]{1,64}", each, re.A) for each in names):
        yield "tools: bad or repeated name"
    for wanted in [tool["input_schema"] for tool in body.get("tools", ()) if "input_schema" in tool]:
        if wanted.get("type") != "object" or wanted.keys() & {"anyOf", "oneOf", "allOf"}:
            yield "input_schema must be a plain object"
        if not all(re.fullmatch(r"[\w.-]{1,64}", each, re.A) for each in wanted.get("properties", ())):
            yield "Property keys should match pattern"
    if body.get("thinking", {}).get("budget_tokens", -1) >= body.get("max_tokens", 10**9):
        yield "max_tokens must be greater than thinking.budget_tokens"
    sent = json.dumps(body)
    if sent.count('"cache_control"') > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if "format" in body.get("output_config", {}) and '"citations": {"enabled": true}' in sent:
        yield "Citations cannot be enabled when output format is set"
    asked = []
    for turn in body["messages"]:
        blocks = turn["content"]
        blank = [each["type"] == "text" and not each["text"].strip() for each in blocks]
        if all(blank) or (any(blank) and turn["role"] == "user"):
            yield "text content blocks must contain non-whitespace text"
        if {each.get("tool_use_id") for each in blocks[: len(asked)]} != set(asked):
            yield "tool_use ids were found without tool_result blocks immediately after"
        asked = [each["id"] for each in blocks if each["type"] == "tool_use"]
        if not all(re.fullmatch(r"[\w-]+", each, re.A) for each in asked):
            yield "tool_use.id: String should match pattern"


class StandIn(ThreadingHTTPServer):
    """Gives `replies` in order: a message, a list of events, (status, JSON) or (status, type, text)."""

    key = "stand-in-key-0123456789"
    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies, self.bodies, self.headers = [], [], []
        self.typed = True
        """Whether requests are held against the SDK's types, which know no beta blocks."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, path, body):
        counting = path == "/v1/messages/count_tokens"
        if body is not None:
            self.bodies.append(body)
            for problem in [
                *(against_the_sdk(body, counting) if self.typed else ()),
                *against_the_rules(body),
            ]:
                return refusal(400, problem)
        if self.replies:
            return self.replies.pop(0)
        if counting:
            return 200, {"input_tokens": len(json.dumps(body)) // 4}
        if path != "/v1/messages":
            return refusal(404, "Not found", "not_found_error")
        if any(tool["name"] == "web_search" for tool in body.get("tools", ())):
            counts = {
                "input_tokens": 2000,
                "output_tokens": 50,
                "server_tool_use": {"web_search_requests": 1},
            }
            return message(*searched(), usage=counts)
        return message("Hello from the stand-in.")


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        raw = self.rfile.read(int(self.headers.get("content-length", 0)))
        body = json.loads(raw) if raw else None
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = self.server.answer(self.path, body)
        if isinstance(reply, dict):
            reply = events(reply) if body.get("stream") else (200, reply)
        if isinstance(reply, list):
            reply = 200, "text/event-stream", framed(reply)
        status, kind, content = (
            reply if len(reply) == 3 else (reply[0], "application/json", json.dumps(reply[1]))
        )
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(content.encode())))
        self.end_headers()
        self.wfile.write(content.encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass
