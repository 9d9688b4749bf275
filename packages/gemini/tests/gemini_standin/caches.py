"""Explicit caches, in memory."""

import re

from . import fields
from .replies import new_id
from .storage import new_resource, page, timestamp
from .vectors import count_tokens
from .wire import refuse_if


class Caches:
    def __init__(self, ledger):
        self._ledger = ledger
        self.stored = {}  # by name: the wire object, and what it holds
        self.routes = [
            ("POST", "cachedContents", self.create),
            ("GET", "cachedContents", self.list),
            ("GET", "cachedContents/[^/]+", lambda request: self._find(name_in(request))[0]),
            ("PATCH", "cachedContents/[^/]+", self.update),
            ("DELETE", "cachedContents/[^/]+", self.delete),
        ]

    def create(self, request):
        body = fields.parse(request, fields.CACHE, self._ledger.issued)
        place = name_in(request).removesuffix("cachedContents")
        models = f"{place}publishers/google/models/" if request.vertex else "models/"
        refuse_if(not body.get("model", "").startswith(models), f"The model must be in {models}.")
        refuse_if("/gemini-4" in body["model"], f"{body['model']} does not support createCachedContent.", 404)
        refuse_if(len(body.get("displayName", "")) > 128, "display_name has at most 128 characters.")
        cache = new_resource(
            f"{place}cachedContents/{new_id()}",
            model=body["model"],
            displayName=body.get("displayName", ""),
            expireTime=expiry(body),
            usageMetadata={"totalTokenCount": count_tokens(body)},
        )
        self.stored[cache["name"]] = cache, body
        return cache

    def list(self, request):
        return page(request, "cachedContents", [cache for cache, _ in self.stored.values()], 2)

    def update(self, request):
        cache, _ = self._find(name_in(request))
        cache["expireTime"] = expiry(fields.parse(request, {"ttl": str}))
        return cache

    def delete(self, request):
        del self.stored[self._find(name_in(request))[0]["name"]]
        return {}

    def apply(self, request):
        """Gives a generateContent request the content of the cache that it names."""
        if name := request.body.get("cachedContent"):
            cache, request.cache = self._find(name)
            refuse_if(
                not cache["model"].endswith(f"/{request.model}"),
                "Model used by GenerateContent request and CachedContent has to be the same.",
            )

    def _find(self, name):
        refuse_if(name not in self.stored, "CachedContent not found (or permission denied)", 403)
        return self.stored[name]


def name_in(request):
    return request.path.split("/", 2)[2]


def expiry(body):
    ttl = re.fullmatch(r"(\d+(?:\.\d{1,9})?)s", body.get("ttl", "3600s"))
    refuse_if(not ttl, "Invalid value at 'ttl'.")
    return timestamp(float(ttl[1]) / 3600)
