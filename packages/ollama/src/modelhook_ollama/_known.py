"""What the server says of a model, and what we have learnt of it since. It does no I/O."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json

# Templates are Go's or, on newer servers, Jinja.
_ENDS_IN_THINK = r"""<think>(\s|\\n)*(["'][^{}]*\}\})?(\s|\{\{[^{}]*\}\}|\{%[^{}]*%\})*\Z"""


@dataclass(eq=False, repr=False)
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
    may_think: bool
    untagged: dict[bool, bool]
    """Whether its replies open with reasoning that has no opening tag, by whether think is False."""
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
        # Where the server lists none, it is left to refuse what it cannot do. It never refuses an image.
        features = frozenset(shown.get("capabilities") or ("completion", "tools", "thinking", "embedding"))
        return cls(
            features,
            int(limits[0]) if limits else None,
            _stops(shown.get("parameters") or ""),
            is_cloud,
            enforces_format=not (is_cloud or is_mlx),
            think_values=think_values,
            may_think="thinking" in features or "think" in template.lower(),
            untagged={False: True} if "<think>" in template and re.search(_ENDS_IN_THINK, template) else {},
        )


def _stops(parameters: str) -> list[str]:
    stops = []
    for quoted in re.findall(r"^stop +(.+)$", parameters, re.MULTILINE):
        with suppress(ValueError):
            stops.append(str(from_json(quoted)))
    return stops
