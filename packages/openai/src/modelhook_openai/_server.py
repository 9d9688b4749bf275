"""Where a model is served, with which key, and what is known of that server."""

from __future__ import annotations

import os
import re
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import quote

from modelhook import AuthError, Registry, http

from ._config import PREFIX, Api, Config, checked_api, split

_OPENAI = "https://api.openai.com/v1"
_VENDORS = {
    "openai": r"api\.openai\.com",
    "azure": r"(openai|services\.ai|cognitiveservices|api\.cognitive)\.(azure\.(com|us|cn)|microsoft\.com)",
    "mistral": r"mistral\.ai",
    "openrouter": r"openrouter\.ai",
    "deepseek": r"deepseek\.com",
    "moonshot": r"moonshot\.(ai|cn)",
    "other": r"(groq|anthropic|googleapis|aliyuncs|snowflakecomputing|heroku|amazonaws|githubcopilot)\.com"
    r"|(x|z|cerebras|perplexity|together|fireworks)\.ai|together\.xyz|api\.aws",
}
_CLOSED_MODEL = re.compile(r"claude|gemini|grok|(^|[/.:])(gpt-(?!oss)|chatgpt|o\d|text-embedding-(3|ada))")


class Address(NamedTuple):
    url: str
    """Without a final slash or a query."""
    query: str
    host: str
    vendor: str | None
    """The hosted service, if the host is known to be one."""
    loopback: bool


@lru_cache(maxsize=64)
def _address(url: str) -> Address:
    parts = split(url)
    name, path = parts.hostname or "", parts.path.rstrip("/")
    vendor = next((each for each, host in _VENDORS.items() if re.search(rf"(^|\.)({host})$", name)), None)
    if vendor == "azure" and not path:  # the endpoint as Azure's portal shows it
        path = "/openai" if parts.query else "/openai/v1"
    host = parts.netloc.lower()
    return Address(f"{parts.scheme}://{host}{path}", parts.query, host, vendor, http.is_loopback(name))


@dataclass(frozen=True)
class Source:
    """What a model was defined with. The rest comes from the settings in force at each call."""

    prefix: str
    name: str
    own: Config

    def server(self, registry: Registry) -> Server:
        """Each key is used only with the URL that it was given beside."""
        url, key, client, api = self.own.base_url, self.own.api_key, self.own.http_client, self.own.api
        if url is None:
            config = registry.config(self.prefix, Config)
            default = os.environ.get("OPENAI_BASE_URL") or _OPENAI
            url, client, api = config.base_url or default, client or config.http_client, api or config.api
            key = config.api_key if key is None else key
            if self.prefix == PREFIX and url.rstrip("/") == default.rstrip("/"):
                key = os.environ.get("OPENAI_API_KEY") if key is None else key
                api = api or checked_api(os.environ.get("MODELHOOK_OPENAI_API") or None)
        return Server(self.prefix, self.name, _address(url), api, (key or "").strip(), client)

    def url(self, registry: Registry) -> str:
        return self.server(registry).address.url

    def vendor(self, registry: Registry) -> str:
        """OpenTelemetry's name for the provider."""
        known = {"azure": "azure.ai.openai", "mistral": "mistral_ai", "deepseek": "deepseek"}
        return known.get(self.server(registry).address.vendor or "", self.prefix)


@dataclass(slots=True)
class Server:
    """A server, and its own name for one model."""

    prefix: str
    model: str
    address: Address
    chosen_api: Api | None = None
    key: str = field(default="", repr=False)
    http_client: Any = field(default=None, repr=False)

    @property
    def issuer(self) -> str:
        return f"{self.prefix}/{self.address.host}"

    @property
    def is_openai(self) -> bool:
        return self.address.vendor in ("openai", "azure")

    @property
    def is_hosted(self) -> bool:
        """Whether a known service answers, perhaps through a proxy. Any other may be built on llama.cpp."""
        return bool(self.address.vendor or _CLOSED_MODEL.search(self.model))

    @property
    def api(self) -> Api:
        if self.chosen_api or not self.is_openai:
            return self.chosen_api or "chat"
        older_path = re.search(r"/deployments/|/models$", self.address.url)
        return "chat" if older_path or re.search(r"-search-(preview|api)|-audio", self.model) else "responses"

    def send(self, path: str, body: Any = None) -> AbstractAsyncContextManager[http.Response]:
        url, query, _, vendor, _ = self.address
        if vendor == "openai" and not self.key:
            raise AuthError(
                "OpenAI needs a key: set OPENAI_API_KEY. For another server, set OPENAI_BASE_URL."
            )
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        if self.key and (vendor == "azure" or query) and not self.key.startswith("eyJ"):  # not an Entra token
            headers["api-key"] = self.key
        if query and url.endswith("/openai") and path in ("chat/completions", "embeddings"):
            url += f"/deployments/{quote(self.model, safe='')}"  # Azure's dated versions
        url = f"{url}/{path}?{query}" if query else f"{url}/{path}"
        return http.request(url, body, headers=headers, secret=self.key, client=self.http_client)
