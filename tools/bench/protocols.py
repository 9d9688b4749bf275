"""Replies in each protocol. A `call` is a tool's name, its arguments and an id."""

import json

import jobs


def gemini(text, call, last):
    part = {"text": text}
    if call:
        part = {"functionCall": {"name": call[0], "args": call[1]}, "thoughtSignature": "c2lnbmVk" * 8}
    candidate = {"content": {"role": "model", "parts": [part]}, "index": 0}
    return {
        "candidates": [candidate | {"finishReason": "STOP"} if last else candidate],
        "usageMetadata": {"promptTokenCount": 9, "candidatesTokenCount": 5, "totalTokenCount": 14},
        "modelVersion": jobs.GEMINI,
        "responseId": "bench",
    }


def ollama(text, call, last):
    message = {"role": "assistant", "content": text}
    if call:
        message["tool_calls"] = [{"id": call[2], "function": {"name": call[0], "arguments": call[1]}}]
    reply = {"model": jobs.OLLAMA, "created_at": "2027-01-01T00:00:00Z", "message": message, "done": last}
    return reply | {"done_reason": "stop", "prompt_eval_count": 9, "eval_count": 5} if last else reply


def chat(text, call, last, streamed=False):
    message = {"role": "assistant", "content": text}
    if call:
        function = {"name": call[0], "arguments": json.dumps(call[1])}
        message["tool_calls"] = [{"index": 0, "id": call[2], "type": "function", "function": function}]
    ending = ("tool_calls" if call else "stop") if last else None
    reply = {
        "id": "bench",
        "object": "chat.completion.chunk" if streamed else "chat.completion",
        "created": 1798761600,
        "model": jobs.GPT,
        "choices": [{"index": 0, "delta" if streamed else "message": message, "finish_reason": ending}],
    }
    usage = {"prompt_tokens": 9, "completion_tokens": 5, "total_tokens": 14}
    return reply | {"usage": usage} if last else reply


def responses(text, call, last):
    block = {"type": "output_text", "text": text, "annotations": []}
    item = {"type": "message", "id": "msg_1", "role": "assistant", "content": [block]}
    if call:
        item = {"type": "function_call", "id": f"fc_{call[2]}", "call_id": call[2], "name": call[0]}
        item["arguments"] = json.dumps(call[1])
    about = {"id": "bench", "created_at": 1798761600, "model": jobs.GPT, "object": "response"}
    usage = {"input_tokens": 9, "output_tokens": 5, "total_tokens": 14}
    return about | {"status": "completed", "output": [item | {"status": "completed"}], "usage": usage}


def anthropic(text, call, last):
    block = {"type": "text", "text": text}
    if call:
        block = {"type": "tool_use", "id": call[2], "name": call[0], "input": call[1]}
    about = {"type": "message", "id": "bench", "role": "assistant", "model": jobs.CLAUDE, "content": [block]}
    usage = {"input_tokens": 9, "output_tokens": 5}
    return about | {"stop_reason": "tool_use" if call else "end_turn", "usage": usage}


def responses_events(pieces):
    whole = responses("".join(pieces), None, True)
    [item] = whole["output"]
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    events = [
        ("created", {"response": whole | {"output": [], "status": "in_progress", "usage": None}}),
        ("output_item.added", {"output_index": 0, "item": item | {"content": []}}),
        *(("output_text.delta", {"delta": each, "logprobs": [], **place}) for each in pieces),
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": whole}),
    ]
    return [(f"response.{kind}", rest | {"sequence_number": n}) for n, (kind, rest) in enumerate(events)]


def anthropic_events(pieces):
    deltas = [{"index": 0, "delta": {"type": "text_delta", "text": each}} for each in pieces]
    return [
        ("message_start", {"message": anthropic("", None, True) | {"content": [], "stop_reason": None}}),
        ("content_block_start", {"index": 0, "content_block": {"type": "text", "text": ""}}),
        *(("content_block_delta", each) for each in deltas),
        ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}}),
        ("message_stop", {}),
    ]


def frames(protocol, pieces, call):
    """A stream's media type and frames. Responses and Anthropic stream only text here."""
    if events := {responses: responses_events, anthropic: anthropic_events}.get(protocol):
        named = [(kind, json.dumps({"type": kind, **rest})) for kind, rest in events(pieces)]
        return "text/event-stream", [f"event: {kind}\ndata: {data}\n\n" for kind, data in named]
    chunks = [(each, call, n == len(pieces)) for n, each in enumerate(pieces, 1)]
    if protocol is ollama:
        return "application/x-ndjson", [f"{json.dumps(ollama(*each))}\n" for each in chunks]
    if protocol is gemini:
        return "text/event-stream", [f"data: {json.dumps(gemini(*each))}\r\n\r\n" for each in chunks]
    texts = [*(json.dumps(chat(*each, streamed=True)) for each in chunks), "[DONE]"]
    return "text/event-stream", [f"data: {each}\n\n" for each in texts]
