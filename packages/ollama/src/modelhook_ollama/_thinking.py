"""The option think, and reasoning that the server leaves in the answer."""

from typing import Any

from modelhook import Adjustment, ConfigError, Event, MalformedReplyError, UnsupportedError, Usage
from modelhook.adapters import ThinkingSplitter

from . import _server
from ._config import Config
from ._known import Known

_USUAL_LEVELS = ("low", "medium", "high", "max")
_ALWAYS = Adjustment("think", "Left out think=False, since the model cannot stop thinking.")
_ASKED = Adjustment("think_check", "Asked one short question, to see whether the model reasons in its text.")
_QUESTION = [
    {"role": "system", "content": "Be brief."},  # takes the place of the model's own
    {"role": "user", "content": "What is 14 times 17? Give only the number."},
]


def check_think(body: dict[str, Any], known: Known) -> list[Adjustment]:
    """Refuses a value that the server would replace with its default."""
    think, values, name = body.get("think"), known.think_values, f"ollama/{body['model']}"
    if think is False and values and False not in values:
        del body["think"]  # so that the server keeps the reasoning apart
        return [_ALWAYS]
    if isinstance(think, str) and think not in (values or _USUAL_LEVELS) and values != [False]:
        allowed = ", ".join(map(repr, values or (True, False, *_USUAL_LEVELS)))
        raise ConfigError(f"{name} has no think level {think!r}. It takes {allowed}.")
    if think and not (any(values) if values else "thinking" in known.features):
        raise UnsupportedError(f"{name} cannot think. Leave out the option think.")
    return []


class Untagged:
    """Reasoning that opens a reply with no tag before it. Until its closing tag, it looks like an answer."""

    def __init__(self, config: Config, known: Known, body: dict[str, Any]) -> None:
        self._config, self._known, self._body = config, known, body
        self._switched_off = body.get("think") is False
        is_json = "format" in body and known.enforces_format
        self._possible = (known.may_think or self._switched_off) and not is_json

    @property
    def expected(self) -> bool:
        return self._possible and self._known.untagged.get(self._switched_off, False)

    @property
    def must_be_known(self) -> bool:
        """With thinking on, the server keeps it apart. In a whole reply, the closing tag mostly tells."""
        return self._switched_off and (self._body["stream"] or not self._tag_would_tell())

    def splitter(self) -> ThinkingSplitter:
        """A whole reply is not delayed by a look for the tag."""
        return ThinkingSplitter(self.expected or (not self._body["stream"] and self._tag_would_tell()))

    async def find_out(self) -> list[Event]:
        """Puts a question to the model, once. The answer takes a few tokens, unless reasoning comes first."""
        known, body = self._known, self._body
        if not (self._possible and known.may_think):
            return []
        async with _server.one_at_a_time(self._config, body["model"]):
            if self._switched_off in known.untagged:
                return []
            # All else stays, since a change in some settings would load the model again.
            asking = {
                name: each for name, each in body.items() if name not in ("tools", "format", "keep_alive")
            }
            options = body["options"] | {"num_predict": 100, "temperature": 0, "stop": known.stops}
            asking |= {"messages": _QUESTION, "stream": False, "options": options}
            answer = await _server.fetch(self._config, "/api/chat", asking)
            message = answer.get("message") or {}
            text = "" if message.get("thinking") else message.get("content") or ""
            ran_on = bool(text) and answer.get("done_reason") == "length" and "think>" not in text
            known.untagged.setdefault(self._switched_off, ran_on or ThinkingSplitter.opens_untagged(text))
        return [_ASKED, Usage(int(answer.get("prompt_eval_count") or 0), int(answer.get("eval_count") or 0))]

    def check(self, text: str, was_held: bool) -> None:
        """Takes note of a model that does it only now and then, so that its later streams are held."""
        if "</think>" in text and self._tag_would_tell() and ThinkingSplitter.opens_untagged(text):
            self._known.untagged[self._switched_off] = True
            if not was_held:
                raise MalformedReplyError(
                    f"ollama/{self._body['model']} reasoned in its answer, and that text was passed on. "
                    "Send the request again: its reasoning is now kept apart."
                )

    def _tag_would_tell(self) -> bool:
        """It would not in a conversation about such tags."""
        return self._possible and not any("think>" in each["content"] for each in self._body["messages"])
