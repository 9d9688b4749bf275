"""Scripted model turns, signed and framed the way Google does it."""

import base64
import copy
import io
import json
import re
import uuid
import wave

from . import models
from .ledger import new_token
from .vectors import count_tokens
from .wire import Raw

SERVER_PARTS = {"toolCall", "toolResponse"}
ALWAYS_SIGNED = SERVER_PARTS | {"executableCode", "inlineData"}


def new_id():
    return uuid.uuid4().hex[:8]


def call(name, /, **args):
    """A function call. It gets its id when it is served."""
    return {"functionCall": {"name": name, "args": args}}


def speech(samples):
    """The reply of a speech model: from 3.8 on a WAV file unless it is streamed, and else raw samples."""

    def audio(kind, data):
        return {"inlineData": {"mimeType": kind, "data": base64.b64encode(data).decode()}}

    def reply(request):
        if request.stream or not models.reads_every_word(request.model):
            pieces = [samples[:2], samples[2:]] if request.stream else [samples]
            return [audio("audio/L16;codec=pcm;rate=24000", each) for each in pieces]
        with wave.open(file := io.BytesIO(), "wb") as writer:
            writer.setparams((1, 2, 24000, 0, "NONE", ""))
            writer.writeframes(samples)
        return audio("audio/wav", file.getvalue())

    return reply


def heard(text, **fields):
    """A passage from a transcription model."""
    return {"audioTranscription": {"text": text, **fields}}


def server_tool(tool_type, args=None, response=None):
    """The pair of parts that shows a built-in tool at work."""
    common = {"id": new_id(), "toolType": tool_type}
    return [
        {"toolCall": common | ({"args": args} if args else {})},
        {"toolResponse": common | ({"response": response} if response else {})},
    ]


class Turn:
    """One model reply, made of strings, wire parts or lists of them.

    Other keywords, such as `groundingMetadata`, go on the candidate. `finish=None` leaves the finish reason
    out. `error`, a `Raw.error`, takes the place of the last chunk of a stream, or of a whole reply.
    """

    def __init__(self, *parts, finish="STOP", usage=None, error=None, **candidate):
        flat = [part for each in parts for part in (each if isinstance(each, list) else [each])]
        self.parts = [{"text": part} if isinstance(part, str) else part for part in flat]
        self.finish, self.usage, self.error, self.candidate = finish, usage, error, candidate

    def render(self, request, ledger):
        parts = self._wire_parts(request)
        ledger.record(parts, request)
        ending = self.candidate | ({"finishReason": self.finish} if self.finish else {})
        if self.finish == "CONTINUATION":
            ledger.pause(ending.setdefault("continuationToken", new_token()), request)
        envelope = {"modelVersion": request.model, "responseId": new_id()}
        envelope["usageMetadata"] = self._usage(request) if self.usage is None else self.usage

        def response(parts, extras):
            content = {"role": "model"} | ({"parts": parts} if parts else {})
            return {"candidates": [{"content": content, **extras}], **envelope}

        if not request.stream:
            return self.error or Raw(response(parts, ending))
        extras = [{} for _ in parts[:-1]] + [ending]
        if "urlContextMetadata" in ending:  # Google sends this one on the first chunk only
            extras[0]["urlContextMetadata"] = ending.pop("urlContextMetadata")
        chunks = [response(parts[i : i + 1], each) for i, each in enumerate(extras)]
        if request.query.get("alt") != "sse":
            return Raw([*chunks[:-1], self.error.body] if self.error else chunks)
        if self.error:
            chunks[-1] = json.dumps(self.error.body, indent=2).encode() + b"\n"  # bare, with no prefix
        return Raw.sse(chunks)

    def _wire_parts(self, request):
        parts = [copy.deepcopy(p) for p in self.parts if request.combining or not p.keys() & SERVER_PARTS]
        if request.stream and parts:
            parts = [delta for part in parts for delta in deltas(part)] + [{"text": ""}]
        if models.is_modern(request.model):
            calls = [part for part in parts if "functionCall" in part]
            for part in calls:
                part["functionCall"].setdefault("id", new_id())
            signed = [part for part in parts if part.keys() & ALWAYS_SIGNED] + calls[:1]
            if not calls and self.finish not in (None, "CONTINUATION"):
                signed += parts[-1:]
        else:
            signed = parts[:1] if request.functions else []
        for part in signed:
            part.setdefault("thoughtSignature", new_token())
        return parts

    def _usage(self, request):
        counts = {
            "promptTokenCount": count_tokens(
                [request.body["contents"], request.body.get("systemInstruction")]
            ),
            "thoughtsTokenCount": count_tokens([part for part in self.parts if part.get("thought")]),
            "candidatesTokenCount": count_tokens([part for part in self.parts if not part.get("thought")]),
        }
        counts["promptTokenCount"] += (cached := count_tokens(request.cache))
        counts |= {"totalTokenCount": sum(counts.values()), "cachedContentTokenCount": cached}
        traffic = f"ON_DEMAND_{request.tier.upper()}".removesuffix("_STANDARD")
        tier = {"trafficType": traffic} if request.vertex else {"serviceTier": request.tier}
        return {name: n for name, n in counts.items() if n} | tier


def deltas(part):
    if not part.get("text") or "thoughtSignature" in part:
        return [part]
    return [part | {"text": word} for word in re.findall(r"\S+\s*|\s+", part["text"])]
