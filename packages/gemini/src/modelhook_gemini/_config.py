"""Where requests go."""

import os
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import modelhook
from modelhook import ConfigError, Registry

PREFIX = "gemini"


@dataclass(frozen=True)
class Config:
    """The account and server to use. What is left out comes from google-genai's environment variables."""

    api_key: str | None = field(default=None, repr=False)
    _: KW_ONLY
    base_url: str | None = None
    vertex: bool | None = None
    """Use Vertex AI. Giving a project, a location or credentials implies it."""
    project: str | None = None
    location: str | None = None
    credentials: Any = field(default=None, repr=False)
    """google-auth credentials. Without them or a key, Vertex AI uses the application's default ones."""
    headers: Mapping[str, str] | None = field(default=None, repr=False)
    http_client: Any = field(default=None, repr=False)
    """Your own httpx client, sync or async."""
    inline_limit: int = 70_000_000
    """The bytes of media in one request, which Google limits to 100 MB of base64. The rest is uploaded."""

    def __post_init__(self) -> None:
        for name in "api_key", "base_url", "project", "location":
            if not isinstance(value := getattr(self, name), str | None):
                raise ConfigError(f"Config takes its {name} as a str, not {type(value).__name__}.")
        env, found = os.environ.get, vars(self)
        cloud = self.project or self.location or self.credentials
        if self.vertex is None:
            chosen = env("GOOGLE_GENAI_USE_ENTERPRISE") or env("GOOGLE_GENAI_USE_VERTEXAI") or ""
            found["vertex"] = bool(cloud) or chosen.lower() in ("true", "1")
        if cloud and not self.vertex:
            raise ConfigError("project, location and credentials are for Vertex AI. Leave out vertex=False.")
        if self.api_key and self.credentials:
            raise ConfigError("Give Config an api_key or credentials, not both.")
        if self.vertex and not self.api_key:
            found["project"] = self.project or env("GOOGLE_CLOUD_PROJECT")
            found["location"] = self.location or env("GOOGLE_CLOUD_LOCATION")
            cloud = cloud or self.project or self.location
        if self.api_key is None and not cloud:
            found["api_key"] = env("GOOGLE_API_KEY") or env("GEMINI_API_KEY")
        if self.api_key:
            found["api_key"] = self.api_key.strip()
        if not self.base_url:
            found["base_url"] = env("GOOGLE_VERTEX_BASE_URL" if self.vertex else "GOOGLE_GEMINI_BASE_URL")

    @property
    def issuer(self) -> str:
        """The stamp on provider data. The two backends refuse each other's signatures."""
        return f"{PREFIX}/vertex" if self.vertex else PREFIX

    @property
    def api_version(self) -> str:
        return "v1beta1" if self.vertex else "v1beta"


def config_of(registry: Registry | None, resource: str = "") -> Config:
    """The registry's settings. The full name of a Vertex AI `resource` brings its project and location."""
    config = (registry or modelhook.default_registry).config(PREFIX, Config)
    if not resource.startswith(("projects/", "publishers/", "endpoints/")):
        return config
    if not config.vertex:
        raise ConfigError(
            f"{resource} is a name on Vertex AI. Set GOOGLE_GENAI_USE_ENTERPRISE=true, or call "
            "modelhook_gemini.init(Config(vertex=True))."
        )
    place = re.match(r"projects/([^/]+)/locations/([^/]+)/", resource)
    return replace(config, project=place[1], location=place[2]) if place else config
