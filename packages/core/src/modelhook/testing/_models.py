"""The checks of a model. They judge structure, never wording, so that a tiny model can pass."""

import asyncio
import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pytest

from .. import plugins
from .._api.embed import embed
from .._api.generate import generate, stream
from .._api.rerank import rerank
from .._base.errors import (
    ConfigError,
    InputError,
    MalformedReplyError,
    NetworkError,
    OutputError,
    ReplyError,
    UnsupportedError,
)
from .._content.messages import Message
from .._content.parts import ToolCall
from .._content.storage import dump_messages, load_messages
from .._engine.reply import Reply
from . import _samples
from ._check import PER_LOOP, RELEASE, Fault, check, leave_early, on_two_loops, require
from ._server import halved_streams
from ._subject import Subject

_EXPORTS = ("init", "Config", "GenerationConfig", "model", "define_model")


class ModelConformance(Subject):
    """Subclass it as `Test...` and set `model`, to a name, a `Model` or a pytest fixture.

    The capabilities say which kind of model it is: chat, image, speech, transcription, embedding or rerank.
    A check of something that is not declared is skipped. The other settings are `config`, `prompt`,
    `attachment`, `tool_prompt` and `connect`.
    """

    @check(f"Export {', '.join(_EXPORTS)} from the module that the entry point names.")
    def test_exports(self) -> None:
        entries = plugins.installed().get(self._model.provider)
        module = plugins.load(entries or pytest.skip("The model is not from an installed package."))
        missing = [name for name in _EXPORTS if not hasattr(module, name)]
        require(not missing, f"The package lacks {', '.join(missing)}.")

    @check('Yield what the capability `gives` declares. An image model declares gives=("image",).')
    def test_reply(self) -> None:
        reply, gives = self._ask(self.prompt), self._can.gives
        given = {each.mime_type.partition("/")[0] for each in reply.media} & {"image", "audio", "video"}
        if reply.text.strip():
            given.add("text")
        require(given <= {*gives}, f"The reply holds {' and '.join(sorted(given))}, and gives is {gives}.")
        silence = self._can.needs_media and self.attachment is None and "text" in gives
        require(given or silence, f"The reply has no {' or '.join(gives)}.")

    @check(
        "In Usage, output includes thinking, and input includes cached tokens. Set `cost` if you declare it."
    )
    def test_usage(self) -> None:
        used = self._ask(self.prompt).usage
        cached = used.cached_tokens + used.cache_write_tokens
        sound = 0 <= used.thinking_tokens <= used.output_tokens and 0 <= cached <= used.input_tokens
        require(sound, f"The token counts do not add up: {used}.")
        require(used.cost is not None or not self._can.reports_cost, "reports_cost is on, and no cost came.")

    @check("Whatever request.stream is, yield each piece of text once, one Usage and the same provider data.")
    def test_streaming(self) -> None:
        self._both_ways(self.prompt)

    @check("Raise IncompleteReplyError when a stream ends before the service has said that it is done.")
    def test_cut_stream(self) -> None:
        whole = self._ask(self.prompt)
        with halved_streams() as lost, suppress(ReplyError, NetworkError):
            half = self._streamed(self.prompt, attempts=1)
            same = (half.text, half.media) == (whole.text, whole.media)
            require(not lost or same, f"Half a stream, {half.text!r}, passed for the whole reply.")
        if not lost:
            pytest.skip("The plugin read no stream of several values with modelhook.http.")

    @check("Send every message in request.messages, not only the last.")
    def test_history(self) -> None:
        self._needs("multiturn")
        earlier = [Message.user("My name is Ada, and I live in Oslo."), Message.model("Hello, Ada.")]
        self._arrives(
            "history", self._ask("What is my name?", messages=earlier), self._ask("What is my name?")
        )

    @check("Send the messages whose role is system, or use modelhook.adapters.with_system_role.")
    def test_system_role(self) -> None:
        self._needs("system_role")
        instructed = self._ask(self.prompt, system="Always answer in French, in one short sentence.")
        self._arrives("system message", instructed, self._ask(self.prompt))

    @check("Send each message's Media parts, or declare only the types that you send.")
    def test_media(self) -> None:
        self._needs("media")
        if self._can.needs_media:
            pytest.skip("Every other check sends this model an attachment.")
        media = self._attachment(self._can.media)
        self._arrives("attachment", self._ask(["What is this?", media]), self._ask("What is this?"))

    @check("Send request.tools unchanged. Yield one ToolCall for each call, once its arguments are complete.")
    def test_tool_calls(self) -> None:
        self._needs("tools")
        tool = _samples.weather_tool()
        choice = "required" if self._can.tool_choice else "auto"
        reply = self._both_ways(self.tool_prompt, tools=[tool], tool_choice=choice)
        require(tool == _samples.weather_tool(), "The plugin changed the caller's tool.")
        if not reply.tool_calls:
            return self._arrives("tool", reply, self._ask(self.tool_prompt))
        for call in reply.tool_calls:
            require(call.name == tool.name and call.arguments, f"The call is incomplete: {call}.")
        results = Message.tool(*(call.result("Sunny") for call in reply.tool_calls))
        self._ask(messages=[*_reloaded(reply), results], tools=[tool])

    @check("Send every ToolCall and ToolResult in the history, paired by id, whichever provider made them.")
    def test_tool_results(self) -> None:
        self._needs("tools")
        calls = [ToolCall("get_weather", {"city": city}, f"call_{city}") for city in ("Paris", "Rome")]
        asked = [Message.user("What is the weather in Paris and in Rome?"), Message.model(*calls)]
        short, long = "Sunny", "Heavy snow and a strong north wind until late in the evening"
        base, *others = (
            self._ask(
                messages=[*asked, Message.tool(*map(ToolCall.result, calls, results))],
                tools=[_samples.weather_tool()],
            )
            for results in [(short, short), (long, short), (short, long)]
        )
        for call, reply in zip(calls, others, strict=True):
            self._arrives(f"result of {call.id}", reply, base)

    @check('Send request.tool_choice: "required", "none" or the name of a tool.', MalformedReplyError)
    def test_tool_choice(self) -> None:
        self._needs("tool_choice")
        tool = _samples.weather_tool()
        self._ask(self.prompt, tools=[tool], tool_choice=tool.name)  # the core raises if it is not followed
        self._ask(self.tool_prompt, tools=[tool], tool_choice="none")

    @check(
        "Send a copy of request.output_schema with its $defs, or use adapters.with_output_schema. "
        f"A stand-in for the service can answer {_samples.NESTED_ANSWER}.",
        OutputError,
    )
    def test_output_schema(self) -> None:
        self._needs("output_schema")
        schema = _samples.nested_schema()
        self._ask(_samples.NESTED_ANSWER, output=schema, output_retries=0)
        require(schema == _samples.nested_schema(), "The plugin changed the caller's schema.")

    @check('Honour max_output_tokens and yield Finish("length"), or raise UnsupportedError.')
    def test_length_limit(self) -> None:
        self._needs_to_chat()
        try:
            reply = self._ask("Count from one to twenty in words.", config={"max_output_tokens": 1})
        except (UnsupportedError, ConfigError):
            return
        except ReplyError as error:  # a model may spend the limit on thinking
            return require(error.reason == "length", str(error))
        require(reply.finish_reason == "length", f"With a limit of 1 token, {reply.text!r} ended as a stop.")

    @check("Honour stop_sequences, leaving the sequence out of the text, or raise UnsupportedError.")
    def test_stop_sequences(self) -> None:
        self._needs_to_chat()
        first, *rest = self._ask(self.prompt).text.split() or [""]
        later = [word for word in rest if word not in first]
        stop = later[-1] if later else pytest.skip("The reply to `prompt` is too short to stop early.")
        try:
            text = self._ask(self.prompt, config={"stop_sequences": [stop]}).text
        except (UnsupportedError, ConfigError):
            return
        require(stop not in text, f"The reply {text!r} holds the stop sequence {stop!r}.")

    @check("Keep only JSON data in parts and ProviderData: no bytes, tuples or SDK objects.")
    def test_save_and_load(self) -> None:
        messages = _reloaded(self._ask(self.prompt))
        if self._can.multiturn:
            self._ask("And of Italy?", messages=messages)

    @check(PER_LOOP)
    def test_event_loops(self) -> None:
        on_two_loops(lambda: self._plain_call(self._model))

    @check(RELEASE)
    def test_early_exit(self) -> None:
        options = self._options()
        asyncio.run(leave_early(self._model, self._fitted(self.prompt), **options))

    @check("Give define_model an embedder= that returns one vector for each of request.inputs, in order.")
    def test_embeddings(self) -> None:
        self._needs("embed")
        self._embeds(*_samples.TEXTS)

    @check(
        "Embed every item of request.inputs, in order. request.texts leaves the media out.",
        MalformedReplyError,
    )
    def test_embedded_media(self) -> None:
        self._needs("embed_media")
        self._embeds(self._attachment(self._can.embed_media), _samples.TEXTS[0])

    @check("Return one score for each of request.documents, in their order, with higher for better.")
    def test_rerank(self) -> None:
        self._needs("rerank")
        for documents in _samples.TEXTS, _samples.TEXTS[::-1]:
            best = rerank(self._model, _samples.TEXTS[0], documents)[0].document
            require(best == _samples.TEXTS[0], f"{best!r} came above a document that equals the query.")

    def _embeds(self, one: Any, other: Any) -> None:
        first, second = embed(self._model, [one, other])
        [alone] = embed(self._model, [one])
        require(len(first) == len(second) == len(alone), "The vectors differ in length.")
        require(math.dist(alone, first) < math.dist(alone, second), "An input got another's vector.")

    def _needs_to_chat(self) -> None:
        if self._can.needs_media or "text" not in self._can.gives:
            pytest.skip(f"{self._model.id} does not answer text with text.")

    def _ask(self, prompt: Any = None, config: Mapping[str, Any] | None = None, **options: Any) -> Reply[Any]:
        return generate(self._model, self._fitted(prompt), **self._options(config), **options)

    def _streamed(self, prompt: Any, attempts: int = 2, **options: Any) -> Reply[Any]:
        with stream(self._model, self._fitted(prompt), **self._options(None, attempts), **options) as chunks:
            list(chunks)
        return chunks.response

    def _both_ways(self, prompt: str, **options: Any) -> Reply[Any]:
        """The streamed reply. It may differ from the whole one only if the model varies by itself."""
        seen = []
        for _ in range(2):
            reply = self._streamed(prompt, **options)
            streamed, whole = _summary(reply), _summary(self._ask(prompt, **options))
            seen.append({key: (streamed[key], whole[key]) for key in whole if streamed[key] != whole[key]})
            if not seen[-1]:
                return reply
        for key, (one, other) in seen[0].items():
            require(seen[1].get(key) != (one, other), f"The {key}: {one!r} streamed, but {other!r} whole.")
        return reply

    def _arrives(self, what: str, given: Reply[Any], withheld: Reply[Any]) -> None:
        """What reaches a model changes its reply, or at least its count of input tokens."""
        if (_summary(given), given.media) == (_summary(withheld), withheld.media):
            if given.usage.estimated or not given.usage.input_tokens:
                pytest.skip(f"Without Usage, there is no telling whether the model got the {what}.")
            raise Fault(f"The {what} changed neither the reply nor the count of input tokens.")


def _summary(reply: Reply[Any]) -> dict[str, Any]:
    return {
        "text": reply.text,
        "tool calls": [(call.name, call.arguments) for call in reply.tool_calls],
        "media types": {each.mime_type for each in reply.media},
        "finish reason": reply.finish_reason,
        "input tokens": 0 if reply.usage.estimated else reply.usage.input_tokens,
        "presence of provider data": any(part.provider_data for part in reply.parts),
    }


def _reloaded(reply: Reply[Any]) -> list[Message]:
    try:
        messages = load_messages(dump_messages(reply.messages))
    except InputError as error:
        raise Fault(str(error)) from None
    require(messages == reply.messages, "The conversation changed when it was saved and loaded.")
    return messages
