"""What a model's name says about it. A name that says nothing is taken for a modern model."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from modelhook import Capabilities

_MODERN = Capabilities(
    multiturn=True,
    system_role=True,
    media=True,
    media_urls=True,
    tools=True,
    tool_choice=True,
    tool_media=("image/png", "image/jpeg", "image/webp", "application/pdf", "text/plain"),
    output_schema=True,
    tools_with_output=True,
    server_tools=True,
    server_with_custom_tools=True,
    live=True,
)
_LEGACY = r"^gemini-[12]\.|^gemma"
_NEW_EMBEDDING = r"^gemini-embedding-[2-9]"
_NO_TOOLS = Capabilities(tools=False, tool_choice=False, output_schema=False)
# Each pattern that a name matches changes these capabilities, in order.
_DEPARTURES = {
    # What a name of no known family gives, such as a tuned model's, is the server's to judge.
    r"^gemma|^gemini-\d|-(flash|pro)\b": Capabilities(gives=("text",)),
    _LEGACY: Capabilities(tool_media=False, tools_with_output=False, server_with_custom_tools=False),
    r"^gemma|-(flash|pro)\b|-image|nano-banana|-tts|-transcribe": Capabilities(live=False),
    r"-live|native-audio|-streaming": Capabilities(
        live=True,
        gives=("text", "audio"),
        server_with_custom_tools=True,
        media=("image/*", "audio/*"),
        media_urls=False,
        tool_media=("image/png", "image/jpeg", "image/webp", "text/plain"),
    ),
    r"-live.*-2\.|-2\..*(-live|native-audio)": Capabilities(tool_media=False),
    r"computer-use": Capabilities(tool_media=_MODERN.tool_media, server_with_custom_tools=True),
    r"-image|nano-banana|-tts|-transcribe|^gemma-[123]": _NO_TOOLS,
    r"-tts|-transcribe|^gemma-[123]": Capabilities(system_role=False, server_tools=False),
    r"-tts": Capabilities(multiturn=False, media=False, gives=("audio",)),
    r"-image|nano-banana": Capabilities(gives=("text", "image")),
    r"-transcribe(?!-live)": Capabilities(multiturn=False, media=("audio/*", "video/*"), needs_media=True),
    r"embedding": replace(Capabilities(), embed=True, gives=()),  # it sets every field
    _NEW_EMBEDDING: Capabilities(embed_media=("image/*", "audio/*", "video/*", "application/pdf")),
}
# The input limits in Google's list of models. The first that matches counts.
_CONTEXT_WINDOWS = {
    r"gemini-(2\.5|3\.1)-.*-tts.*": 8192,
    r"gemini-2\.5-flash-image.*": 32_768,
    r"gemini-3\.1-flash(-lite)?-image.*": 65_536,
    r"gemini-3-pro-image.*|nano-banana-pro.*|gemini-2\.5-computer-use.*": 131_072,
    r"gemma-4-.*": 262_144,
    r"gemini-([23](\.\d)?-)?(flash|pro)(-lite)?(-preview|-latest|-customtools|-\d+)*": 1_048_576,
}
_THINKING_LEVELS = {
    r"gemini-[12]\..*|gemini-3\.8-live(?!-extended).*": "",
    r"gemini-3\.8-live-extended.*": "low medium high",
    r"gemini-4-live.*": "minimal low medium high",
    r"gemini-4-(hydrogen|neon)": "low medium high xhigh",
    r"gemini-4-(argon|carbon)|gemini-3\.[78]-flash|gemini-3\.1-pro-preview.*": "low medium high",
    r"gemini-3(\.[156])?-flash(-lite|-preview)?": "minimal low medium high",
    r"gemma-4-.*": "minimal high",
}


@dataclass(frozen=True)
class Traits:
    capabilities: Capabilities
    legacy: bool
    """From before Gemini 3, so it checks no signatures."""
    version: tuple[int, int] | None
    thinking_levels: tuple[str, ...] | None
    """None where they are not known."""
    takes_budget: bool
    speaks: bool
    transcribes: bool
    caches: bool
    """Has explicit caches."""
    takes_task_type: bool
    """If not, an embedding's task goes in its text."""
    embedding_tokens: int

    @property
    def reads_every_word(self) -> bool:
        """Its speech takes the speakers and the style apart from the text."""
        return self.speaks and (self.version is None or self.version >= (3, 8))

    def ignores(self, option: str, *, vertex: bool) -> bool:
        """Whether Google ignores this one of temperature, top_p and top_k."""
        if self.version == (3, 5):
            return not self.transcribes and (option == "top_k" or not vertex)
        return self.version is not None and self.version > (3, 5)


@lru_cache(maxsize=256)
def traits_of(model: str) -> Traits:
    name = model.rpartition("/")[2].partition("@")[0]
    capabilities = _MODERN
    for pattern, departure in _DEPARTURES.items():
        if re.search(pattern, name):
            capabilities = capabilities.overridden_by(departure)
    if windows := [size for key, size in _CONTEXT_WINDOWS.items() if re.fullmatch(key, name)]:
        capabilities = capabilities.overridden_by(Capabilities(context_window=windows[0]))
    number = re.match(r"gemini-(\d+)(?:\.(\d+))?-", name)
    version = (int(number[1]), int(number[2] or 0)) if number else (4, 0) if "helium" in name else None
    levels = (tuple(each.split()) for key, each in _THINKING_LEVELS.items() if re.fullmatch(key, name))
    new_embedding = re.match(_NEW_EMBEDDING, name)
    return Traits(
        capabilities,
        legacy=bool(re.search(_LEGACY, name)),
        version=version,
        thinking_levels=next(levels, None),
        takes_budget=not name.startswith(("gemini-4", "gemma", "gemini-3.8-live-extended")),
        takes_task_type=not new_embedding,
        embedding_tokens=8192 if new_embedding else 2048,
        speaks="-tts" in name,
        transcribes="-transcribe" in name,
        caches=not name.startswith(("gemini-4", "gemma")),
    )
