"""File Search stores and their documents."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from modelhook import ConfigError, DeadlineError, InputError, NotFoundError, ProviderError, Registry

from .._builtins import given, store_name
from .._client.sdk import attempt, blocking, developer_client, for_each, polls
from .._wire.citations import CHECKSUM_KEY
from .indexing import NOT_INDEXED, Indexer
from .local import as_path, find_documents
from .records import (
    MAX_METADATA_ENTRIES,
    Document,
    Metadata,
    Store,
    Upload,
    as_document,
    as_store,
    write_metadata,
)

if TYPE_CHECKING:
    from google.genai.client import AsyncClient

_PAGE_SIZE = 20  # the most that Google gives


@dataclass(frozen=True)
class _Account:
    registry: Registry | None = None

    async def _call(self, request: Callable[[AsyncClient], Awaitable[Any]], *, creates: bool = False) -> Any:
        async with developer_client(self.registry, "File Search") as client:
            return await attempt(lambda: request(client), creates=creates)

    async def _create(self, display_name: str | None = None, *, embedding_model: str | None = None) -> Store:
        """Makes an empty store. A display name is only a label, and need not be unique."""
        settings: Any = given(display_name=display_name, embedding_model=embedding_model)
        return as_store(
            await self._call(lambda sdk: sdk.file_search_stores.create(config=settings), creates=True)
        )

    async def _get(self, store: Store | str) -> Store:
        """The store as it is now."""
        name = store_name(store)
        return as_store(await self._call(lambda sdk: sdk.file_search_stores.get(name=name)))

    async def _list(self) -> list[Store]:
        """All stores, from every page."""
        found = await self._call(
            lambda sdk: _all(sdk.file_search_stores.list(config={"page_size": _PAGE_SIZE}))
        )
        return [as_store(each) for each in found]

    async def _delete(self, store: Store | str, *, force: bool = False) -> None:
        """Deletes a store. One that holds documents goes only with `force`, which deletes them too."""
        name = store_name(store)
        settings: Any = given(force=force or None)
        try:
            await self._call(lambda sdk: sdk.file_search_stores.delete(name=name, config=settings))
        except ProviderError as error:
            if error.status == 400 and not force:
                error.args = (f"{error} To delete {name} with its documents, set force.",)
            raise

    async def _documents(self, store: Store | str) -> list[Document]:
        """All documents of a store, from every page."""
        name = store_name(store)
        found = await self._call(
            lambda sdk: _all(
                sdk.file_search_stores.documents.list(parent=name, config={"page_size": _PAGE_SIZE})
            )
        )
        return [as_document(each) for each in found]

    async def _delete_document(self, document: Document | str) -> None:
        """Deletes a document and its chunks."""
        name = document.name if isinstance(document, Document) else str(document)
        if not re.fullmatch(r"fileSearchStores/[\w-]+/documents/[\w-]+", name, re.ASCII):
            raise ConfigError(
                f"{name!r} is not the name of a document, which looks like fileSearchStores/a/documents/b."
            )
        await self._call(
            lambda sdk: sdk.file_search_stores.documents.delete(name=name, config={"force": True})
        )

    async def _upload(
        self,
        store: Store | str,
        path: str | os.PathLike[str],
        *,
        metadata: Metadata | Callable[[Path], Metadata] | None = None,
        chunk_tokens: int | None = None,
        overlap_tokens: int | None = None,
        if_changed: Literal["refuse", "replace", "add"] = "refuse",
        progress: Callable[[Upload], object] | None = None,
        wait: bool = True,
        timeout: float = 600,
    ) -> Upload:
        """Uploads a file or a folder, then waits at most `timeout` seconds until it is indexed.

        A file that the store has is left out; `if_changed` decides about one that it has in another version.
        `metadata` may be a function of each file's path. `progress` is called at the start and at each step.
        """
        name, in_time = store_name(store), polls(timeout)
        sizes = given(max_tokens_per_chunk=chunk_tokens, max_overlap_tokens=overlap_tokens)
        if not all(type(size) is int and size >= 0 for size in sizes.values()):
            raise ConfigError("chunk_tokens and overlap_tokens are whole numbers of tokens.")
        if if_changed not in ("refuse", "replace", "add") or (if_changed == "replace" and not wait):
            raise ConfigError('if_changed is "refuse", "add" or "replace", which has to wait for indexing.')
        files, skipped = await asyncio.to_thread(find_documents, as_path(path))
        settings, checksums = {}, {}
        for file in files:
            entries = write_metadata((metadata(file.path) if callable(metadata) else metadata) or {})
            checksums[file.name] = await asyncio.to_thread(
                file.checksum, (sorted(map(ascii, entries)), sizes)
            )
            entries.append({"key": CHECKSUM_KEY, "stringValue": checksums[file.name]})
            settings[file] = given(
                display_name=file.name,
                mime_type=file.mime_type,
                custom_metadata=entries[:MAX_METADATA_ENTRIES],
                chunking_config={"white_space_config": sizes} if sizes else None,
            )
        same, others = await self._versions(name, checksums)
        changed = sorted({each.display_name for each in others if each.state != "failed"} - same.keys())
        if changed and if_changed == "refuse":
            raise InputError(
                f"{name} has another version of {len(changed)} of the files, such as {changed[0]!r}. Set "
                'if_changed to "replace" those, or to "add" the new ones beside them.'
            )
        settings = {file: each for file, each in settings.items() if file.name not in same}
        upload = Upload(len(settings), skipped=skipped | dict.fromkeys(same, "The store has it."))
        async with developer_client(self.registry, "File Search") as client:
            indexer = Indexer(client, upload, progress)
            await indexer.send(name, settings)
            if wait and not await indexer.wait(in_time):
                raise _still_indexing(name, indexer.pending, timeout)
        if wait and any(each.state == "pending" for each in same.values()):  # from an earlier upload
            await self._wait(name, timeout=timeout)
            indexed, _ = await self._versions(name, checksums)
            upload.failed |= dict.fromkeys(same.keys() - indexed.keys(), NOT_INDEXED)
        if if_changed == "replace":
            stale = [each for each in others if each.display_name not in upload.failed]
            await for_each(stale, self._delete_document)
        return indexer.outcome()

    async def _versions(
        self, store: str, checksums: dict[str, str]
    ) -> tuple[dict[str, Document], list[Document]]:
        """By file name, the document that holds the file as it is; and the others with those names."""
        same: dict[str, Document] = {}
        others: list[Document] = []
        with suppress(NotFoundError):  # a missing store is for the upload to report
            for document in await self._documents(store):
                if (name := document.display_name) not in checksums:
                    continue
                if name not in same and document.checksum == checksums[name] and document.state != "failed":
                    same[name] = document
                else:
                    others.append(document)
        return same, others

    async def _wait(self, store: Store | str, *, timeout: float = 600) -> Store:
        """Waits until no document of the store is pending, and returns the store."""
        in_time = polls(timeout)
        while (found := await self._get(store)).pending_documents:
            if not await in_time():
                raise _still_indexing(found.name, found.pending_documents, timeout)
        return found


class AsyncStores(_Account):
    """`Stores` for async code. It has the same methods, to await."""

    create = _Account._create
    get = _Account._get
    list = _Account._list
    delete = _Account._delete
    upload = _Account._upload
    wait = _Account._wait
    documents = _Account._documents
    delete_document = _Account._delete_document


class Stores(_Account):
    """Manages the File Search stores of the account that a registry is set up for."""

    create = blocking(_Account._create)
    get = blocking(_Account._get)
    list = blocking(_Account._list)
    delete = blocking(_Account._delete)
    upload = blocking(_Account._upload)
    wait = blocking(_Account._wait)
    documents = blocking(_Account._documents)
    delete_document = blocking(_Account._delete_document)


async def _all(first_page: Awaitable[Any]) -> list[Any]:
    return [each async for each in await first_page]


def _still_indexing(store: str, pending: int, timeout: float) -> DeadlineError:
    return DeadlineError(
        f"Google was still indexing {pending} of the documents in {store} after {timeout:g} s. "
        "They are uploaded and the work goes on, so wait for the store again."
    )
