"""Recorded exchanges, each replayed whole and streamed and held against a plain reading of its JSON."""

import json
from base64 import b64decode

import pytest
from anthropic_standin import events

import modelhook
from modelhook import Media, Message, Retry, ServerToolCall, ServerToolResult, Tool, ToolCall

MODEL = "anthropic/claude-sonnet-4-5"
ONCE = {"middleware": [Retry(attempts=1)], "run_tools": False}
ERRORS = {400: modelhook.ProviderError, 401: modelhook.AuthError}


@pytest.fixture(scope="module")
def recordings(data_folder):
    lines = (data_folder / "recordings/messages.jsonl").read_text(encoding="utf-8").splitlines()
    return list(map(json.loads, lines))


def replies_in(response):
    """Each message in a response, with its stream if it had one. A few fixtures join several streams."""
    if "stream" not in response["content_type"]:
        yield json.loads(response["body"]), None
        return
    seen = []
    for line in response["body"].splitlines():
        if line.startswith("data:"):
            seen.append(json.loads(line[5:]))
            if seen[-1]["type"] == "message_stop":
                yield joined(json.loads(json.dumps(seen))), seen
                seen = []


def joined(stream):
    whole, arguments = stream[0]["message"], {}
    for event in stream:
        if event["type"] == "content_block_start":
            whole["content"].append(event["content_block"])
        elif event["type"] == "message_delta":
            whole.update(event["delta"])
            whole["usage"].update(event["usage"])
        elif event["type"] == "content_block_delta":
            block, delta = whole["content"][event["index"]], event["delta"]
            for key in delta.keys() & {"text", "thinking", "signature"}:
                block[key] = block.get(key, "") + delta[key]
            if "citation" in delta:
                block.setdefault("citations", []).append(delta["citation"])
            arguments[event["index"]] = arguments.get(event["index"], "") + delta.get("partial_json", "")
    for index, text in arguments.items():
        if text:
            whole["content"][index]["input"] = json.loads(text)
    return whole


def ask(streamed, *args, **options):
    if not streamed:
        return modelhook.generate(MODEL, *args, **ONCE, **options)
    with modelhook.stream(MODEL, *args, **ONCE, **options) as stream:
        text = "".join(chunk.text for chunk in stream)
    assert text == stream.response.text
    return stream.response


def check_usage(used, counts):
    extra = [
        each for each in counts.get("iterations", ()) if each["type"] in ("compaction", "advisor_message")
    ]

    def total(*keys):
        return sum(each.get(key) or 0 for each in (counts, *extra) for key in keys)

    assert used.input_tokens == total(
        "input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens"
    )
    assert used.output_tokens == total("output_tokens")
    assert used.cached_tokens == total("cache_read_input_tokens")
    assert used.cache_write_tokens == total("cache_creation_input_tokens")
    assert used.thinking_tokens == (counts.get("output_tokens_details") or {}).get("thinking_tokens", 0)
    searches = (counts.get("server_tool_use") or {}).get("web_search_requests", 0)
    assert (used.details or {}).get("web_searches", 0) == searches


def check_reply(reply, whole):
    def blocks(*endings):
        return [each for each in whole["content"] if each["type"].endswith(endings)]

    assert reply.text == "".join(each["text"] for each in blocks("text"))
    assert reply.thinking == "".join(each.get("thinking", "") for each in blocks("thinking"))
    calls = [
        (each["id"], each["name"], each["input"]) for each in whole["content"] if each["type"] == "tool_use"
    ]
    assert [(each.id, each.name, each.arguments) for each in reply.tool_calls] == calls
    steps = [each.id for each in reply.parts if isinstance(each, ServerToolCall | ServerToolResult)]
    assert steps == [each.get("id") or each["tool_use_id"] for each in blocks("_tool_use", "_tool_result")]
    cited = [(block["text"], each) for block in blocks("text") for each in block.get("citations") or ()]
    spans = [each for each in reply.citations if each.start is not None]
    assert [(reply.text[each.start : each.end], each.excerpt, each.url) for each in spans] == [
        (words, each["cited_text"], each.get("url") or each.get("source")) for words, each in cited
    ]
    assert reply.raw_finish_reason == whole["stop_reason"]
    check_usage(reply.usage, whole["usage"])


def essential(block):
    """Without the fields that only state a default."""
    defaults = [("caller", {"type": "direct"}), ("citations", None), ("citations", []), ("is_error", False)]
    return {
        key: value for key, value in block.items() if (key, value) not in defaults and key != "cache_control"
    }


def check_what_goes_back(claude, reply, whole):
    history = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    assert history == reply.messages
    answers = [call.result("done") for call in reply.tool_calls]
    then = Message.tool(*answers) if answers else Message.user("Go on.")
    ask(False, messages=[*history, then], tools=["code_execution"])
    sent = claude.bodies.pop()
    wanted = [essential(each) for each in whole["content"] if each.get("text") != ""]
    assert list(map(essential, sent["messages"][1]["content"])) == wanted
    assert sent.get("container") == (whole.get("container") or {}).get("id")


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_every_recording_is_read_right_and_goes_back(recordings, claude, streamed):
    claude.typed = False  # they hold beta blocks
    for recording in recordings:
        print(recording["source"])
        response = recording["response"]
        if response["status"] != 200:
            claude.replies = [(response["status"], response["content_type"], response["body"])]
            with pytest.raises(ERRORS[response["status"]]) as caught:
                ask(streamed, "Hi")
            said = json.loads(response["body"])["error"]["message"]
            assert said in str(caught.value)
            assert isinstance(caught.value, modelhook.ContextLengthError) == ("too long" in said)
            continue
        for whole, stream in replies_in(response):
            claude.replies = [(stream or events(whole, 40)) if streamed else whole]
            if whole["stop_reason"] == "refusal" or not whole["content"]:
                refused = whole["stop_reason"] == "refusal"
                with pytest.raises(
                    modelhook.BlockedError if refused else modelhook.MalformedReplyError
                ) as caught:
                    ask(streamed, "Hi")
                check_usage(caught.value.usage, whole["usage"])
            else:
                reply = ask(streamed, "Hi")
                check_reply(reply, whole)
                check_what_goes_back(claude, reply, whole)


def as_blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def as_part(block, calls):
    """A recorded block as a program would write it. A LookupError for one that only a reply can give."""
    source = block.get("source", {})
    if block["type"] == "tool_use":
        return calls.setdefault(block["id"], ToolCall(block["name"], block["input"], block["id"]))
    if block["type"] == "tool_result":
        return calls[block["tool_use_id"]].result(
            "".join(each["text"] for each in as_blocks(block["content"]))
        )
    if block["type"] == "text" and "citations" not in block:
        return block["text"]
    if source["type"] == "url":
        return Media("image/png" if block["type"] == "image" else "application/pdf", url=source["url"])
    data = source["data"].encode() if source["type"] == "text" else b64decode(source["data"])
    return Media(source["media_type"], data, name=block.get("title"))


def comparable(turns):
    flat = []
    for turn in turns:
        for block in map(essential, as_blocks(turn["content"])):
            if block["type"] == "tool_result":
                block = {**block, "content": "".join(each["text"] for each in as_blocks(block["content"]))}
            flat.append((turn["role"], {key: block[key] for key in block.keys() - {"citations", "is_error"}}))
    return flat


def test_requests_equal_those_that_anthropic_accepted(recordings, claude):
    claude.typed, compared = False, 0
    for recording in recordings:
        if not recording["request"] or recording["response"]["status"] != 200:
            continue
        body, calls, history = recording["request"]["body"], {}, []
        try:
            for turn in body["messages"]:
                role = {"user": "user", "assistant": "model"}[turn["role"]]
                parts = [as_part(each, calls) for each in as_blocks(turn["content"])]
                results = [each for each in parts if isinstance(each, modelhook.ToolResult)]
                rest = [each for each in parts if each not in results]
                history += [each for each in (Message.tool(*results), Message(role, rest)) if each.parts]
        except LookupError:
            continue
        if history[-1].role == "model":  # a reply that the caller has begun, which the core does not take
            continue
        functions = [each for each in body.get("tools", ()) if "input_schema" in each]
        thinking = body.get("thinking", {})
        config = {
            "max_output_tokens": body["max_tokens"],
            "thinking_budget": thinking.get("budget_tokens"),
            "think": True if thinking else None,
            "effort": body.get("output_config", {}).get("effort"),
            **{key: body.get(key) for key in ("temperature", "top_k", "stop_sequences", "service_tier")},
        }
        system = "".join(each["text"] for each in as_blocks(body.get("system", [])))
        tools = [Tool(each["name"], each["description"], each["input_schema"]) for each in functions]
        modelhook.generate(
            f"anthropic/{body['model']}", messages=history, system=system, tools=tools, config=config, **ONCE
        )
        sent = claude.bodies.pop()
        assert comparable(sent["messages"]) == comparable(body["messages"]), recording["source"]
        assert "".join(each["text"] for each in as_blocks(sent.get("system", []))) == system
        assert [(each["name"], each["input_schema"]) for each in sent.get("tools", ())] == [
            (each["name"], each["input_schema"]) for each in functions
        ]
        for key in "model", "max_tokens", "temperature", "top_k", "stop_sequences", "service_tier":
            assert sent.get(key) == body.get(key), recording["source"]
        assert thinking.items() <= sent.get("thinking", {}).items()
        compared += 1
    print("compared", compared)
    assert compared > 150
