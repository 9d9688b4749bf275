"""Whatever an llm plugin or its SDK raises, as the error that retries and fallbacks know."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import llm

from modelhook import (
    AuthError,
    ContextLengthError,
    ModelhookError,
    NetworkError,
    PluginError,
    ProviderError,
    http,
)

_NETWORK = re.compile(r"Connection|TransportError|Timeout")  # in the class names of the usual HTTP libraries


@contextmanager
def typed_errors(theirs: Any, model: str) -> Iterator[None]:
    try:
        yield
    except ModelhookError:
        raise
    except Exception as error:
        key = None
        with suppress(llm.NeedsKeyException):
            key = theirs.get_key()
        # The cause may hold the request's headers.
        raise _typed(error, model, key) from (None if key else error)


def _typed(error: Exception, model: str, key: str | None) -> ModelhookError:
    said = http.scrub(str(error), key)
    if isinstance(error, llm.NeedsKeyException):
        return AuthError(f"{model}: {said}.")
    for each in filter(None, (error, error.__cause__ or error.__context__)):
        response = getattr(each, "response", None)
        status = getattr(each, "status_code", None) or getattr(response, "status_code", None)
        if isinstance(status, int):  # the ollama package has -1 for an error in a stream
            typed = http.status_error(
                status if status > 0 else 500, said, model, getattr(response, "headers", None)
            )
            return ContextLengthError(str(typed), status=status) if http.is_overflow(typed) else typed
        if any(_NETWORK.search(kind.__name__) for kind in type(each).__mro__):
            return NetworkError(f"{model} could not be reached, or broke off: {said or type(each).__name__}")
    if isinstance(error, llm.ModelError):
        overflows = http.is_overflow(ProviderError(said, status=400))  # llm keeps no status
        return (ContextLengthError if overflows else ProviderError)(f"{model}: {said}")
    return PluginError(f"The llm plugin behind {model} raised {type(error).__name__}: {said}")
