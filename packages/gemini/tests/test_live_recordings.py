"""Replays recordings of real Live sessions. The caller does what the recorded client did."""

import base64
import json

from gemini_standin.fields import standard_base64
from live_standin import DONE, camel, kind_of

import modelhook
from modelhook import Media, Message

_WAITED_FOR = ("prompt", "result")


def _moves(frames):
    """The server's script, the caller's prompts and history, and each tool's recorded results."""
    script, prompts, history, answers = [], [], [], {}
    for frame in frames[2:]:
        if frame["direction"] == "received":
            script.append(frame["data"])
            continue
        sent = camel(frame["data"])
        kind, [body] = kind_of(sent), sent.values()
        if kind in ("prompt", "context"):
            turns = [
                Message(each["role"], (modelhook.Text(each["parts"][0]["text"]),)) for each in body["turns"]
            ]
            (prompts if kind == "prompt" else history).extend(turns)
        elif kind == "text":
            kind = "prompt"
            prompts.append(Message.user(body["text"]))
        elif kind in ("audio", "mediaChunks"):
            blob = body["audio"] if kind == "audio" else body[kind][0]
            piece = Media(blob["mimeType"], base64.b64decode(standard_base64(blob["data"])))
            earlier = prompts.pop().parts if prompts and prompts[-1].media else ()
            prompts.append(Message.user(earlier, piece))
            script.append("audio")
        elif kind == "result":
            answers |= {each["id"]: each for each in body["functionResponses"] if "id" in each}
            if not answers:  # the recorded client answered a call that was never made
                kind = "prompt"
                prompts.append(Message.user("Hi"))
        if kind in _WAITED_FOR:
            script.append(kind)
    return script, prompts, history, answers


def _expected(script):
    frames = [frame for frame in script if isinstance(frame, dict)]
    words, speech = "", b""
    for content in (frame.get("serverContent", {}) for frame in frames):
        for part in content.get("modelTurn", {}).get("parts", ()):
            words += "" if part.get("thought") else part.get("text", "")
            speech += base64.b64decode(part.get("inlineData", {}).get("data", ""))
        words += content.get("outputTranscription", {}).get("text", "")
    heard = "".join(
        each.get("serverContent", {}).get("inputTranscription", {}).get("text", "") for each in frames
    )
    tokens = sum(frame.get("usageMetadata", {}).get("promptTokenCount", 0) for frame in frames)
    return words, speech, heard, tokens


async def _replay(recording, server):
    setup = camel(recording["frames"][0]["data"])["setup"]
    script, prompts, history, answers = _moves(recording["frames"])
    expected = _expected(script)
    if "toolCall" in script[-1]:  # some recordings stop in the middle of a turn
        script += ["result", DONE, DONE]
    elif not script[-1].get("serverContent", {}).get("turnComplete"):
        script.append(DONE)
    server.play(script)

    def answer(context: modelhook.ToolContext, **arguments):
        return answers[context.call.id]["response"]["output"] if answers else None

    names = [each["name"] for tool in setup.get("tools", ()) for each in tool.get("functionDeclarations", ())]
    options = {
        "tools": [modelhook.Tool(name, function=answer) for name in names],
        "config": {"response_modalities": setup.get("generationConfig", {}).get("responseModalities")},
    }
    chunks = []
    async with modelhook.live(
        f"gemini/{recording['models'][0]}", messages=history, timeout=20, **options
    ) as live:
        for prompt in prompts:
            await live.send(prompt.parts)
            chunks += [chunk async for chunk in live.turn()]
    words, heard = "".join(each.text for each in chunks), "".join(each.heard for each in chunks)
    assert (words, b"".join(each.audio for each in chunks), heard, live.usage.input_tokens) == expected
    assert not answers or server.peers[-1].results == list(answers.values())


async def test_every_recorded_session_gives_its_words_speech_usage_and_results(gemini_live, data_folder):
    replayed = 0
    for path in sorted((data_folder / "gemini-recordings").glob("*.json")):
        if "frames" in (recording := json.loads(path.read_bytes())):
            print(path.name)
            await _replay(recording, gemini_live)
            replayed += 1
    assert replayed
