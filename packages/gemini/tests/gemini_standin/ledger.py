"""Remembers what the server issued, so that it can tell when that comes back changed."""

import base64
import contextlib
import copy
import json
import os
import re

from .fields import standard_base64
from .wire import Refusal, encode, objects_in, refuse_if

SKIP = b"skip_thought_signature_validator"
DEVELOPER_SKIP = b"context_engineering_is_the_way_to_go"


def new_token():
    """Random base64 that differs between the two alphabets."""
    return base64.b64encode(b"\xfb\xff\xfe" + os.urandom(22)).decode()


def is_placeholder(signature, vertex):
    words = [SKIP] if vertex else [SKIP, DEVELOPER_SKIP]
    return any(signature in (standard_base64(w.decode()), base64.b64encode(w).decode()) for w in words)


def payload(part):
    """A part without its signature, and without the empty values that either side may leave out."""
    return {
        key: {k: v for k, v in value.items() if v} if isinstance(value, dict) else value
        for key, value in part.items()
        if key != "thoughtSignature" and value is not False
    }


def signatures(parts):
    return [standard_base64(part["thoughtSignature"]) for part in parts if part.get("thoughtSignature")]


def server_ids(parts):
    return [part[kind].get("id") for part in parts for kind in ("toolCall", "toolResponse") if kind in part]


def without_token(request):
    return {key: value for key, value in request.body.items() if value and key != "continuationToken"}


class Ledger:
    def __init__(self):
        self._payloads = []
        self._server_ids = set()
        self._from_vertex = {}  # by signature
        self._signed_payloads = {}  # by signature
        self._turns = []
        self._paused_requests = {}  # by continuation token

    def trust(self, parts, vertex=False):
        """Accept these parts and their signatures from now on, wherever a client puts them."""
        self._payloads += [payload(part) for part in parts]
        self._server_ids.update(server_ids(parts))
        self._from_vertex.update(dict.fromkeys(signatures(parts), vertex))

    def record(self, parts, request):
        """Accept these parts from now on, but only as they were sent."""
        parts = copy.deepcopy(parts)
        self.trust(parts, request.vertex)
        self._signed_payloads.update({each: payload(part) for part in parts for each in signatures([part])})
        self._turns.append(parts)

    def trust_response(self, response, request):
        """Trust whatever can be read from a raw response, which may be malformed on purpose."""
        body = encode(response.body)
        for event in (re.findall(rb"^data:(.*)", body, re.M) or [body]) if isinstance(body, bytes) else []:
            with contextlib.suppress(ValueError, TypeError, AttributeError, Refusal):
                for each in objects_in(json.loads(event)):
                    self.trust(each.get("parts", []), request.vertex)
                    if "continuationToken" in each:
                        self.pause(each["continuationToken"], request)

    def pause(self, token, request):
        self._paused_requests[standard_base64(token)] = without_token(request)

    def issued(self, part):
        return payload(part) in self._payloads

    def check_continuation(self, request):
        if token := request.body.get("continuationToken"):
            refuse_if(token not in self._paused_requests, "Invalid continuation token.")
            refuse_if(
                self._paused_requests[token] != without_token(request),
                "The request differs from the one that the continuation token was issued for.",
            )

    def check(self, parts, request):
        """Refuse a model turn that is not what the server sent."""
        for part in parts:
            for signature in signatures([part]):
                self._check_signature(signature, part, request.vertex)
        ids, returned = server_ids(parts), signatures(parts)
        for each in ids:
            refuse_if(each not in self._server_ids, f"Unknown server-side tool call id {each!r}.")
        if not request.combining:
            return
        for turn in self._turns:
            expected = signatures(turn)
            if set(expected) & set(returned):
                refuse_if(
                    [each for each in returned if each in expected] != expected,
                    "A thought_signature is missing or out of order. Tool combination needs every one.",
                )
        for part in parts:
            refuse_if(
                server_ids([part])
                and not signatures([part])
                and payload(part) in self._signed_payloads.values(),
                "A server-side tool part is missing its thought_signature.",
            )

    def _check_signature(self, signature, part, vertex):
        if is_placeholder(signature, vertex):
            return
        refuse_if(signature not in self._from_vertex, "Corrupted thought signature.")
        refuse_if(self._from_vertex[signature] != vertex, "Thought signature was issued by another backend.")
        refuse_if(
            self._signed_payloads.get(signature, payload(part)) != payload(part),
            "Thought signature is not valid: it was moved, or its part was changed.",
        )
