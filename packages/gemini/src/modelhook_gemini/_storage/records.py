"""What the File Search calls take and return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from modelhook import ConfigError, ProviderError

from .._wire.citations import CHECKSUM_KEY, read_metadata

Metadata = Mapping[str, str | float | Sequence[str]]
MAX_METADATA_ENTRIES = 20


@dataclass(frozen=True)
class Store:
    """A File Search store. Pass it to `FileSearch` to let a model answer from its documents."""

    name: str
    """Its key, which the server picks: "fileSearchStores/..."."""
    display_name: str = ""
    active_documents: int = 0
    pending_documents: int = 0
    failed_documents: int = 0
    size_bytes: int = 0
    created: datetime | None = None


@dataclass(frozen=True)
class Document:
    """One file in a File Search store."""

    name: str
    """Its key, which the server picks: "fileSearchStores/.../documents/..."."""
    display_name: str = ""
    state: str = "pending"
    """One of "pending", "active" and "failed"."""
    mime_type: str = ""
    size_bytes: int = 0
    metadata: dict[str, Any] = field(default_factory=dict, hash=False)
    created: datetime | None = None
    checksum: str | None = field(default=None, repr=False)
    """What `upload` knows the file again by."""


@dataclass
class Upload:
    """How far an upload has got. Files go by their path inside the folder."""

    total: int
    """The number of files to upload."""
    uploaded: list[str] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    """Those that are indexed."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The files that were left out, each with the reason."""
    failed: dict[str, str] = field(default_factory=dict)
    """The files that Google refused or could not index, each with the reason."""


class UploadError(ProviderError):
    """Some files failed. `upload` says which, and what became of the others."""

    upload: Upload


def as_store(store: Any) -> Store:
    return Store(
        store.name,
        store.display_name or "",
        store.active_documents_count or 0,
        store.pending_documents_count or 0,
        store.failed_documents_count or 0,
        store.size_bytes or 0,
        store.create_time,
    )


def as_document(document: Any) -> Document:
    entries = [each.model_dump(by_alias=True, exclude_none=True) for each in document.custom_metadata or ()]
    return Document(
        document.name,
        document.display_name or "",
        document.state.value.removeprefix("STATE_").lower() if document.state else "pending",
        document.mime_type or "",
        document.size_bytes or 0,
        read_metadata(entries),
        document.create_time,
        next((each.get("stringValue") for each in entries if each.get("key") == CHECKSUM_KEY), None),
    )


def write_metadata(metadata: Metadata) -> list[dict[str, Any]]:
    if not isinstance(metadata, Mapping) or len(metadata) > MAX_METADATA_ENTRIES:
        raise ConfigError(f"A document's metadata is a dict of at most {MAX_METADATA_ENTRIES} entries.")
    return [{"key": str(key), **_metadata_value(key, value)} for key, value in metadata.items()]


def _metadata_value(key: str, value: object) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return {"numericValue": value}
    if isinstance(value, list | tuple) and all(isinstance(each, str) for each in value):
        return {"stringListValue": {"values": list(value)}}
    raise ConfigError(f"The metadata {key!r} must be text, a number or a list of texts, not {value!r}.")
