"""A response cache: `Cache`, or by name "cache/memory" and "cache/file"."""

import os
from pathlib import Path

import platformdirs

import modelhook

from ._cache import Cache

__all__ = ["Cache"]


@modelhook.hookimpl
def register_middleware(registry: modelhook.Registry) -> None:
    folder = os.environ.get("MODELHOOK_HOME") or platformdirs.user_cache_dir("modelhook", appauthor=False)
    registry.define_middleware("cache", "memory", Cache())
    registry.define_middleware("cache", "file", Cache(Path(folder, "cache.db")))
