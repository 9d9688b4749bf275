"""What a model needs of a screen in order to operate it."""

from dataclasses import dataclass, field
from typing import Literal, Protocol, runtime_checkable

Button = Literal["left", "middle", "right"]


@dataclass(frozen=True, slots=True)
class Screenshot:
    """The whole screen, with the address of the page on it."""

    png: bytes = field(repr=False)
    url: str | None = None
    notes: tuple[str, ...] = ()
    """What happened that the picture does not show, such as a refused download. The model reads these."""


@runtime_checkable
class Computer(Protocol):
    """A screen, a mouse and a keyboard. A method raises `ToolError` to tell the model that it failed.

    Positions and distances are pixels. A key is one character, or a name from the web's
    `KeyboardEvent.key`, such as "Enter", "ArrowLeft" or "Control". The event loop may differ between calls.
    """

    @property
    def size(self) -> tuple[int, int]:
        """The screen's width and height."""

    async def screenshot(self) -> Screenshot:
        """The screen, once it has settled after the last input."""

    async def move_mouse(self, x: int, y: int) -> None: ...

    async def mouse_down(self, button: Button, count: int) -> None:
        """`count` is 2 for the second press of a double click, and so on."""

    async def mouse_up(self, button: Button, count: int) -> None: ...

    async def scroll(self, right: int, down: int) -> None:
        """Scrolls what is under the mouse."""

    async def key_down(self, key: str) -> None: ...

    async def key_up(self, key: str) -> None: ...

    async def type_text(self, text: str) -> None: ...


@runtime_checkable
class WebComputer(Computer, Protocol):
    """A computer whose screen is a web page."""

    async def navigate(self, url: str) -> None: ...

    async def go_back(self) -> None: ...

    async def go_forward(self) -> None: ...
