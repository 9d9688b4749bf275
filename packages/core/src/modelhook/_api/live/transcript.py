"""A live conversation as messages."""

from dataclasses import replace

from ..._content.messages import Message
from ..._content.parts import Citation, Text, ToolCall, ToolResult


class Transcript:
    """Keeps words and tool calls. Media is left out, since it would grow with the session's length."""

    def __init__(self, messages: list[Message]) -> None:
        self.heard: list[str] = []
        self.said: list[str] = []
        self._messages = messages

    def messages(self) -> list[Message]:
        return self._messages + self._unfinished()

    def add_prompt(self, prompt: Message) -> None:
        self.flush()
        if prompt.text:
            self._messages.append(Message.user([part for part in prompt.parts if isinstance(part, Text)]))

    def add_call(self, call: ToolCall, result: ToolResult, citations: list[Citation]) -> None:
        """A call is kept beside its result, however late that came, so that any model takes the history."""
        self.flush()
        self._messages += Message.model(call), Message("tool", (replace(result, media=()),), tuple(citations))

    def flush(self) -> None:
        self._messages += self._unfinished()
        self.heard.clear()
        self.said.clear()

    def _unfinished(self) -> list[Message]:
        both = Message.user("".join(self.heard).strip()), Message.model("".join(self.said))
        return [message for message in both if message.text]
