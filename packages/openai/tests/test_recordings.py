"""Replays real exchanges, whole and streamed, against a plain reading that shares no code with the plugin."""

import json
import re
from decimal import Decimal
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import modelhook
from modelhook import Message, Retry

ERRORS = {401: modelhook.AuthError, 404: modelhook.NotFoundError, 429: modelhook.RateLimitError}
UNSUPPORTED = {  # as the documentation lists them
    *("mcp_approval_request", "apply_patch_call", "tool_search_call", "local_shell_call", "shell_call"),
    "background",
}
OVERFLOWS = ("maximum context length", "prompt too long", "too_many_prompt_tokens", "context_length_exceeded")


def recordings(folder, api):
    for line in (folder / "recordings" / f"{api}.jsonl").read_text(encoding="utf-8").split("\n")[:-1]:
        found = json.loads(line)
        body, request = found["response"]["body"], found["request"] or {}
        streamed = not body.lstrip().startswith("{")
        data = [each[5:] for each in body.split("\n") if each.startswith("data:") and "[DONE]" not in each]
        host = urlsplit(request.get("url", "").replace("<AWS_REGION>", "region")).hostname or "example.test"
        yield SimpleNamespace(
            where=f"{found['source']['path']} #{found['source'].get('index')}",
            url=f"https://{host}/v1",
            name=(request.get("body") or {}).get("model") or "test",
            status=found["response"]["status"],
            body=body,
            streamed=streamed,
            chunks=list(map(json.loads, data if streamed else [body])),
        )


def error_for(status, error):
    said = json.dumps(error)
    if "tool_use_failed" in said:
        return modelhook.MalformedReplyError
    if any(each in said for each in OVERFLOWS):
        return modelhook.ContextLengthError
    return (
        modelhook.RateLimitError
        if "insufficient_quota" in said
        else ERRORS.get(status, modelhook.ProviderError)
    )


def tokens(usage):
    given = usage.get("prompt_tokens", usage.get("input_tokens", 0))
    made = usage.get("completion_tokens", usage.get("output_tokens", 0))
    flat = usage | (usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {})
    cached = max([each or 0 for name, each in flat.items() if "cached" in name or "cache_hit" in name] or [0])
    cached = cached or usage.get("cached_tokens") or 0
    return given, max(made, usage.get("total_tokens", 0) - given), cached, flat.get("cache_write_tokens") or 0


def as_completion(chunks):
    """The whole reply that a stream adds up to."""
    whole, message, calls, reason = {}, {}, {}, ""
    for chunk in chunks:
        whole |= {key: value for key, value in (chunk.get("x_groq", {}) | chunk).items() if value}
        for choice in chunk.get("choices") or ():
            reason = choice.get("finish_reason") or reason
            for key, value in choice["delta"].items():
                if key == "content" and isinstance(value, str):
                    value = [{"type": "text", "text": value}]
                if key == "tool_calls":
                    for each in value or ():
                        first = {"id": each.get("id"), "function": {"name": "", "arguments": ""}}
                        function = calls.setdefault(each.get("index", each.get("id")), first)["function"]
                        function["name"] = function["name"] or each["function"].get("name")
                        function["arguments"] += each["function"].get("arguments") or ""
                elif value and key.startswith(("content", "reasoning", "annotations")):
                    message[key] = message.get(key, value[:0]) + value
    return whole | {
        "choices": [{"message": message | {"tool_calls": [*calls.values()]}, "finish_reason": reason}]
    }


def as_chunks(whole):
    """A stream of the same reply, with its text in two pieces."""
    [choice] = whole["choices"]
    delta = dict(choice["message"])
    calls = [each | {"index": index} for index, each in enumerate(delta.pop("tool_calls", None) or ())]
    text = delta.pop("content", None) or ""
    deltas = [
        delta,
        {"content": text[:5]},
        {"content": text[5:]},
        *({"tool_calls": [each]} for each in calls),
    ]
    about = {key: value for key, value in whole.items() if key != "usage"}
    chunks = [about | {"choices": [{"delta": each}]} for each in deltas]
    ending = {"delta": {}, "finish_reason": choice["finish_reason"]}
    return [*chunks, about | {"choices": [ending]}, whole | {"choices": []}]


def read_chat(whole):
    message = whole["choices"][0]["message"]
    blocks = message.get("content") or ""
    blocks = [{"text": blocks}] if isinstance(blocks, str) else blocks
    text, details = "".join(each.get("text", "") for each in blocks), message.get("reasoning_details") or []
    thinking = message.get("reasoning_content") or message.get("reasoning")
    thinking = thinking or "".join(part["text"] for each in blocks for part in each.get("thinking", ()))
    back = [thinking, *(each.get(key) for each in details for key in ("signature", "data"))]
    thinking = thinking or "".join(each.get("text") or each.get("summary") or "" for each in details)
    if text.lstrip().startswith("<think>"):
        thought, _, text = text.lstrip().removeprefix("<think>").partition("</think>")
        thinking, text = thinking + thought, text.lstrip()
    notes = [each["url_citation"] for each in message.get("annotations") or () if "url_citation" in each]
    found = [each["search_results"]["results"] for each in message.get("executed_tools", ())]
    urls = whole.get("citations") or [page["url"] for pages in found for page in pages]
    return SimpleNamespace(
        text=text,
        thinking=thinking,
        calls=[
            (each["function"]["name"], json.loads(each["function"].get("arguments") or "{}") or {})
            for each in message.get("tool_calls") or ()
        ],
        cited=[(each["url"], text[each["start_index"] : each["end_index"]]) for each in notes]
        or [(url, "") for url in urls],
        images=len(message.get("images") or ()),
        back=[*back, message.get("thought_signature"), text],
    )


def as_response(events):
    """The last event's response, with the items as they were streamed, since some proxies change them."""
    done = sorted(
        (each for each in events if each["type"] == "response.output_item.done"),
        key=lambda e: e["output_index"],
    )
    return events[-1]["response"] | {"output": [each["item"] for each in done]}


def as_events(whole):
    events = [{"type": "response.created", "response": whole | {"output": [], "usage": None}}]
    for index, item in enumerate(whole["output"]):
        events.append(
            {"type": "response.output_item.added", "output_index": index, "item": {"type": item["type"]}}
        )
        for key in "summary", "content":
            for number, block in enumerate(item.get(key) or ()):
                kind = {"summary_text": "reasoning_summary_text"}.get(block["type"], block["type"])
                about = {"type": f"response.{kind}.delta", f"{key}_index": number}
                events += [about | {"delta": each} for each in (block["text"][:5], block["text"][5:])]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [*events, {"type": "response.completed", "response": whole}]


def read_response(whole):
    items = whole["output"]
    blocks = [block for each in items if each["type"] == "message" for block in each["content"]]
    reasoning = [each for each in items if each["type"] == "reasoning"]
    thoughts = [
        [part["text"] for part in each["summary"] + (each.get("content") or [])] for each in reasoning
    ]
    followed = [
        each for each in reasoning if any(later not in reasoning for later in items[items.index(each) :])
    ]
    return SimpleNamespace(
        text="".join(each["text"] for each in blocks),
        thinking="".join("\n\n".join(filter(None, each)) for each in thoughts),
        calls=[
            (
                each["name"],
                json.loads(each["arguments"] or "{}") if "arguments" in each else {"input": each["input"]},
            )
            for each in items
            if each["type"] in ("function_call", "custom_tool_call")
        ],
        cited=[
            (
                note.get("url") or note["file_id"],
                block["text"][note.get("start_index", 0) : note.get("end_index", 0)],
            )
            for block in blocks
            for note in block.get("annotations") or ()
        ],
        images=sum(bool(each.get("result")) for each in items if each["type"] == "image_generation_call")
        + sum(part["type"] == "image" for each in items for part in each.get("outputs") or ()),
        back=[
            *(each.get("encrypted_content") for each in items if each in followed or each not in reasoning),
            *(part["text"] for each in followed for part in each.get("content") or ()),
            *(each.get(key) for each in items for key in ("phase", "namespace")),
            *(each["id"] for each in items if each["type"] in ("web_search_call", "code_interpreter_call")),
            *(each["text"] for each in blocks),
        ],
    )


PROTOCOLS = {
    "chat": (as_completion, as_chunks, read_chat),
    "responses": (as_response, as_events, read_response),
}


async def ask(model, streamed, messages):
    options = {"messages": messages, "middleware": [Retry(1)], "run_tools": False}
    if not streamed:
        return await modelhook.agenerate(model, **options)
    async with modelhook.astream(model, **options) as stream:
        [each async for each in stream]
    return stream.response


async def replay(recorded, api, streamed, canned, fits_sdk):
    """Returns how it ended: "reply", what in it is unsupported, or the name of the error that was due."""
    join, split, read = PROTOCOLS[api]
    error = next((each for each in recorded.chunks if each.get("error")), None)
    usable = recorded.status == 200 and not error and recorded.chunks and "pathname" not in recorded.chunks[0]
    body = recorded.body
    if usable:
        whole = join(recorded.chunks) if recorded.streamed else recorded.chunks[0]
        if streamed != recorded.streamed:
            body = split(whole) if streamed else whole
    elif error and recorded.status == 200:
        body = [error] if streamed else error | {"type": None}
    made = canned((recorded.status, body), url=recorded.url, name=recorded.name, api=api)
    expected = read(whole) if usable else None
    if not expected or not (expected.text.strip() or expected.calls or expected.images):
        unreadable = (modelhook.ReplyError, modelhook.UnsupportedError)
        due = error_for(recorded.status, recorded.chunks) if error or recorded.status != 200 else None
        with pytest.raises(due or unreadable) as raised:
            await ask(made.model, streamed, [Message.user("Go")])
        assert due in (None, raised.type)
        if raised.type is modelhook.UnsupportedError:
            return re.search(r"background|(?<=only with )\w+", str(raised.value))[0]
        return raised.type.__name__
    reply = await ask(made.model, streamed, [Message.user("Go")])
    if recorded.streamed and api == "responses" and streamed:  # a few were cut short by hand
        said = "".join(
            each["delta"] for each in recorded.chunks if each["type"] == "response.output_text.delta"
        )
        assert reply.text in (said, expected.text)
        expected.back = expected.back if reply.text == expected.text else [reply.text[:5]]
    else:
        assert reply.text == expected.text
    assert reply.thinking == expected.thinking
    assert [(each.name, each.arguments) for each in reply.tool_calls] == expected.calls
    cited = [(each.url or each.id, reply.text[each.start or 0 : each.end or 0]) for each in reply.citations]
    assert (cited, len(reply.media)) == (expected.cited, expected.images)
    if usage := whole.get("usage"):
        spent = reply.usage
        assert (
            spent.input_tokens,
            spent.output_tokens,
            spent.cached_tokens,
            spent.cache_write_tokens,
        ) == tokens(usage)
        assert (spent.cost is not None) == bool(usage.keys() & {"cost", "cost_in_usd_ticks"})
        if isinstance(usage.get("cost"), float) and not usage.get("is_byok"):
            assert spent.cost == Decimal(str(usage["cost"]))
    results = [call.result("done") for call in reply.tool_calls]
    history = [*reply.messages, Message.tool(*results) if results else Message.user("And?")]
    for messages in history, modelhook.load_messages(modelhook.dump_messages(history)):
        await ask(made.model, streamed, messages)
    assert made.bodies[1] == made.bodies[2]
    sent = json.dumps(made.bodies[1])
    assert [each for each in expected.back if each and json.dumps(each) not in sent] == []
    assert not [each for each in ("executed_tools", "token_id", "expires_at") if f'"{each}"' in sent]
    if "api.openai.com" in recorded.url:
        fits_sdk(made.bodies[1])
    return "reply"


@pytest.mark.parametrize("api", PROTOCOLS)
@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
async def test_every_recording_is_read_right_and_goes_back(data_folder, canned, fits_sdk, api, streamed):
    wrong, endings = [], []
    for recorded in recordings(data_folder, api):
        try:
            endings.append(await replay(recorded, api, streamed, canned, fits_sdk))
        except (Exception, pytest.fail.Exception) as error:
            wrong.append(f"{recorded.where}: {error!r}"[:600])
    assert not wrong, "\n".join(wrong)
    unsupported = {each for each in endings if each != "reply" and not each.endswith("Error")}
    assert unsupported <= UNSUPPORTED
    assert endings.count("reply") > 0.9 * len(endings)
