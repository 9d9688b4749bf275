"""Gemini's actions, of the current set and the old one, as moves of a `Computer`."""

from asyncio import sleep
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, cast

from pydantic import BeforeValidator, ConfigDict, Field, ValidationError, validate_call

from modelhook import Computer, ToolError, WebComputer

from .keys import chord

DESKTOP_ACTIONS = {
    *("click", "double_click", "triple_click", "middle_click", "right_click", "mouse_down", "mouse_up"),
    *("move", "drag_and_drop", "scroll", "type", "press_key", "key_down", "key_up", "hotkey", "wait"),
    "take_screenshot",
}
BROWSER_ACTIONS = DESKTOP_ACTIONS | {"navigate", "go_back", "go_forward"}
OLD_ACTIONS = {
    *("open_web_browser", "wait_5_seconds", "go_back", "go_forward", "search", "navigate", "click_at"),
    *("hover_at", "type_text_at", "key_combination", "scroll_document", "scroll_at", "drag_and_drop"),
}

_GRID = 1000
_WHEEL_CLICK_PIXELS = 100
_DRAG_STEPS = 5
_SPELLINGS = {
    "start_x": "x",
    "start_y": "y",
    "destination_x": "end_x",
    "destination_y": "end_y",
    "key": "keys",
}
_DIRECTIONS = {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}

Position = Annotated[float, Field(ge=0, le=_GRID)]
Distance = Annotated[float, Field(ge=0, le=100_000)]
Seconds = Annotated[float, Field(ge=0, le=60)]
Direction = Annotated[Literal["up", "down", "left", "right"], BeforeValidator(lambda way: str(way).lower())]
Keys = str | list[str]


@dataclass
class Actions:
    """Each public method but `run` is the action of that name, and its signature checks the arguments."""

    _computer: Computer
    _search_url: str

    async def run(self, name: str, arguments: dict[str, Any]) -> None:
        action, known = _checked(name)
        spelt = {_SPELLINGS.get(key, key): value for key, value in arguments.items() if value is not None}
        try:
            await action(self, **{key: value for key, value in spelt.items() if key in known})
        except ValidationError as error:
            problems = "; ".join(f"{each['loc'][0]}: {each['msg']}" for each in error.errors())
            raise ToolError(f"Invalid arguments for {name}: {problems}.") from None

    async def move(self, x: Position, y: Position) -> None:
        width, height = self._computer.size
        await self._computer.move_mouse(_pixel(x, width), _pixel(y, height))

    async def click(self, x: Position, y: Position) -> None:
        await self._click(x, y, "left", 1)

    async def double_click(self, x: Position, y: Position) -> None:
        await self._click(x, y, "left", 2)

    async def triple_click(self, x: Position, y: Position) -> None:
        await self._click(x, y, "left", 3)

    async def middle_click(self, x: Position, y: Position) -> None:
        await self._click(x, y, "middle", 1)

    async def right_click(self, x: Position, y: Position) -> None:
        await self._click(x, y, "right", 1)

    async def mouse_down(self, x: Position, y: Position) -> None:
        await self.move(x, y)
        await self._computer.mouse_down("left", 1)

    async def mouse_up(self, x: Position, y: Position) -> None:
        await self.move(x, y)
        await self._computer.mouse_up("left", 1)

    async def drag_and_drop(self, x: Position, y: Position, end_x: Position, end_y: Position) -> None:
        await self.mouse_down(x, y)
        try:
            for step in range(1, _DRAG_STEPS + 1):  # pages take a single jump for no drag at all
                await self.move(x + (end_x - x) * step / _DRAG_STEPS, y + (end_y - y) * step / _DRAG_STEPS)
        finally:
            await self._computer.mouse_up("left", 1)

    async def scroll(
        self,
        direction: Direction,
        x: Position = _GRID / 2,
        y: Position = _GRID / 2,
        magnitude_in_pixels: Distance = 300,
        magnitude_in_wheel_clicks: Distance | None = None,
        magnitude: Distance | None = None,
    ) -> None:
        right, down = _DIRECTIONS[direction]
        pixels = magnitude_in_pixels
        if magnitude_in_wheel_clicks is not None:
            pixels = magnitude_in_wheel_clicks * _WHEEL_CLICK_PIXELS
        elif magnitude is not None:
            pixels = magnitude * self._computer.size[0 if right else 1] / _GRID
        await self.move(x, y)
        await self._computer.scroll(right * int(pixels), down * int(pixels))

    async def scroll_at(
        self,
        direction: Direction,
        x: Position = _GRID / 2,
        y: Position = _GRID / 2,
        magnitude: Distance = 800,
    ) -> None:
        await self.scroll(direction, x, y, magnitude=magnitude)

    async def type(self, text: str, press_enter: bool = False) -> None:
        await self._computer.type_text(text)
        if press_enter:
            await self.hotkey("Enter")

    async def type_text_at(
        self, x: Position, y: Position, text: str, press_enter: bool = True, clear_before_typing: bool = True
    ) -> None:
        await self.click(x, y)
        if clear_before_typing:
            await self.hotkey("Control+a")
            await self.hotkey("Delete")
        await self.type(text, press_enter)

    async def hotkey(self, keys: Keys) -> None:
        async with AsyncExitStack() as held:
            for key in chord(keys):
                await self._computer.key_down(key)
                held.push_async_callback(self._computer.key_up, key)

    async def key_down(self, keys: Keys) -> None:
        for key in chord(keys):
            await self._computer.key_down(key)

    async def key_up(self, keys: Keys) -> None:
        for key in reversed(chord(keys)):
            await self._computer.key_up(key)

    async def wait(self, seconds: Seconds = 1) -> None:
        await sleep(seconds)

    async def wait_5_seconds(self) -> None:
        await self.wait(5)

    async def take_screenshot(self) -> None:
        """Every action is answered with one."""

    async def navigate(self, url: str) -> None:
        await self._browser.navigate(url)

    async def search(self) -> None:
        await self._browser.navigate(self._search_url)

    async def go_back(self) -> None:
        await self._browser.go_back()

    async def go_forward(self) -> None:
        await self._browser.go_forward()

    click_at = click
    hover_at = move
    press_key = key_combination = hotkey
    scroll_document = scroll_at
    open_web_browser = take_screenshot

    @property
    def _browser(self) -> WebComputer:
        return cast(WebComputer, self._computer)  # other computers are not offered these actions

    async def _click(
        self, x: float, y: float, button: Literal["left", "middle", "right"], clicks: int
    ) -> None:
        await self.move(x, y)
        for count in range(1, clicks + 1):
            await self._computer.mouse_down(button, count)
            await self._computer.mouse_up(button, count)


def _pixel(position: float, size: int) -> int:
    return min(int(position * size // _GRID), size - 1)


@cache
def _checked(name: str) -> tuple[Callable[..., Awaitable[None]], set[str]]:
    """An action that validates its arguments, and their names."""
    method = getattr(Actions, name)
    config = ConfigDict(coerce_numbers_to_str=True)
    return validate_call(config=config)(method), method.__annotations__.keys() - {"return"}
