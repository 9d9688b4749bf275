"""The model under test: its settings, how it is called, and how it must fail."""

import asyncio
import traceback
from collections.abc import Mapping
from typing import Any

import pytest

from .._api.embed import aembed
from .._api.generate import agenerate
from .._api.rerank import arerank
from .._base.errors import AuthError, ModelhookError, NetworkError, ProviderError, RateLimitError, ReplyError
from .._content.messages import Message
from .._content.parts import Media
from .._engine.middleware import Retry
from .._models.capabilities import accepts
from .._models.model import Model
from .._models.registry import as_model
from . import _samples
from ._check import Fault, check, in_one_line, require
from ._server import Failure, failing_server

_KEY = "conformance-key-7f3a9c"
_ERRORS = {
    401: AuthError,
    429: RateLimitError,
    503: ProviderError,
    "drop": NetworkError,
    "garbage": ReplyError,
}


class Subject:
    model: Any = None
    """A name or a `Model`, or a pytest fixture that returns one."""
    config: Mapping[str, Any] = {}
    """The options of every call."""
    prompt: Any = "What is the capital of France?"
    attachment: Any = None
    """A `Media` or a path, to send in place of the kit's red square or second of silence."""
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
            call = asyncio.create_task(self._plain_call(model))
            await asyncio.to_thread(server.asked.wait, 30)
            call.cancel()
            await asyncio.gather(call, return_exceptions=True)
            await asyncio.to_thread(server.shutdown)  # before the loop's end closes what was left open
            require(call.cancelled() and not server.kept_waiting, "A cancelled call kept its connection.")

        if not (self._model.generate or self._model.embedder or self._model.reranker):
            pytest.skip("Live sessions are not checked.")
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

    def _attachment(self, declared: bool | tuple[str, ...]) -> Media:
        if (given := type(self).attachment) is not None:
            return Message.user(given).media[0]
        taken = [each for each in _samples.media() if accepts(declared, each.mime_type)]
        return taken[0] if taken else pytest.skip("The kit has no sample of this type. Set `attachment`.")

    def _fitted(self, prompt: Any) -> Any:
        """A model that needs media gets it, with the text only if it is not there to write text."""
        if not self._can.needs_media or not isinstance(prompt, str):
            return prompt
        media = self._attachment(self._can.media)
        return [prompt, media] if self._can.takes_text and self._can.gives != ("text",) else [media]

    async def _plain_call(self, model: Model) -> None:
        """One attempt at the simplest call that this kind of model serves."""
        if model.generate is not None:
            await agenerate(model, self._fitted(self.prompt), **self._options(attempts=1))
        elif model.embedder is not None and self._can.embed:
            await aembed(model, _samples.TEXTS, retry=Retry(1))
        elif model.reranker is not None:
            await arerank(model, _samples.TEXTS[0], _samples.TEXTS, retry=Retry(1))
        else:
            pytest.skip("Live sessions are not checked.")

    def _failing(self, failure: Failure) -> tuple[ModelhookError, dict[str, str]]:
        """The error of a call to a failing server, and the other places where a key could show."""
        with failing_server(failure) as server:
            model = self.connect(server.url, _KEY)
            try:
                asyncio.run(self._plain_call(model))
            except ModelhookError as error:
                require(server.paths, f"The model from connect() never called its server: {error!r}.")
                return error, {"URL": repr(server.paths), "repr of Config": repr(model.registry._configs)}
        raise Fault(f"The server failed with {failure}, but the call returned a reply.")
