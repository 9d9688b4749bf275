"""uvicorn's quick HTTP parser, with the limit on headers that it lacks."""

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 256 << 10


class Limited(HttpToolsProtocol):
    _gathered = 0

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > _MOST_HEADER_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are larger than the limit of {_MOST_HEADER_BYTES:,} bytes.")

    def on_headers_complete(self) -> None:
        self._gathered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)
