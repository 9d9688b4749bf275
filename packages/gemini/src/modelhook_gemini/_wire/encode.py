"""Messages as Gemini's contents. No I/O.

A part's provider data holds, under "wire", whatever Gemini sent that the part itself has no room for.
"""

import base64
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from pydantic_core import to_json

from modelhook import Adjustment, Media, Message, Part, Text, Thinking, ToolCall, ToolResult

Wire = dict[str, Any]

FLAG = "safety_decision"
PLACEHOLDER = "skip_thought_signature_validator"
_PLACEHOLDER = Adjustment(
    "placeholder_signature", "Gave a placeholder signature to tool calls that this backend did not sign."
)
_FOREIGN = Adjustment("foreign_history", "Left out the thinking and built-in tool steps of another provider.")
_REFUSED = Adjustment("refused_history", "Left out built-in tool steps that this model refuses as history.")
_LATE_SYSTEM = Adjustment("system_moved", "Moved a system message to the start, where Gemini takes them.")


def asks_approval(flag: object) -> bool:
    """Any other safety decision means that the call may not run at all."""
    return isinstance(flag, dict) and flag.get("decision") == "require_confirmation"


def bytes_of(blob: Wire) -> bytes:
    """The data of an `inlineData`, which JSON may carry in either alphabet, padded or not."""
    text = blob["data"].replace("-", "+").replace("_", "/")
    return base64.b64decode(text + "=" * (-len(text) % 4))


class Encoder:
    """Encodes a conversation for one backend, and collects the changes that it had to make in `notes`.

    `is_action` tells the functions that the server declares itself. `uploads` gives the URI of media, by
    `id()`, that goes by reference. A model that `signs` demands a signature on each turn's first call, and
    one that `takes_steps` takes the steps of built-in tools as history.
    """

    def __init__(
        self,
        issuer: str,
        *,
        signs: bool = True,
        takes_steps: bool = True,
        is_action: Callable[[str], bool] = lambda name: False,
        uploads: Mapping[int, str] | None = None,
        as_base64: Callable[[bytes], Any] = lambda data: base64.b64encode(data).decode(),
    ) -> None:
        self.notes: dict[Adjustment, None] = {}
        self._issuer = issuer
        self._signs = signs
        self._takes_steps = takes_steps
        self._is_action = is_action
        self._uploads = uploads or {}
        self._as_base64 = as_base64
        self._calls: dict[str, ToolCall] = {}

    def conversation(self, messages: Sequence[Message]) -> Wire:
        """The `contents`, and the `systemInstruction` if there is one."""
        contents: list[Wire] = []
        system: list[Wire] = []
        previous = ""
        for message in messages:
            first, role = message.parts[0], message.role
            if len(message.parts) == 1 and type(first) is Text and first.text and not first.provider_data:
                parts: list[Wire] = [{"text": first.text}]
            elif not (parts := self.parts(message.parts)):
                continue
            if role == "system":
                system += parts
                if contents:
                    self.notes[_LATE_SYSTEM] = None
                continue
            if role == previous == "model":  # a call must come straight after a user's turn
                contents[-1]["parts"] += parts
            else:
                contents.append({"role": "model" if role == "model" else "user", "parts": parts})
            previous = role
        return (
            {"systemInstruction": {"parts": system}, "contents": contents}
            if system
            else {"contents": contents}
        )

    def parts(self, parts: Sequence[Part]) -> list[Wire]:
        encoded = []
        signed = False
        for part in parts:
            if wire := self._part(part):
                signed = signed or ("functionCall" in wire and bool(wire.get("thoughtSignature")))
                # A foreign call needs one for an old model too, since Google may route its name to a new one.
                if not signed and type(part) is ToolCall and (self._signs or not part.data_for(self._issuer)):
                    signed = True
                    wire["thoughtSignature"] = PLACEHOLDER
                    self.notes[_PLACEHOLDER] = None
                encoded.append(wire)
        return encoded

    def _part(self, part: Part) -> Wire | None:
        data = part.data_for(self._issuer)
        kept: Wire = data.get("wire", {}) if data else {}
        if isinstance(part, Text):
            return {"text": part.text, **kept} if part.text or kept else None
        if isinstance(part, ToolCall):
            self._calls[part.id] = part
            call = {"name": part.name, "args": part.arguments, **kept.get("functionCall", {})}
            return {**kept, "functionCall": call}
        if isinstance(part, ToolResult):
            answered = self._calls.get(part.id) or ToolCall(part.name)
            return {"functionResponse": self.function_response(part, answered)}
        if isinstance(part, Media):
            [(kind, payload)] = self.media(part).items()
            return {**kept, kind: payload | kept.get(kind, {})}
        if data is None:
            self.notes[_FOREIGN] = None
        elif isinstance(part, Thinking):
            return {"text": part.text, "thought": True, **kept}
        elif self._is_refused(kept):
            self.notes[_REFUSED] = None
        else:
            return kept
        return None

    def _is_refused(self, wire: Wire) -> bool:
        if step := wire.get("toolCall") or wire.get("toolResponse"):
            return not self._takes_steps or step.get("toolType") == "MEDIA_PROCESSING"
        # Vertex AI reports the same media processing as a bare signature.
        return self._issuer.endswith("/vertex") and wire.keys() == {"thoughtSignature"}

    def media(self, media: Media) -> Wire:
        if media.data is None or id(media) in self._uploads:
            kind = {"mimeType": media.mime_type} if media.mime_type else {}
            return {"fileData": {"fileUri": media.url or self._uploads[id(media)], **kind}}
        return {"inlineData": self.blob(media.mime_type, media.data)}

    def blob(self, mime_type: str, data: bytes) -> Wire:
        return {"mimeType": mime_type, "data": self._as_base64(data)}

    def function_response(self, result: ToolResult, call: ToolCall) -> Wire:
        """The answer to a call. It has an id only if the server gave the call one."""
        data = call.data_for(self._issuer) or {}
        content, media = result.content, result.media
        if isinstance(content, dict | list) and b'"$ref":' in (text := to_json(content)):
            content = text.decode()  # Gemini would take the key for a pointer to an attachment
        is_action = data.get("action") or self._is_action(call.name)
        if is_action and isinstance(content, dict) and (not result.is_error or "error" in content):
            response = dict(content)
        else:
            response = {"error" if result.is_error else "output": content}
        sent = data.get("wire", {}).get("functionCall", {})
        if FLAG in (call.arguments if is_action else sent.get("args", ())):
            response["safety_acknowledgement"] = result.approved is True
            media = media if result.approved is not False else ()
        answer = {"name": result.name, "response": response}
        if given_id := sent.get("id"):
            answer["id"] = given_id
        if media:
            answer["parts"] = [self.media(each) for each in media]
        return answer
