"""Sends files to a store, and follows their indexing."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from modelhook import InputError, NotFoundError, ProviderError

from .._client.sdk import attempt, for_each
from .local import LocalFile
from .records import Document, Upload, UploadError, as_document

if TYPE_CHECKING:
    from google.genai.client import AsyncClient


NOT_INDEXED = "Google could not index it."


class Indexer:
    """A fault of one file is noted in `upload`. Any other, such as a bad key, stops the work."""

    def __init__(
        self, client: AsyncClient, upload: Upload, progress: Callable[[Upload], object] | None
    ) -> None:
        self._client = client
        self._upload = upload
        self._progress = progress or (lambda upload: None)
        self._operations: dict[str, Any] = {}

    @property
    def pending(self) -> int:
        return len(self._operations)

    async def send(self, store: str, settings: Mapping[LocalFile, Any]) -> None:
        async def transfer(file: LocalFile) -> Any:
            with file.open() as stream:
                return await self._client.file_search_stores.upload_to_file_search_store(
                    file_search_store_name=store, file=stream, config=settings[file]
                )

        async def send_one(file: LocalFile) -> None:
            try:
                operation = await attempt(lambda: transfer(file), creates=True)
            except (InputError, ProviderError) as error:
                if isinstance(error, ProviderError) and not _is_about_the_file(error):
                    raise
                self._upload.failed[file.name] = str(error)
            else:
                self._operations[file.name] = operation
                self._upload.uploaded.append(file.name)
            self._progress(self._upload)

        self._progress(self._upload)
        await for_each(settings, send_one)

    async def wait(self, in_time: Callable[[], Awaitable[bool]]) -> bool:
        """False if the time ran out."""
        await for_each(list(self._operations), self._settle)
        while self._operations and await in_time():
            await for_each(list(self._operations), self._poll)
        return not self._operations

    def outcome(self) -> Upload:
        upload = self._upload
        upload.documents.sort(key=lambda each: each.display_name)
        if upload.failed:
            reasons = "; ".join(f"{name!r}: {why!r}" for name, why in sorted(upload.failed.items())[:5])
            error = UploadError(f"{len(upload.failed)} of {upload.total} files failed. {reasons}")
            error.upload = upload
            raise error
        return upload

    async def _poll(self, name: str) -> None:
        operation = self._operations[name]
        self._operations[name] = await attempt(lambda: self._client.operations.get(operation))
        await self._settle(name)

    async def _settle(self, name: str) -> None:
        """Google leaves out `done` from many an operation that has ended, so the document's state decides."""
        operation = self._operations[name]
        if key := operation.response and operation.response.document_name:
            documents = self._client.file_search_stores.documents
            try:
                document = as_document(await attempt(lambda: documents.get(name=key)))
            except NotFoundError:  # it does not show yet
                document = Document(key, name, "active" if operation.done else "pending")
            if document.state == "pending" and not operation.error:
                return
        elif not (operation.done or operation.error):
            return
        if key and document.state != "failed" and not operation.error:
            self._upload.documents.append(document)
        else:
            self._upload.failed[name] = (operation.error or {}).get("message") or NOT_INDEXED
        del self._operations[name]
        self._progress(self._upload)


def _is_about_the_file(error: ProviderError) -> bool:
    return type(error) is ProviderError and error.status in (400, 413, 415)
