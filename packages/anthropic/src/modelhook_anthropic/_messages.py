"""A conversation as the turns of the Messages API. No I/O."""

from collections.abc import Callable, Mapping, Sequence

from modelhook import (
    Adjustment,
    Media,
    Message,
    Opaque,
    Part,
    ServerToolCall,
    ServerToolResult,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    UnsupportedError,
    http,
)

from ._config import Json, given

_FOREIGN = Adjustment("foreign_history", "Left out thinking or tool steps that this server did not write.")
_UNFINISHED = Adjustment("refused_history", "Left out a built-in tool call that never got its result.")
_LATE_SYSTEM = Adjustment("system_moved", "Moved a system message to the start, where Anthropic takes them.")


class Conversation:
    """`aliases` has, for each tool, the parameters that go out under another name."""

    def __init__(
        self, messages: Sequence[Message], issuer: str, cite: bool, aliases: Mapping[str, Mapping[str, str]]
    ) -> None:
        self.system: list[Json] = []
        self.turns: list[Json] = []
        self.notes: list[Adjustment] = []
        self.container: str | None = None
        """The sandbox that the conversation last used."""
        self._messages, self._issuer, self._cite, self._aliases = messages, issuer, cite, aliases
        self._answered: set[str] | None = None
        for message in messages:
            self._add(message)

    def _blocks(self, message: Message) -> list[Json]:
        parts = message.parts
        if len(parts) == 1 and type(only := parts[0]) is Text and only.provider_data is None:  # as most are
            return [{"type": "text", "text": only.text}] if only.text.strip() else []
        blocks: list[Json] = []
        for at, part in enumerate(parts):
            if type(part) is not Text:
                if block := self._block(part, message):
                    blocks.append(block)
            elif part.text:
                after = parts[at + 1] if at + 1 < len(parts) else None
                closing = after if type(after) is Text and not after.text else part
                _add_text(blocks, part.text, closing.data_for(self._issuer))
        return blocks

    def _add(self, message: Message) -> None:
        blocks = self._blocks(message)
        if len(blocks) == 1 and _is_blank(blocks[0]):
            return
        role = "assistant" if message.role == "model" else "user"
        if message.role == "system":
            self.system += blocks
            if self.turns:
                self.notes.append(_LATE_SYSTEM)
        elif self.turns and self.turns[-1]["role"] == role:
            self.turns[-1]["content"] += blocks
        elif blocks:
            self.turns.append({"role": role, "content": blocks})

    def _block(self, part: Part, message: Message) -> Json | None:
        data = part.data_for(self._issuer) or {}
        if type(part) is ToolCall:
            arguments = renamed(part.arguments, self._aliases.get(part.name))
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments, **data}
        if type(part) is ToolResult:
            return self._result(part)
        if type(part) is Media:
            if message.role == "model":
                raise UnsupportedError(
                    "Anthropic takes no media in a model's turn. Move it to a user message."
                )
            return self._media(part)
        if type(part) is Thinking and "signature" in data:
            return {"type": "thinking", "thinking": part.text, **data}
        if type(part) is ServerToolCall and not message.tool_calls and data and not self._is_answered(part):
            self.notes.append(_UNFINISHED)
        elif "block" in data:
            return dict(data["block"])
        elif type(part) is Opaque and data:
            self.container = data.get("container", self.container)
            if data.get("earlier_thinking_refused"):
                self.turns = without_thinking(self.turns)
        else:
            self.notes.append(_FOREIGN)
        return None

    def _is_answered(self, call: ServerToolCall) -> bool:
        if self._answered is None:
            parts = [part for message in self._messages for part in message.parts]
            self._answered = {part.id for part in parts if type(part) is ServerToolResult}
        return call.id in self._answered

    def _result(self, result: ToolResult) -> Json:
        block: Json = {"type": "tool_result", "tool_use_id": result.id, "content": result.text}
        if result.media:
            block["content"] = []
            if result.content is not None or result.is_error:
                _add_text(block["content"], result.text)
            block["content"] += map(self._media, result.media)
        return {**block, "is_error": True} if result.is_error else block

    def _media(self, media: Media) -> Json:
        kind = media.mime_type.partition(";")[0].strip().lower()
        if media.url is not None:
            if media.url.lower().startswith("gs:") or kind.startswith("text/"):
                raise UnsupportedError(
                    "Anthropic fetches only images and PDFs, from https:// and http:// URLs. Pass the bytes, "
                    'or put the URL in the prompt with tools=["url_context"].'
                )
            source: Json = {"type": "url", "url": media.url}
        elif media.is_text:
            source = {"type": "text", "media_type": "text/plain", "data": media.read_text()}
        else:
            source = {"type": "base64", "media_type": kind, "data": http.Base64(media.data or b"")}
        if not kind or kind.startswith("image/"):
            return {"type": "image", "source": source}
        citations = {"enabled": True} if self._cite else None
        return given(type="document", source=source, title=media.name or None, citations=citations)


def _add_text(blocks: list[Json], text: str, data: Json | None = None) -> None:
    """Anthropic may refuse a block of white space that it did not write, so that joins the text before."""
    if data or text.strip():
        blocks.append({"type": "text", "text": text, **(data or {})})
    elif blocks and blocks[-1]["type"] == "text":
        blocks[-1]["text"] += text


def _is_blank(block: Json) -> bool:
    return block["type"] == "text" and not block["text"].strip()


def renamed(arguments: Json, names: Mapping[str, str] | None) -> Json:
    return {names.get(key, key): value for key, value in arguments.items()} if names else arguments


def without_thinking(turns: list[Json]) -> list[Json]:
    return _without(turns, lambda block: block["type"].endswith("thinking"))


def without_blanks(turns: list[Json]) -> list[Json]:
    return _without(turns, _is_blank)


def _without(turns: list[Json], unwanted: Callable[[Json], bool]) -> list[Json]:
    kept = [{**turn, "content": [each for each in turn["content"] if not unwanted(each)]} for turn in turns]
    return [turn for turn in kept if turn["content"]]


def without_citations(turns: list[Json]) -> list[Json]:
    def plain(block: Json) -> Json:
        return {"type": "text", "text": block["text"]} if block["type"] == "text" else block

    return [{**turn, "content": list(map(plain, turn["content"]))} for turn in turns]
