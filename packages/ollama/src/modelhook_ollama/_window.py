"""The context window: large enough for the request, and changed rarely, since a change reloads the model."""

from contextlib import suppress
from typing import Any

from modelhook import Adjustment, ConfigError, ContextLengthError, ModelhookError

from ._config import Config
from ._known import Known
from ._server import fetch, plain_name

_USUAL = 4096
_MOST_CHARACTERS_A_TOKEN = 6


class Window:
    """The window of one request. Its `size` is None while that is left to the server."""

    def __init__(self, config: Config, known: Known, body: dict[str, Any]) -> None:
        self._config, self._known, self._body = config, known, body
        self._name: str = body["model"]
        self._fixed: int | None = body["options"].get("num_ctx")
        check_limit(self._fixed, known, self._name)
        self._most = largest_window(config, known) or config.max_window
        self.size = self._fixed

    async def recall(self) -> None:
        """Takes up the size that an earlier request needed, in this process or another."""
        known = self._known
        if self._fixed:
            return
        if not known.asked_for_window and not known.window and self._characters() > 2 * _USUAL:
            known.asked_for_window = True
            if (loaded := await self._loaded()) > _USUAL:
                known.window = loaded
        if known.window and known.window <= self._most:
            self._resize(known.window)

    def notes(self) -> list[Adjustment]:
        if self._fixed or not self.size:
            return []
        return [Adjustment("context_window", f"Set the context window to {self.size} tokens.")]

    def remember(self) -> None:
        if self.size and not self._fixed:
            self._known.window = max(self.size, self._known.window or 0)

    async def is_full(self, tokens: int) -> bool:
        """Whether a reply that stopped for length, with this many tokens in all, ran out of window."""
        return tokens >= (self.size or await self._loaded()) - 1

    async def grow(self, what: str) -> None:
        """Doubles the window until the prompt may fit. Raises if `what` can have no more room."""
        size = self.size or await self._loaded()
        if self._fixed or size >= self._most:
            if size >= (self._known.limit or size + 1):
                why, fix = "the most that it takes", "use a model with a longer context"
            elif self._fixed:
                why, fix = "set by num_ctx", "raise num_ctx, or leave it out to let the window grow"
            else:
                why, fix = "the most that is loaded unasked", "raise modelhook_ollama.Config(max_window=)"
            raise ContextLengthError(
                f"{what} does not fit the context window of ollama/{self._name}: {size} tokens, {why}. "
                f"Shorten the conversation, or {fix}."
            ) from None
        least = max(2 * size, self._characters() // _MOST_CHARACTERS_A_TOKEN)
        self._resize(min(1 << (least - 1).bit_length(), self._most))

    def _resize(self, size: int) -> None:
        self.size = self._body["options"]["num_ctx"] = size

    def _characters(self) -> int:
        return sum([len(message["content"]) for message in self._body["messages"]])

    async def _loaded(self) -> int:
        """The size in use, or Ollama's usual one where the server does not tell."""
        with suppress(ModelhookError, LookupError, TypeError):
            for each in (await fetch(self._config, "/api/ps"))["models"]:
                if plain_name(each["name"]) == plain_name(self._name):
                    return int(each["context_length"])
        return min(_USUAL, self._known.limit or _USUAL)


class CloudWindow(Window):
    """A cloud model always has its full window."""

    async def recall(self) -> None:
        self._body["options"].pop("num_ctx", None)

    def notes(self) -> list[Adjustment]:
        note = Adjustment("context_window", "Left out num_ctx, since a cloud model has its full window.")
        return [note] if self._fixed else []

    async def is_full(self, tokens: int) -> bool:
        return self._known.limit is not None and tokens >= self._known.limit - 1

    async def grow(self, what: str) -> None:
        size = f" of {self._known.limit} tokens" if self._known.limit else ""
        raise ContextLengthError(
            f"{what} does not fit the context window{size} of ollama/{self._name}. "
            "Shorten the conversation, or use a model with a longer context."
        ) from None


def largest_window(config: Config, known: Known) -> int | None:
    """The most tokens that a request can have without `num_ctx`."""
    return known.limit if known.is_cloud else min(known.limit or config.max_window, config.max_window)


def check_limit(num_ctx: int | None, known: Known, name: str) -> None:
    """Refuses a size that the server would lower without a word."""
    if num_ctx and known.limit and num_ctx > known.limit:
        raise ConfigError(f"ollama/{name} takes a num_ctx of at most {known.limit}, not {num_ctx}.")
