"""Gemini Live, on google-genai."""

from contextlib import AbstractAsyncContextManager

import modelhook

from .._config import GenerationConfig


def connect(
    request: modelhook.Request[GenerationConfig], handle: str | None
) -> "AbstractAsyncContextManager[modelhook.LiveConnection]":
    from ._connection import connected

    return connected(request, handle)
