"""The checks of a model. They judge structure, never wording, so that a tiny model can pass."""

import asyncio
import math
import traceback
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pytest

from .._api.embed import embed
from .._api.generate import agenerate, astream, generate, stream
from .._base.errors import (
    AuthError,
    ConfigError,
    ModelhookError,
    NetworkError,
    ProviderError,
    RateLimitError,
    ReplyError,
    UnsupportedError,
)
from .._content.messages import Message
from .._content.parts import ToolCall
from .._content.storage import dump_messages, load_messages
from .._engine.middleware import Retry
from .._engine.reply import Reply
from .._models import plugins as _plugins
from .._models.capabilities import accepts
from .._models.model import Model
from .._models.registry import as_model
from . import _samples
from ._check import Fault, check, in_one_line, require
from ._server import Failure, failing_server, halved_streams

_KEY = "conformance-key-7f3a9c"
_EXPORTS = ("init", "Config", "GenerationConfig", "model", "define_model")
_ERRORS = {
    401: AuthError,
    429: RateLimitError,
    503: ProviderError,
    "drop": NetworkError,
    "garbage": ReplyError,
}


class ModelConformance:
    """Subclass it as `Test...` and set `model`. A check of a capability that is not declared is skipped."""

    model: Any = None
    """A name or a `Model`, or a pytest fixture that returns one."""
    config: Mapping[str, Any] = {}
    """The options of every call."""
    prompt = "What is the capital of France?"
    tool_prompt = "What is the weather in Paris? Use the get_weather tool."

    def connect(self, url: str, key: str) -> Model:
        """For an HTTP provider: return the model, set up for this server and key in a new `Registry`."""
        pytest.skip("Define connect(url, key) to have HTTP failures checked.")

    @pytest.fixture(autouse=True)
    def _find_model(self, request: pytest.FixtureRequest) -> None:
        given = self.model if isinstance(self.model, str | Model) else request.getfixturevalue("model")
        with in_one_line():
            self._model = as_model(given, None)
            self._can = asyncio.run(self._model.resolve_capabilities())

    @check(f"Export {', '.join(_EXPORTS)} from the module that the entry point names.")
    def test_exports(self) -> None:
        entries = _plugins.installed(_plugins.PLUGINS).get(self._model.provider)
        module = _plugins.load(entries or pytest.skip("The model is not from an installed package."))
        missing = [name for name in _EXPORTS if not hasattr(module, name)]
        require(not missing, f"The package lacks {', '.join(missing)}.")

    @check("Yield the answer as text. In Usage, output includes thinking and input includes cached tokens.")
    def test_reply(self) -> None:
        reply = self._ask(self.prompt)
        used = reply.usage
        require(reply.text.strip(), "The reply has no text.")
        sound = (
            0 <= used.thinking_tokens <= used.output_tokens and 0 <= used.cached_tokens <= used.input_tokens
        )
        require(sound, f"The token counts do not add up: {used}.")

    @check("Whatever request.stream is, yield each piece of text once, one Usage and the same provider data.")
    def test_streaming(self) -> None:
        self._both_ways(self.prompt)

    @check("Raise IncompleteReplyError when a stream ends before the service has said that it is done.")
    def test_cut_stream(self) -> None:
        whole = self._ask(self.prompt).text
        with halved_streams() as lost, suppress(ReplyError, NetworkError):
            with stream(self._model, self.prompt, **self._options(attempts=1)) as chunks:
                text = "".join(chunk.text for chunk in chunks)
            require(not lost or text == whole, f"Half a stream, {text!r}, passed for the whole reply.")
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
        taken = [each for each in _samples.media() if accepts(self._can.media, each.mime_type)]
        media = taken[0] if taken else pytest.skip("The kit has no sample of a declared media type.")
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

    @check('Send request.tool_choice: "required", "none" or the name of a tool.')
    def test_tool_choice(self) -> None:
        self._needs("tool_choice")
        tool = _samples.weather_tool()
        self._ask(self.prompt, tools=[tool], tool_choice=tool.name)  # the core raises if it is not followed
        self._ask(self.tool_prompt, tools=[tool], tool_choice="none")

    @check(
        "Send a copy of request.output_schema with its $defs, or use adapters.with_output_schema. "
        f"A stand-in for the service can answer {_samples.NESTED_ANSWER}."
    )
    def test_output_schema(self) -> None:
        self._needs("output_schema")
        schema = _samples.nested_schema()
        self._ask(_samples.NESTED_ANSWER, output=schema, output_retries=0)
        require(schema == _samples.nested_schema(), "The plugin changed the caller's schema.")

    @check('Honour max_output_tokens and yield Finish("length"), or raise UnsupportedError.')
    def test_length_limit(self) -> None:
        try:
            reply = self._ask("Count from one to twenty in words.", config={"max_output_tokens": 1})
        except (UnsupportedError, ConfigError):
            return
        except ReplyError as error:  # a model may spend the limit on thinking
            return require(error.reason == "length", str(error))
        require(reply.finish_reason == "length", f"With a limit of 1 token, {reply.text!r} ended as a stop.")

    @check("Honour stop_sequences, leaving the sequence out of the text, or raise UnsupportedError.")
    def test_stop_sequences(self) -> None:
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

    @check("Keep no client, lock or task from one call to the next, unless there is one for each loop.")
    def test_event_loops(self) -> None:
        for _ in range(2):
            asyncio.run(agenerate(self._model, self.prompt, **self._options()))

    @check("Release what a call holds in `finally` or `async with`, and cancel the tasks that it started.")
    def test_early_exit(self) -> None:
        async def leave() -> None:
            async with astream(self._model, self.prompt, **self._options()) as chunks:
                async for _ in chunks:
                    break
            if tasks := asyncio.all_tasks() - {asyncio.current_task()}:
                _, running = await asyncio.wait(tasks, timeout=1)
                require(not running, f"Tasks outlived a stream that was left early: {running}.")
            await agenerate(self._model, self.prompt, **self._options())

        asyncio.run(leave())

    @check("Give define_model an embedder= that returns one vector for each of request.texts, in order.")
    def test_embeddings(self) -> None:
        self._needs("embed")
        texts = ["The cat sat on the mat.", "Interest rates rose in March."]
        first, second = embed(self._model, texts)
        [alone] = embed(self._model, texts[:1])
        require(len(first) == len(second) == len(alone), "The vectors differ in length.")
        require(math.dist(alone, first) < math.dist(alone, second), "A text got another's vector.")

    @pytest.mark.parametrize("failure", _ERRORS)
    @check("Send requests with modelhook.http.request, or raise the same errors as it does.")
    def test_error_types(self, failure: Failure) -> None:
        error, _ = self._failing(failure)
        wanted = _ERRORS[failure]
        require(isinstance(error, wanted), f"Expected {wanted.__name__} for {failure}, but got {error!r}.")
        require(error.retryable == (failure != 401), f"For {failure}, retryable is {error.retryable}.")

    @check("Send the key in a header, pass it to http.request as secret=, and give its field repr=False.")
    def test_key_stays_secret(self) -> None:
        error, shown = self._failing(401)
        shown["error"] = "".join(traceback.format_exception(error)) + repr(vars(error))
        for place, text in shown.items():
            require(_KEY not in text, f"The key shows in the {place}.")

    @check("Never block in an async generator, and close the response when the call is cancelled.")
    def test_cancellation(self) -> None:
        async def cancel() -> None:
            call = asyncio.create_task(agenerate(model, self.prompt, **self._options()))
            await asyncio.to_thread(server.asked.wait, 30)
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)
            await asyncio.to_thread(server.shutdown)  # before the loop's end closes what was left open
            require(call.cancelled() and not server.kept_waiting, "A cancelled call kept its connection.")

        with failing_server("silence") as server:
            model = self.connect(server.url, _KEY)
            asyncio.run(cancel())

    def _needs(self, capability: str) -> None:
        if not getattr(self._can, capability):
            pytest.skip(f"{self._model.id} does not declare {capability}.")

    def _options(self, config: Mapping[str, Any] | None = None, attempts: int = 2) -> dict[str, Any]:
        if self._model.generate is None:
            pytest.skip(f"{self._model.id} does not generate replies.")
        return {"config": {**self.config, **(config or {})}, "middleware": [Retry(attempts)], "timeout": 300}

    def _ask(self, prompt: Any = None, config: Mapping[str, Any] | None = None, **options: Any) -> Reply[Any]:
        return generate(self._model, prompt, **self._options(config), **options)

    def _both_ways(self, prompt: str, **options: Any) -> Reply[Any]:
        """The streamed reply. It may differ from the whole one only if the model varies by itself."""
        seen = []
        for _ in range(2):
            with stream(self._model, prompt, **self._options(), **options) as chunks:
                list(chunks)
            streamed, whole = _summary(chunks.response), _summary(self._ask(prompt, **options))
            seen.append({key: (streamed[key], whole[key]) for key in whole if streamed[key] != whole[key]})
            if not seen[-1]:
                return chunks.response
        for key, (one, other) in seen[0].items():
            require(seen[1].get(key) != (one, other), f"The {key}: {one!r} streamed, but {other!r} whole.")
        return chunks.response

    def _arrives(self, what: str, given: Reply[Any], withheld: Reply[Any]) -> None:
        """What reaches a model changes its reply, or at least its count of input tokens."""
        if (_summary(given), given.media) == (_summary(withheld), withheld.media):
            if not given.usage.input_tokens:
                pytest.skip(f"Without Usage, there is no telling whether the model got the {what}.")
            raise Fault(f"The {what} changed neither the reply nor the count of input tokens.")

    def _failing(self, failure: Failure) -> tuple[ModelhookError, dict[str, str]]:
        """The error of a call to a failing server, and the other places where a key could show."""
        with failing_server(failure) as server:
            model = self.connect(server.url, _KEY)
            try:
                generate(model, self.prompt, **self._options(attempts=1))
            except ModelhookError as error:
                require(server.paths, f"The model from connect() never called its server: {error!r}.")
                return error, {"URL": repr(server.paths), "repr of Config": repr(model.registry._configs)}
        raise Fault(f"The server failed with {failure}, but the call returned a reply.")


def _summary(reply: Reply[Any]) -> dict[str, Any]:
    return {
        "text": reply.text,
        "tool calls": [(call.name, call.arguments) for call in reply.tool_calls],
        "finish reason": reply.finish_reason,
        "input tokens": reply.usage.input_tokens,
        "presence of provider data": any(part.provider_data for part in reply.parts),
    }


def _reloaded(reply: Reply[Any]) -> list[Message]:
    messages = load_messages(dump_messages(reply.messages))
    require(messages == reply.messages, "The conversation changed when it was saved and loaded.")
    return messages
