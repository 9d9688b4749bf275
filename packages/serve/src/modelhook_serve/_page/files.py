"""The page's own files. They hold no data, so they need no key."""

from functools import partial
from pathlib import Path

from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route

_FOLDER = Path(__file__).parent / "static"
_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}  # Windows may say otherwise
_POLICY = [
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' data:",
    "media-src data: blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",  # with no policy allowed, no text can be set as HTML
    "trusted-types 'none'",
]
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "cross-origin-opener-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",  # or a link in a reply would be looked up without a click
    "cache-control": "no-cache",
}


def file_routes() -> list[Route]:
    routes = [Route("/", partial(_file, _FOLDER / "index.html", "text/html"))]
    for path in _FOLDER.rglob("*"):
        if kind := _TYPES.get(path.suffix):
            routes.append(Route(f"/page/{path.relative_to(_FOLDER).as_posix()}", partial(_file, path, kind)))
    return routes


async def _file(path: Path, kind: str, request: Request) -> Response:
    return FileResponse(path, media_type=kind, headers=_HEADERS)
