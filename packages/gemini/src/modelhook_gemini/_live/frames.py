"""Live's messages from and to the core's. No I/O."""

import re
from collections.abc import Iterator
from itertools import count

from modelhook import (
    Adjustment,
    BlockedError,
    Event,
    Finish,
    LiveSignal,
    MalformedReplyError,
    Media,
    Message,
    ProviderData,
    ReplyError,
    Thinking,
    ToolCall,
    ToolResult,
    UnsupportedError,
)

from .._wire.activity import Activity
from .._wire.citations import citations, merged_grounding
from .._wire.encode import Encoder, Wire, bytes_of
from .._wire.usage import billed_searches, usage_of
from .setup import Setup

_AUDIO_BYTES_A_FRAME = 128 * 1024
_MADE_UP = "unnamed-"
_GOOD_ENDINGS = ("TURN_COMPLETE_REASON_UNSPECIFIED", "NEED_MORE_INPUT")
_NOT_BLOCKED = re.compile(r"MALFORMED_\w+|MAX_REGENERATION_REACHED|\w+_OTHER")
_IMAGE_AGAIN = Adjustment("image_repeated", "Sent the last image again, since typed prompts do not see it.")
_numbers = count(1)


class Writer:
    def __init__(self, setup: Setup, issuer: str, marks_speech: bool) -> None:
        """With `marks_speech`, the server does not detect speech, so its start and end are sent."""
        self.notes = setup.notes
        self._setup = setup
        self._encoder = Encoder(issuer)
        self._marks_speech = marks_speech
        self._speaking = False
        self._image: Media | None = None

    def frames(self, item: Message | Media | ToolResult | LiveSignal) -> Iterator[Wire]:
        if isinstance(item, Media):
            yield from self._streamed(item)
        elif isinstance(item, Message):
            yield from self._prompt(item)
        elif isinstance(item, ToolResult):
            response = self._encoder.function_response(item, ToolCall(item.name))
            if not item.id.startswith(_MADE_UP):
                response["id"] = item.id
            if scheduling := self._setup.scheduling.get(item.name):
                response["scheduling"] = scheduling.upper()
            yield {"toolResponse": {"functionResponses": [response]}}
        elif not self._marks_speech:
            yield {"realtimeInput": {"audioStreamEnd": True}}
        elif self._speaking:
            self._speaking = False
            yield {"realtimeInput": {"activityEnd": {}}}

    def _prompt(self, message: Message) -> Iterator[Wire]:
        speech = [each for each in message.media if each.mime_type.startswith("audio/")]
        parts = [part for part in message.parts if part not in speech]
        if self._image and not message.media:
            parts.insert(0, self._image)
            self.notes.append(_IMAGE_AGAIN)
        self._image = None
        if parts:
            turns = [{"role": "user", "parts": self._encoder.parts(parts)}]
            yield {"clientContent": {"turns": turns, "turnComplete": not speech}}
        for each in speech:
            yield from self._streamed(each)
        if speech:
            yield from self.frames(LiveSignal("audio_end"))

    def _streamed(self, media: Media) -> Iterator[Wire]:
        if media.data is None or not media.mime_type.startswith(("audio/", "image/")):
            raise UnsupportedError(f"Gemini Live streams the bytes of audio and images, not {media!r}.")
        if media.mime_type.startswith("image/"):
            self._image = media
            yield {"realtimeInput": {"video": self._encoder.blob(media.mime_type, media.data)}}
            return
        if self._marks_speech and not self._speaking:
            self._speaking = True
            yield {"realtimeInput": {"activityStart": {}}}
        for start in range(0, len(media.data), _AUDIO_BYTES_A_FRAME):
            piece = media.data[start : start + _AUDIO_BYTES_A_FRAME]
            yield {"realtimeInput": {"audio": self._encoder.blob(media.mime_type, piece)}}


class Reader:
    def __init__(self, issuer: str, *, bills_per_prompt: bool) -> None:
        self._per_prompt = bills_per_prompt
        self._issuer = issuer
        self._texts: list[str] = []
        self._grounding: list[Wire] = []
        self._in_progress = False

    def events(self, frame: Wire) -> Iterator[Event | LiveSignal | ReplyError]:
        content = frame.get("serverContent") or {}
        yield from self._content(content)
        for call in (frame.get("toolCall") or {}).get("functionCalls") or ():
            arguments, call_id = call.get("args"), call.get("id") or f"{_MADE_UP}{next(_numbers)}"
            yield ToolCall(call.get("name", ""), {} if arguments is None else arguments, call_id)
        for call_id in (frame.get("toolCallCancellation") or {}).get("ids") or ():
            yield LiveSignal("cancelled", call_id)
        if content.get("interrupted"):
            yield LiveSignal("interrupted")
        if usage := frame.get("usageMetadata"):
            yield usage_of(usage)
        if content.get("turnComplete") or (self._in_progress and content.get("interactionStatus") == "IDLE"):
            yield from self._ending(content)
        update = frame.get("sessionResumptionUpdate") or {}
        if update.get("newHandle") and update.get("resumable", True):
            yield LiveSignal("handle", update["newHandle"])
        if (notice := frame.get("goAway")) is not None:
            yield LiveSignal("expiring", float(str(notice.get("timeLeft") or 0).removesuffix("s")))

    def _content(self, content: Wire) -> Iterator[Event | LiveSignal]:
        if text := (content.get("inputTranscription") or {}).get("text"):
            yield LiveSignal("heard", text)
        # Code parts are left out: Live runs no code, and uses them only to announce calls and searches.
        for part in (content.get("modelTurn") or {}).get("parts") or ():
            if (blob := part.get("inlineData")) and blob.get("data"):
                kind = blob.get("mimeType", "audio/pcm")
                yield Media(kind + ";rate=24000" * (kind == "audio/pcm"), bytes_of(blob))
            elif part.get("text") and part.get("thought"):
                yield Thinking(part["text"], provider_data=ProviderData(self._issuer, {}))
            elif part.get("text"):
                self._texts.append(part["text"])
                yield part["text"]
        if text := (content.get("outputTranscription") or {}).get("text"):
            self._texts.append(text)
            yield text
        if grounding := content.get("groundingMetadata"):
            self._grounding.append(grounding)

    def sources(self) -> Iterator[Event]:
        """They wait for the end of the reply, since they can come before the words that they support."""
        if self._grounding:
            grounding = merged_grounding(self._grounding)
            yield from Activity(self._issuer, f"search_{next(_numbers)}").from_metadata(grounding, [])
            yield from citations(grounding, ["".join(self._texts)])
            if searches := billed_searches(grounding, (), per_prompt=self._per_prompt):
                yield usage_of({}, searches)
        self._texts, self._grounding = [], []

    def _ending(self, content: Wire) -> Iterator[Event | LiveSignal | ReplyError]:
        status, reason = content.get("interactionStatus"), content.get("turnCompleteReason")
        self._in_progress = status == "IN_PROGRESS"
        if self._in_progress:
            return
        yield from self.sources()
        if not reason or reason in _GOOD_ENDINGS:
            yield Finish(raw=reason)
        elif _NOT_BLOCKED.fullmatch(reason):
            yield MalformedReplyError(
                f"Gemini did not finish its reply ({reason!r}). Ask again.", reason=reason
            )
        else:
            yield BlockedError(f"Gemini blocked the prompt or reply ({reason!r}). Reword it.", reason=reason)
        if status == "IDLE":
            yield LiveSignal("idle")
