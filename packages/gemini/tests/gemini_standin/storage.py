"""File Search stores and the Files API, in memory."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from . import fields
from .replies import new_id
from .wire import Raw, Refusal, refuse_if

STORE = r"fileSearchStores/[^/:]+"
DOCUMENT_LIMIT = 100 * 2**20


@dataclass
class Indexing:
    """How the work on one uploaded document or file goes."""

    polls: float = 0  # it ends on this poll: 0 is at once, math.inf is never
    error: str | None = None
    omit_done: bool = False  # end with a `response` but no `done`


def timestamp(hours=0):
    return (datetime.now(UTC) + timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def new_resource(name, **values):
    return {"name": name, "createTime": timestamp(), "updateTime": timestamp(), **values}


def page(request, key, items, most):
    query = {fields.camel(name): value for name, value in request.query.items()}
    token = re.fullmatch(r"from-(\d+)", query.get("pageToken", "from-0"))
    refuse_if(not token, "Invalid page token.")
    start = int(token[1])
    end = start + min(int(query.get("pageSize", 0)) or most, most)
    found = {key: items[start:end], "nextPageToken": f"from-{end}" if end < len(items) else None}
    return {name: value for name, value in found.items() if value}


def find(resources, name):
    refuse_if(name not in resources, f"{name} was not found.", 404)
    return resources[name]


class Storage:
    def __init__(self, service):
        self._service = service
        self.stores, self.documents, self.files = {}, {}, {}  # wire objects by name
        self.data = {}  # the bytes of each document and file, by name
        self._uploads, self._operations, self._work = {}, {}, {}
        self.routes = [
            ("POST", "fileSearchStores", self.create_store),
            ("GET", "fileSearchStores", self.list_stores),
            ("GET", f"({STORE})", self.get_store),
            ("DELETE", f"({STORE})", self.delete_store),
            ("POST", f"upload/({STORE}):uploadToFileSearchStore", self.upload_document),
            ("POST", f"({STORE}):importFile", self.import_file),
            ("GET", f"({STORE}/(?:upload/)?operations/.+)", self.get_operation),
            ("GET", f"({STORE})/documents", self.list_documents),
            ("GET", f"({STORE}/documents/.+)", self.get_document),
            ("DELETE", f"({STORE}/documents/.+)", self.delete_document),
            ("POST", "upload/files", self.upload_file),
            ("GET", "files", self.list_files),
            ("GET", "(files/.+)", self.get_file),
            ("DELETE", "(files/.+)", self.delete_file),
        ]

    def create_store(self, request):
        body = {"embeddingModel": "models/gemini-embedding-001"} | fields.parse(request, fields.STORE)
        slug = re.sub(r"[^a-z0-9]", "", body.get("displayName", "").lower())
        name = "fileSearchStores/" + f"{slug}-{new_id()}".lstrip("-")
        self.stores[name] = new_resource(name, **body)
        return self.stores[name]

    def list_stores(self, request):
        stores = [self.get_store(request, name) for name in self.stores]
        return page(request, "fileSearchStores", stores, self._service.page_size)

    def get_store(self, request, name):
        documents = self._documents_in(name)
        counts = {"sizeBytes": sum(int(document["sizeBytes"]) for document in documents)}
        for state in ("active", "pending", "failed"):
            counts[f"{state}DocumentsCount"] = sum(d["state"] == f"STATE_{state.upper()}" for d in documents)
        return self.stores[name] | {key: str(count) for key, count in counts.items() if count}

    def delete_store(self, request, name):
        for document in self._documents_in(name):
            self.delete_document(request, document["name"])
        del self.stores[name]
        return {}

    def list_documents(self, request, store):
        return page(request, "documents", self._documents_in(store), self._service.page_size)

    def get_document(self, request, name):
        find(self.documents, name)
        self._advance(name)
        return self.documents[name]

    def delete_document(self, request, name):
        find(self.documents, name)
        if request.query.get("force", "").lower() != "true":
            raise Refusal("Cannot delete a non-empty resource without force.", status="FAILED_PRECONDITION")
        del self.documents[name], self.data[name]
        return {}

    def upload_document(self, request, store):
        find(self.stores, store)
        body = {"mimeType": request.headers.get("x-goog-upload-header-content-type", "text/plain")}
        body |= fields.parse(request, fields.UPLOAD)
        check_document(body, int(request.headers.get("x-goog-upload-header-content-length", 0)))
        return self._start_upload(request, lambda data: self._index(store, "upload/operations", body, data))

    def import_file(self, request, store):
        find(self.stores, store)
        body = fields.parse(request, fields.IMPORT)
        file = find(self.files, body.get("fileName"))
        body = {"displayName": file["name"].removeprefix("files/"), "mimeType": file["mimeType"]} | body
        check_document(body, int(file["sizeBytes"]))
        return self._index(store, "operations", body, self.data[file["name"]])

    def get_operation(self, request, name):
        document, indexing = find(self._operations, name)
        self._advance(document["name"])
        if document["state"] == "STATE_PENDING":
            return {"name": name}
        if indexing.error:
            return {"name": name, "done": True, "error": {"code": 13, "message": indexing.error}}
        response = {"parent": name.partition("/operations")[0].removesuffix("/upload")}
        response |= {"documentName": document["name"], "sizeBytes": document["sizeBytes"]}
        return {"name": name, "response": response} | ({} if indexing.omit_done else {"done": True})

    def upload_file(self, request):
        given = fields.parse(request, fields.FILE).get("file", {})
        name = given.get("name") or f"files/{new_id()}"
        mime_type = request.headers.get("x-goog-upload-header-content-type", "application/octet-stream")

        def finish(data):
            file = new_resource(name, mimeType=mime_type, expirationTime=timestamp(hours=48)) | given
            file |= {"uri": f"{self._service.url}/v1beta/{name}", "sizeBytes": str(len(data))}
            self.files[name], self.data[name] = file, data
            indexing = self._next_indexing(file)
            failed = {"state": "FAILED", "error": {"code": 3, "message": indexing.error}}
            file["state"] = "PROCESSING"
            self._work[name] = (file, failed if indexing.error else {"state": "ACTIVE"}, indexing.polls)
            return {"file": self.get_file(request, name)}

        return self._start_upload(request, finish)

    def list_files(self, request):
        return page(request, "files", list(self.files.values()), self._service.page_size)

    def get_file(self, request, name):
        find(self.files, name)
        self._advance(name)
        return self.files[name]

    def delete_file(self, request, name):
        find(self.files, name)
        del self.files[name], self.data[name]
        return {}

    def check_file_uri(self, uri):
        if uri.startswith(f"{self._service.url}/v1beta/"):
            file = find(self.files, uri.partition("/v1beta/")[2])
            if file["state"] != "ACTIVE":
                raise Refusal(f"{file['name']} is not in an ACTIVE state.", status="FAILED_PRECONDITION")

    def receive_piece(self, request):
        received, size, finish = find(self._uploads, request.query["upload_id"])
        refuse_if(request.headers.get("x-goog-upload-offset") != str(len(received)), "Wrong upload offset.")
        received += request.data
        if "finalize" not in request.headers.get("x-goog-upload-command", ""):
            return Raw(headers={"X-Goog-Upload-Status": "active"})
        del self._uploads[request.query["upload_id"]]
        refuse_if(size not in (None, str(len(received))), "The upload is not of the declared size.")
        return Raw(finish(bytes(received)), headers={"X-Goog-Upload-Status": "final"})

    def _start_upload(self, request, finish):
        headers, upload_id = request.headers, new_id()
        refuse_if(
            (headers.get("x-goog-upload-protocol"), headers.get("x-goog-upload-command"))
            != ("resumable", "start"),
            "Expected the start of a resumable upload.",
        )
        self._uploads[upload_id] = (bytearray(), headers.get("x-goog-upload-header-content-length"), finish)
        url = f"{self._service.url}{request.path}?upload_id={upload_id}&upload_protocol=resumable"
        return Raw(headers={"X-Goog-Upload-URL": url, "X-Goog-Upload-Status": "active"})

    def _index(self, store, collection, body, data):
        name, operation = f"{store}/documents/{new_id()}", f"{store}/{collection}/{new_id()}"
        kept = {key: body[key] for key in ("displayName", "mimeType", "customMetadata") if key in body}
        document = new_resource(name, state="STATE_PENDING", sizeBytes=str(len(data)), **kept)
        indexing = self._next_indexing(document)
        self.documents[name], self.data[name] = document, data
        self._work[name] = (
            document,
            {"state": "STATE_FAILED" if indexing.error else "STATE_ACTIVE"},
            indexing.polls,
        )
        self._operations[operation] = (document, indexing)
        return self.get_operation(None, operation)

    def _next_indexing(self, resource):
        indexing = self._service.indexing
        return indexing(resource) if callable(indexing) else indexing

    def _advance(self, name):
        resource, outcome, polls_left = self._work[name]
        self._work[name] = (resource, outcome, polls_left - 1)
        if polls_left <= 0:
            resource.update(outcome)

    def _documents_in(self, store):
        find(self.stores, store)
        return [document for name, document in self.documents.items() if name.startswith(f"{store}/")]


def check_document(body, size):
    metadata = body.get("customMetadata", [])
    refuse_if(size > DOCUMENT_LIMIT, "The document is larger than 100 MB.")
    refuse_if(body["mimeType"].startswith(("audio/", "video/")), f"Unsupported MIME type: {body['mimeType']}")
    refuse_if(len(metadata) > 20, "A document can have at most 20 custom_metadata entries.")
    refuse_if(
        any("key" not in e or len(e) != 2 for e in metadata), "custom_metadata needs a key and one value."
    )
