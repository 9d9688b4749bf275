"""The stand-in itself: checks the key, routes each request and plays the script."""

import copy
import re
import threading
from collections import deque

from . import fields, models, vectors
from .caches import Caches
from .history import check_history
from .ledger import Ledger
from .replies import Turn
from .rules import check_settings
from .server import Server
from .storage import Indexing, Storage, page
from .wire import Raw, Refusal, detail, objects_in, refuse_if

VERSION = r"/(upload/)?v1(?:alpha|beta|beta1)?/(?:projects/[^/]+/locations/[^/]+/)?(?:publishers/[^/]+/)?"


class StandIn:
    """A Gemini server that lasts for a `with` block.

    A reply is a `Turn`, a string, a wire part or a list of them, a `Raw`, or a function of the `Request`
    that returns one of those. A refused request uses up no reply.
    """

    def __init__(self, *replies, key="stand-in-key"):
        self.key = key
        self.requests = []
        self.replies = deque(replies)
        self.default = None  # the reply once the queue is empty
        self.models = list(models.LISTED)  # listed; others work too
        self.missing_models = set()  # these give 404
        self.page_size = 10
        self.indexing = Indexing()  # or a function of the new document or file
        self.storage = Storage(self)
        self._ledger = Ledger()
        self.caches = Caches(self._ledger)
        self._intercepts = []
        self._crashes = []
        self._lock = threading.RLock()
        self._routes = [
            ("POST", r"(?:models|endpoints)/[^/:]+:(?:generateContent|streamGenerateContent)", self._admit),
            ("POST", r"(?:models|endpoints)/[^/:]+:countTokens", self._count_tokens),
            ("POST", r"models/[^/:]+:batchEmbedContents", self._embed_batch),
            ("GET", r"models", self._list_models),
            ("GET", r"models/([^/:]+)", lambda request, name: models.describe(name)),
            *self.storage.routes,
            *self.caches.routes,
        ]

    def __enter__(self):
        self._server = Server(self._respond)
        self.url = self._server.url
        return self

    def __exit__(self, *exc_info):
        self._server.stop()
        if self._crashes:  # such as a failed assertion in a scripted function
            raise self._crashes[0]

    @property
    def refusals(self):
        return [request.refusal for request in self.requests if request.refusal]

    @property
    def connections(self):
        return len(self._server.connections)

    def queue(self, *replies):
        self.replies.extend(replies)

    def intercept(self, path_fragment, *responses):
        """Answer the next requests whose path holds the fragment with these `Raw`s, unchecked."""
        self._intercepts += [(path_fragment, response) for response in responses]

    def trust(self, parts, *, vertex=False):
        """Accept the signatures and ids of wire parts that another server issued."""
        self._ledger.trust(parts, vertex)

    def _respond(self, request):
        try:
            with self._lock:
                self.requests.append(request)
                answer = self._route(request)
                if isinstance(answer, dict):
                    return Raw(copy.deepcopy(answer))
            return answer if isinstance(answer, Raw) else answer()
        except Refusal as refusal:
            request.refusal = str(refusal)
            return refusal.response
        except BaseException as crash:  # pytest's failures are not Exceptions
            self._crashes.append(crash)
            return Raw.error(400, f"The stand-in crashed: {crash!r}")

    def _route(self, request):
        for index, (fragment, _) in enumerate(self._intercepts):
            if fragment in request.path:
                return self._intercepts.pop(index)[1]
        if "upload_id" in request.query:
            return self.storage.receive_piece(request)
        self._check_key(request)
        refuse_if(
            request.model in self.missing_models,
            f"models/{request.model} is not found for API version v1beta.",
            404,
        )
        refuse_if("%2f" in request.raw_path.lower(), f"{request.raw_path} was not found.", 404)
        resource = re.sub(f"^{VERSION}", r"\1", request.path)
        for method, pattern, handler in self._routes:
            if method == request.method and (match := re.fullmatch(pattern, resource)):
                return handler(request, *match.groups())
        raise Refusal(f"{request.method} {request.path} was not found.", 404)

    def _check_key(self, request):
        key = request.headers.get("x-goog-api-key") or request.query.get("key")
        if request.vertex:
            token = request.headers.get("authorization", "").removeprefix("Bearer ")
            refuse_if(self.key not in (key, token), "Request had invalid authentication credentials.", 401)
            return
        refuse_if(not key, "Method doesn't allow unregistered callers. Please use an API key.", 403)
        if key != self.key:
            details = [
                detail("ErrorInfo", reason="API_KEY_INVALID", domain="googleapis.com"),
                detail("DebugInfo", detail=f"Invalid API key: {key}"),  # Google echoes it too
            ]
            raise Refusal("API key not valid. Please pass a valid API key.", details=details)

    def _admit(self, request):
        """Check a request and take its reply, to be played outside the lock since it may block."""
        fields.parse(request, fields.GENERATE, self._ledger.issued)
        check_settings(request)
        self.caches.apply(request)
        check_history(request, self._ledger)
        self._ledger.check_continuation(request)
        for each in objects_in(request.body["contents"]):
            self.storage.check_file_uri(str(each.get("fileUri", "")))
        reply = self.replies.popleft() if self.replies else self.default
        refuse_if(reply is None, "The stand-in has no reply queued.")
        return lambda: self._play(reply, request)

    def _play(self, reply, request):
        if callable(reply):
            reply = reply(request)
        with self._lock:
            if isinstance(reply, Raw):
                self._ledger.trust_response(reply, request)
                return reply
            return (reply if isinstance(reply, Turn) else Turn(reply)).render(request, self._ledger)

    def _count_tokens(self, request):
        body = fields.parse(request, fields.PROMPT if request.vertex else fields.COUNT, self._ledger.issued)
        refuse_if(not body.get("generateContentRequest", body).get("contents"), "contents is not specified.")
        return {"totalTokens": vectors.count_tokens(body)}

    def _embed_batch(self, request):
        batch = fields.parse(request, {"requests": list[fields.EMBED]}).get("requests", [])
        refuse_if(not batch, "BatchEmbedContentsRequest.requests: must not be empty.")
        refuse_if(
            len(batch) > 100, "BatchEmbedContentsRequest.requests: at most 100 requests can be in one batch."
        )
        embeddings = []
        for each in batch:
            refuse_if(
                each.get("model") != f"models/{request.model}", "Each request must name the batch's model."
            )
            refuse_if(not each.get("content", {}).get("parts"), "content.parts must not be empty.")
            refuse_if(
                request.model == "gemini-embedding-001" and "text" not in each["content"]["parts"][0],
                f"{request.model} embeds only text.",
            )
            dimensions = int(each.get("outputDimensionality", vectors.FULL_DIMENSIONS))
            embeddings.append(
                {"values": vectors.embedding(vectors.text_in(each) or str(each["content"]), dimensions)}
            )
        return {"embeddings": embeddings, "usageMetadata": {"promptTokenCount": vectors.count_tokens(batch)}}

    def _list_models(self, request):
        return page(request, "models", [models.describe(name) for name in self.models], self.page_size)
