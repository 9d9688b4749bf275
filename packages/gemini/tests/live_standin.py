"""A strict stand-in for Gemini Live: a WebSocket server with TLS, on loopback.

`play` takes a script for each connection to come. A step of a script is a frame to send (a dict, or bytes to
send as they are), the kind of frame to wait for (see `kind_of`), seconds to sleep, a `Close`, or a function
of the `Peer` to await. After its script a connection only listens. One without a script answers each prompt.
"""

import asyncio
import base64
import json
import re
import ssl
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import trustme
from google.genai import types
from pydantic import ValidationError
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

KEY = "live-test-key"
DONE = {"serverContent": {"turnComplete": True}}
INTERRUPTED = {"serverContent": {"interrupted": True}}
GO_AWAY = {"goAway": {"timeLeft": "30s"}}
_PATH = re.compile(
    r"/+ws/google\.(ai\.generativelanguage\.v1beta|cloud\.aiplatform\.v1beta1)\.\w+[./]Bidi\w+"
)
_USERS_OWN = ("response", "args", "default")


@dataclass
class Close:
    """Without a code, the connection is cut."""

    code: int | None = None
    reason: str = ""


def said(text):
    return {"serverContent": {"outputTranscription": {"text": text}}}


def audio(pcm):
    blob = {"mimeType": "audio/pcm;rate=24000", "data": base64.b64encode(pcm).decode()}
    return {"serverContent": {"modelTurn": {"parts": [{"inlineData": blob}]}}}


def call(name, id="c1", **args):
    return {"toolCall": {"functionCalls": [{"id": id, "name": name, "args": args}]}}


def handle(value):
    return {"sessionResumptionUpdate": {"newHandle": value, "resumable": True}}


def camel(value, names=False):
    """The frame with its own keys in camelCase."""
    if isinstance(value, list):
        return [camel(each) for each in value]
    if not isinstance(value, dict):
        return value
    if names:
        return {key: camel(each) for key, each in value.items()}
    return {
        re.sub(r"_(\w)", lambda m: m[1].upper(), key): each
        if key in _USERS_OWN
        else camel(each, key == "properties")
        for key, each in value.items()
    }


def kind_of(frame):
    """One of setup, prompt, context, result, and the fields of realtimeInput."""
    [(name, body)] = frame.items()
    if name == "clientContent":
        return "prompt" if body.get("turnComplete") else "context"
    return {"toolResponse": "result", "realtimeInput": next(iter(body))}.get(name, name)


def _problem(frame):
    """Why the service would close the connection on this frame."""
    kind, text = kind_of(frame), json.dumps(frame)
    try:
        if "realtimeInput" in frame:
            types.LiveSendRealtimeInputParameters.model_validate_json(json.dumps(frame["realtimeInput"]))
        elif kind == "setup":
            setup = dict(frame["setup"])  # the SDK sends this field, but its type for a setup lacks it
            types.RealtimeInputConfig.model_validate(setup.pop("realtimeInputConfig", {}))
            types.LiveClientSetup.model_validate(setup)
        else:
            types.LiveClientMessage.model_validate_json(text)
    except ValidationError as error:
        return f"Invalid JSON payload: {error.errors()[0]['loc']}"
    if kind == "setup":
        model = frame["setup"]["model"]
        if re.search(r'"(parametersJsonSchema|\$?ref|oneOf|additionalProperties|NULL)"', text):
            return "Unsupported function declaration."
        if '["TEXT"]' in text and re.search(r"native-audio|gemini-[34](?!.*transcribe)", model):
            return "The model does not answer in TEXT."
        if "extended" in model and ("thinkingLevel" not in text or '"BLOCKING"' in text):
            return "This model needs a thinking level and non-blocking calls."
    if kind == "audio" and not frame["realtimeInput"]["audio"]["mimeType"].startswith("audio/pcm;rate="):
        return "Unsupported audio."
    if kind == "result" and '"mimeType": "application/pdf"' in text:
        return "Unsupported media in a function response."
    return None


class Peer:
    """One connection, with the `frames` that it got."""

    def __init__(self, socket):
        self.socket = socket
        self.frames = []

    @property
    def setup(self):
        return self.frames[0]["setup"]

    @property
    def kinds(self):
        return [kind_of(frame) for frame in self.frames[1:]]

    @property
    def results(self):
        answers = [frame["toolResponse"] for frame in self.frames if "toolResponse" in frame]
        return [each for answer in answers for each in answer["functionResponses"]]

    @property
    def pcm(self):
        blobs = [frame["realtimeInput"]["audio"] for frame in self.frames if kind_of(frame) == "audio"]
        return b"".join(base64.b64decode(blob["data"]) for blob in blobs)

    async def expect(self, *kinds):
        while True:
            self.frames.append(frame := camel(json.loads(await self.socket.recv())))
            if problem := _problem(frame):
                await self.socket.close(1007, problem[:120])
            elif kind_of(frame) in kinds:
                return frame

    async def play(self, steps):
        for step in steps:
            if isinstance(step, dict | bytes):
                await self.socket.send(step if isinstance(step, bytes) else json.dumps(step).encode())
            elif isinstance(step, str):
                await self.expect(step)
            elif isinstance(step, int | float):
                await asyncio.sleep(step)
            elif not isinstance(step, Close):
                await step(self)
            elif step.code:
                await self.socket.close(step.code, step.reason)
            else:
                await (await self.socket.ping())  # what was sent has arrived
                self.socket.transport.abort()


async def _chat(peer):
    while True:
        await peer.expect("prompt", "audioStreamEnd", "activityEnd")
        await peer.play([said("Hello "), audio(bytes(4800)), said("there."), DONE])


class LiveStandIn:
    def __init__(self):
        self.peers = []
        self.refusals = []
        """(status, headers) for each of the next handshakes to refuse."""
        self._scripts = []

    def play(self, *scripts, greet=True):
        """With `greet`, each script starts by answering the setup."""
        self._scripts += [[*([{"setupComplete": {}}] if greet else []), *script] for script in scripts]

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory()
        authority, file = trustme.CA(), Path(self._folder.name, "authority.pem")
        authority.cert_pem.write_to_path(str(file))
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(tls)
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run(tls, started)], daemon=True)
        self._thread.start()
        started.wait()
        self.environment = {
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_KEY": KEY,
            "SSL_CERT_FILE": str(file),
        }
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stop.set)
        self._thread.join()
        self._folder.cleanup()

    async def _run(self, tls, started):
        self._loop, self._stop = asyncio.get_running_loop(), asyncio.Event()
        options = {"ssl": tls, "process_request": self._admit, "close_timeout": 1}
        async with serve(self._serve, "127.0.0.1", 0, **options) as server:
            self.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            started.set()
            await self._stop.wait()

    def _admit(self, socket, request):
        if self.refusals:
            status, headers = self.refusals.pop(0)
            response = socket.respond(status, "Refused.")
            response.headers.update(headers)
            return response
        return None if _PATH.fullmatch(request.path) else socket.respond(404, "No such path.")

    async def _serve(self, socket):
        self.peers.append(peer := Peer(socket))
        try:
            await peer.expect("setup")
            headers = socket.request.headers
            key = headers.get("x-goog-api-key") or headers.get("authorization", "").removeprefix("Bearer ")
            if key != KEY:
                await socket.close(1007, f"API key not valid: {key}")
            await peer.play(self._scripts.pop(0) if self._scripts else [{"setupComplete": {}}, _chat])
            await peer.expect()
        except ConnectionClosed:
            pass
