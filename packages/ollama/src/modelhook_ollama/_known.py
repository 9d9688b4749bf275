"""What the server says of a model, and what we have learnt of it since. It does no I/O."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

# Templates are Go's or, on newer servers, Jinja.
_ENDS_IN_THINK = re.compile(r"""<think>(\s|\\n)*(["'][^{}]*\}\})?(\s|\{\{[^{}]*\}\}|\{%[^{}]*%\})*\Z""")
_THINK_SWITCH = re.compile(r"\.Think\b|enable_thinking|\b(if|not|and|or) thinking\b|\bthinking_(mode|budget)")


@dataclass
class Known:
    features: frozenset[str]
    limit: int | None
    """The longest context that the model was trained for."""
    stops: list[str]
    is_cloud: bool
    """It runs at ollama.com, also when it is called through a local server."""
    enforces_format: bool
    think_values: list[bool | str] | None
    """What the option think may be, where the server tells."""
    opens_thinking: bool
    """Its template ends in an open <think>, so that a reply begins with reasoning."""
    has_think_switch: bool
    """It can be told not to think, as far as we have seen."""
    window: int | None = None
    """The context window that we have come to load it with."""
    asked_for_window: bool = False

    @classmethod
    def read(cls, shown: dict[str, Any], model: str, host: str) -> "Known":
        """From the answer of /api/show."""
        info, template = shown.get("model_info") or {}, shown.get("template") or ""
        limits = [size for name, size in info.items() if name.partition(".")[2] == "context_length" and size]
        think_values = (shown.get("thinking") or {}).get("values") or None
        is_cloud = bool(
            shown.get("remote_host")
            or re.search(r":([^/]*-)?cloud\Z", model, re.IGNORECASE)
            or urlsplit(host).hostname == "ollama.com"
        )
        is_mlx = (shown.get("details") or {}).get("format") == "safetensors"
        has_own_code = is_cloud or "\nRENDERER " in (shown.get("modelfile") or "")
        return cls(
            # Where the server lists none, it is left to refuse what it cannot do. It never refuses an image.
            frozenset(shown.get("capabilities") or ("completion", "tools", "thinking", "embedding")),
            int(limits[0]) if limits else None,
            _stops(shown.get("parameters") or ""),
            is_cloud,
            enforces_format=not (is_cloud or is_mlx),
            think_values=think_values,
            opens_thinking=bool(_ENDS_IN_THINK.search(template)),
            has_think_switch=False in think_values
            if think_values
            else has_own_code or bool(_THINK_SWITCH.search(template)),
        )


def _stops(parameters: str) -> list[str]:
    stops = []
    for quoted in re.findall(r"^stop +(.+)$", parameters, re.MULTILINE):
        with suppress(ValueError):
            stops.append(str(from_json(quoted)))
    return stops
