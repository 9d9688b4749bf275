"""Requests, responses and errors as they cross the socket."""

import json
import re
from dataclasses import dataclass, field
from typing import Any

STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: dict  # names in lower case
    data: bytes = field(repr=False)
    body: Any = None  # the JSON in `data`, in camelCase and standard base64
    refusal: str | None = None
    raw_path: str = ""
    cache: dict = field(default_factory=dict)  # what the cache that it names was made of

    @property
    def model(self):
        return "".join(re.findall(r"/(?:models|endpoints)/([^:]*)", self.path))

    @property
    def vertex(self):
        return self.path.startswith(("/v1beta1/", "/v1/projects/")) or "/publishers/" in self.path

    @property
    def tier(self):
        """The service tier. Vertex takes it from a header."""
        in_header = self.headers.get("x-vertex-ai-llm-shared-request-type")
        return (in_header if self.vertex else self.body.get("serviceTier")) or "standard"

    @property
    def stream(self):
        return self.path.endswith(":streamGenerateContent")

    @property
    def tools(self):
        """The kinds of tool offered, each with its options."""
        return {kind: options for tool in self.body.get("tools", []) for kind, options in tool.items()}

    @property
    def functions(self):
        return [
            each
            for tool in (self.cache | self.body).get("tools", [])
            for each in tool.get("functionDeclarations", [])
        ]

    @property
    def combining(self):
        """Whether the combination flag is in force. Vertex ignores it."""
        return not self.vertex and (self.cache | self.body).get("toolConfig", {}).get(
            "includeServerSideToolInvocations"
        )


@dataclass
class Raw:
    """A response sent as it is. The body is JSON, text, bytes, or an iterator of byte chunks."""

    body: Any = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut: bool = False  # drop the connection before the body is complete

    @classmethod
    def error(cls, code, message="Something went wrong.", *, status=None, retry_delay=None, details=()):
        if retry_delay:
            details = [*details, detail("RetryInfo", retryDelay=retry_delay)]
        error = {"code": code, "message": message, "status": status or STATUS_NAMES.get(code, "UNKNOWN")}
        return cls({"error": error | ({"details": list(details)} if details else {})}, code)

    @classmethod
    def sse(cls, events, *, cut=False):
        """A stream of events. Those given as bytes go out unframed."""
        chunks = (e if isinstance(e, bytes) else b"data: %s\r\n\r\n" % encode(e) for e in events)
        return cls(b"".join(chunks), headers={"Content-Type": "text/event-stream"}, cut=cut)

    @classmethod
    def recorded(cls, response):
        headers = {"Content-Type": response.get("content_type") or "application/json"}
        return cls(response.get("text") or response.get("body") or b"", response.get("status", 200), headers)


class Refusal(Exception):
    def __init__(self, message, code=400, **options):
        super().__init__(message)
        self.response = Raw.error(code, message, **options)


def refuse_if(broken, message, code=400):
    if broken:
        raise Refusal(message, code)


def detail(kind, **fields):
    return {"@type": f"type.googleapis.com/google.rpc.{kind}", **fields}


def encode(body):
    if isinstance(body, dict | list):
        body = json.dumps(body, ensure_ascii=False)
    return body.encode() if isinstance(body, str) else body


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)
