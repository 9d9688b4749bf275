"""What the tools share."""

import math
from collections.abc import Callable
from typing import Any

from modelhook import ConfigError, Tool


def builtin(
    name: str,
    description: str,
    function: Callable[..., Any],
    *,
    repeatable: bool,
    **properties: dict[str, Any],
) -> Tool:
    """Calls run one at a time, so that a turn with many calls cannot multiply a tool's limits."""
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return Tool(
        name,
        description,
        parameters,
        function,
        builtin=True,
        repeatable=repeatable,
        sequential=True,
        typed=True,
    )


def check_limits(**limits: object) -> None:
    for name, value in limits.items():
        kinds, noun = ((int, float), "number") if name == "timeout" else ((int,), "whole number")
        if isinstance(value, bool) or not isinstance(value, kinds) or not 0 < value < math.inf:
            raise ConfigError(f"{name} must be a {noun} above 0, not {value!r}.")
