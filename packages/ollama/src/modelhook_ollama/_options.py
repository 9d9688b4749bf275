"""The options of a call."""

from typing import Annotated, Any

from pydantic import Field

import modelhook

_Count = Annotated[int, Field(ge=1, strict=True)]
_Whole = Annotated[int, Field(ge=-1, strict=True)]
_Number = Annotated[float, Field(strict=True)]
_Share = Annotated[float, Field(ge=0, le=1, strict=True)]
_Switch = Annotated[bool, Field(strict=True)]
_KeepAlive = _Number | Annotated[str, Field(pattern=r"^-?(0|([0-9.]+(ms|s|m|h))+)$")]


class GenerationConfig(modelhook.GenerationConfig):
    """The common options, and Ollama's own under its names for them."""

    think: _Switch | Annotated[str, Field(strict=True)] | None = None
    """Whether to think, or one of the model's levels, such as "low" or "high"."""
    num_ctx: _Count | None = None
    """Fixes the context window, which otherwise grows as needed."""
    min_p: _Share | None = None
    typical_p: _Share | None = None
    """Ollama 0.34 and later refuse it."""
    repeat_last_n: _Whole | None = None
    repeat_penalty: _Number | None = None
    presence_penalty: _Number | None = None
    frequency_penalty: _Number | None = None
    num_batch: _Count | None = None
    num_gpu: _Whole | None = None
    main_gpu: _Whole | None = None
    num_thread: _Count | None = None
    use_mmap: _Switch | None = None
    keep_alive: _KeepAlive | None = None
    """How long the model stays loaded: seconds, or a duration such as "10m"."""
    extra_body: dict[str, Any] | None = None
    """Merged into the request, for a field newer than this plugin."""


class EmbedConfig(modelhook.EmbedConfig):
    """The common embedding options, and Ollama's own."""

    truncate: _Switch = False
    """Cuts a text that is too long for the model, which is otherwise refused."""
    num_ctx: _Count | None = None
    keep_alive: _KeepAlive | None = None
    extra_body: dict[str, Any] | None = None
