"""Replays other projects' recordings of Gemini, and reads each a second time, plainly, to compare."""

import json
import re

import pytest
from gemini_standin import Raw
from gemini_standin.fields import standard_base64

import modelhook
from modelhook import Message

MODEL = "gemini/gemini-4-hydrogen"
ONCE = {"middleware": [modelhook.Retry(attempts=1)], "run_tools": False}


def replies(folder):
    for path in sorted((folder / "gemini-recordings").glob("*.json")):
        recording = json.loads(path.read_text(encoding="utf-8"))
        for index, exchange in enumerate(recording.get("exchanges", ())):
            request, response = exchange["request"], exchange["response"]
            if request:
                generates = "enerateContent" in json.dumps({**request, "body": None})
            else:
                generates = not {"embed", "count_tokens"} & set(recording["features"])
            if generates:
                yield f"{path.name} #{index}", response


def chunks_of(response):
    if "text" not in response:
        return response["body"] if isinstance(response["body"], list) else [response["body"]]
    events = re.split(r"^data:|^(?=\{)", response["text"], flags=re.MULTILINE)
    return [json.loads(event) for event in events if event.strip()]


def ask(streamed):
    if not streamed:
        return modelhook.generate(MODEL, "Hi", **ONCE)
    with modelhook.stream(MODEL, "Hi", **ONCE) as stream:
        list(stream)
    return stream.response


def expected_error(response, chunks, candidates, parts):
    reasons = [each["finishReason"] for each in candidates if "finishReason" in each]
    if response["status"] != 200 or any("error" in chunk for chunk in chunks):
        return modelhook.ProviderError
    if any("blockReason" in str(chunk.get("promptFeedback")) for chunk in chunks):
        return modelhook.BlockedError
    if reasons and reasons[-1] in ("SAFETY", "RECITATION"):
        return modelhook.BlockedError
    answered = any(
        p.keys() & {"functionCall", "inlineData"} or (p.get("text") and not p.get("thought")) for p in parts
    )
    ended = reasons[-1] in ("STOP", "MAX_TOKENS") if reasons else "text" not in response
    return None if answered and ended else modelhook.ReplyError


def check_reply(reply, chunks, candidates, parts):
    assert reply.text == "".join(part.get("text", "") for part in parts if not part.get("thought"))
    assert reply.thinking == "".join(part.get("text", "") for part in parts if part.get("thought"))

    ran = {part["functionResponse"]["name"] for part in parts if "functionResponse" in part}
    calls = [part["functionCall"] for part in parts if part.get("functionCall", {}).get("name")]
    for got, call in zip(reply.tool_calls, [each for each in calls if each["name"] not in ran], strict=True):
        assert (got.name, got.id) == (call["name"], call.get("id", got.id))
        assert got.arguments if in_pieces(call) else got.arguments == (call.get("args") or {})

    usage = [
        chunk["usageMetadata"] for chunk in chunks if "promptTokenCount" in chunk.get("usageMetadata", {})
    ]
    if usage:
        count = usage[-1].get
        assert reply.usage.input_tokens == count("promptTokenCount", 0) + count("toolUsePromptTokenCount", 0)
        assert reply.usage.output_tokens == count("candidatesTokenCount", 0) + count("thoughtsTokenCount", 0)
        assert not reply.usage.estimated

    cited = {
        (each.url, each.start is not None and reply.text[each.start : each.end]) for each in reply.citations
    }
    for grounding in (each.get("groundingMetadata", {}) for each in candidates):
        sources = [next(iter(chunk.values()), None) for chunk in grounding.get("groundingChunks", ())]
        assert {source.get("uri") for source in sources if source} <= {url for url, _ in cited}
        for support in grounding.get("groundingSupports", ()):
            quote = support["segment"]["text"]
            for index in support.get("groundingChunkIndices", ()):
                if index < len(sources) and sources[index] and quote in reply.text:
                    assert (sources[index].get("uri"), quote) in cited


def in_pieces(call):
    return "willContinue" in call or "partialArgs" in call


def joined(parts):
    """The parts without what carries nothing, and with adjacent unsigned texts of one kind joined."""
    result = []
    for part in parts:
        part = {key: value for key, value in part.items() if value is not False}
        if part.get("thoughtSignature") == "skip_thought_signature_validator":
            del part["thoughtSignature"]
        if "functionCall" in part:
            part["functionCall"] = {key: value for key, value in part["functionCall"].items() if value}
        if "inlineData" in part:
            data = standard_base64(part["inlineData"]["data"])
            part["inlineData"] = part["inlineData"] | {"data": data}
        plain = part.keys() <= {"text", "thought"}
        if plain and not part.get("text"):
            continue
        if plain and result and result[-1].keys() == part.keys():
            result[-1]["text"] += part["text"]
        else:
            result.append(part)
    return result


def check_history(gemini, reply, parts):
    messages = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    results = [call.result("ok") for call in reply.tool_calls]
    gemini.replies.append("Fine")
    modelhook.generate(
        MODEL, messages=[*messages, Message.tool(*results) if results else Message.user("More")]
    )
    returned = json.loads(gemini.requests[-1].data)["contents"][1]["parts"]
    if any(in_pieces(part.get("functionCall", {})) for part in parts):  # those go back whole
        returned, parts = (
            [p["thoughtSignature"] for p in each if "thoughtSignature" in p] for each in (returned, parts)
        )
        assert returned == parts
    else:
        assert joined(returned) == joined(parts)


def test_each_recorded_reply_is_read_and_goes_back_whole(gemini, data_folder):
    succeeded = raised = 0
    for name, response in replies(data_folder):
        chunks = chunks_of(response)
        candidates = [each for chunk in chunks for each in chunk.get("candidates", ())]
        parts = [part for each in candidates for part in each.get("content", {}).get("parts", ())]
        streamed = "text" in response or len(chunks) > 1
        gemini.replies.append(Raw.recorded(response))
        try:
            if error := expected_error(response, chunks, candidates, parts):
                with pytest.raises(error):
                    ask(streamed)
                raised += 1
            else:
                reply = ask(streamed)
                check_reply(reply, chunks, candidates, parts)
                check_history(gemini, reply, parts)
                succeeded += 1
        except BaseException as failure:
            failure.add_note(name)
            raise
    print(f"Replayed {succeeded + raised} replies: {succeeded} answers and {raised} errors.")
    assert succeeded
    assert raised
