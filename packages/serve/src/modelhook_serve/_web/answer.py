"""A response that is worked out while the client waits, and stops when it leaves."""

import asyncio
from collections.abc import Awaitable, Callable

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from .errors import Refusal, refusal_of

_MOST_AHEAD = 1 << 16
_working: set[asyncio.Task[None]] = set()  # a call that is cleaning up outlives a cancelled request


class Outlet:
    """Takes the frames of a stream. Those that are written together are sent together."""

    def __init__(self) -> None:
        self.started = False
        """Until the first frame, an error can still have its own status."""
        self.on_error: Callable[[Refusal], None] = lambda refusal: None
        """Writes an error that comes later."""
        self.ahead = 0
        self._frames: list[str] = []
        self._ready = asyncio.Event()
        self._sent = asyncio.Event()

    def write(self, frames: str) -> None:
        if not self._frames:
            self.started = True
            self._ready.set()
        self._frames.append(frames)
        self.ahead += len(frames)

    @property
    def full(self) -> bool:
        return self.ahead > _MOST_AHEAD

    async def drained(self) -> None:
        while self.ahead:
            self._sent.clear()
            await self._sent.wait()

    async def pump(self, work: asyncio.Task[None], head: Response, send: Send) -> None:
        work.add_done_callback(lambda _: self._ready.set())
        await self._ready.wait()
        if not self.started:
            return
        await send({"type": "http.response.start", "status": 200, "headers": head.raw_headers})
        while not work.cancelled():
            self._ready.clear()
            text, self._frames, more = "".join(self._frames), [], not work.done()
            body = text.encode(errors="backslashreplace")  # which spells a lone surrogate as JSON does
            await send({"type": "http.response.body", "body": body, "more_body": more})
            if not more:
                return
            self.ahead -= len(text)
            self._sent.set()
            await self._ready.wait()


class Answer(Response):
    """`work` writes a stream to its outlet, or returns a whole response."""

    media_type = "text/event-stream"

    def __init__(self, work: Callable[[Outlet], Awaitable[Response | None]], **headers: str) -> None:
        self.status_code, self.background = 200, None
        self.init_headers({"cache-control": "no-cache", "x-accel-buffering": "no", **headers})
        self._work = work
        self._whole: Response | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        outlet = Outlet()
        work = asyncio.create_task(self._run(outlet))
        _working.add(work)
        work.add_done_callback(_working.discard)
        watch = asyncio.create_task(_stop_on_leaving(receive, work))
        try:
            await outlet.pump(work, self, send)
        except OSError:  # how some servers tell of a client that left
            pass
        finally:
            watch.cancel()
            if not work.done():
                if not work.cancelling():
                    work.cancel()
                await asyncio.wait([work])
        if not outlet.started:
            await (self._whole or Response(status_code=499))(scope, receive, send)
        if self.background is not None:
            await self.background()

    async def _run(self, outlet: Outlet) -> None:
        try:
            self._whole = await self._work(outlet)
        except (Exception, SystemExit) as error:  # a tool that exits must not take the server along
            refusal = refusal_of(error if isinstance(error, Exception) else RuntimeError(repr(error)))
            if outlet.started:
                outlet.on_error(refusal)
            else:
                self._whole = refusal.response()


async def _stop_on_leaving(receive: Receive, work: asyncio.Task[None]) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
    work.cancel()
