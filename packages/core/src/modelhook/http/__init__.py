"""HTTP for plugins, with pooling, proxies, limits and typed errors.

    async with http.request(url, body, headers={"authorization": f"Bearer {key}"}, secret=key) as response:
        async for event in response.events():
            ...

Retries and the call's deadline belong to the core, so a plugin needs neither.
"""

from ._addresses import is_loopback, is_public
from ._body import Base64, merge
from ._overflow import is_overflow
from ._request import Response, request
from ._route import tls_context
from ._secrets import scrub
from ._status import status_error

__all__ = [
    "Base64",
    "Response",
    "is_loopback",
    "is_overflow",
    "is_public",
    "merge",
    "request",
    "scrub",
    "status_error",
    "tls_context",
]
