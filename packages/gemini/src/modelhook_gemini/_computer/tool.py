"""Computer Use: Gemini looks at screenshots and asks for actions, which run here."""

import asyncio
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import takewhile
from typing import Any

from modelhook import (
    Adjustment,
    Computer,
    ConfigError,
    Media,
    Message,
    NotStarted,
    Request,
    Tool,
    ToolCall,
    ToolContext,
    ToolError,
    ToolOutput,
    ToolResult,
    UnsupportedError,
    WebComputer,
)

from .._builtins import GeminiTool, given, listed
from .._wire.encode import FLAG, asks_approval
from .actions import BROWSER_ACTIONS, DESKTOP_ACTIONS, OLD_ACTIONS, Actions

_ACTIONS = BROWSER_ACTIONS | OLD_ACTIONS
_OLD_MODELS = ("gemini-2.5-computer-use", "gemini-3.1-pro-preview", "gemini-3-flash-preview")


@dataclass(frozen=True)
class ComputerUse(GeminiTool):
    """Lets the model operate a `modelhook.Computer`, such as a `modelhook_browser.Browser`."""

    name = "computer_use"
    needs_flag = False
    computer: Computer
    _: KW_ONLY
    exclude: Sequence[str] = ()
    """Actions that the model may not take. A function of yours may then have the same name."""
    keep_screenshots: int = 3
    """How many of the latest turns are sent with their screenshots."""
    search_url: str = "https://www.google.com/"
    """The page that the `search` action of older models opens."""
    detect_prompt_injection: bool = False
    disabled_safety_policies: Sequence[str] = ()
    """Google's names, such as "USER_CONSENT_MANAGEMENT", for kinds of action that it should not flag."""

    def __post_init__(self) -> None:
        if isinstance(self.computer, type) or not isinstance(self.computer, Computer):
            raise ConfigError(
                "ComputerUse takes an object with the methods of modelhook.Computer, such as "
                "modelhook_browser.Browser(url)."
            )
        vars(self).update(
            exclude=listed(self.exclude), disabled_safety_policies=listed(self.disabled_safety_policies)
        )
        for name in self.exclude:
            if name not in _ACTIONS:
                raise ConfigError(f"{name!r} is no action. exclude= takes: {', '.join(sorted(_ACTIONS))}.")
        if type(self.keep_screenshots) is not int or self.keep_screenshots < 1:
            raise ConfigError("keep_screenshots must be a whole number from 1 up.")

    def declaration(self) -> dict[str, Any]:
        options = given(
            environment="ENVIRONMENT_BROWSER" if self._is_browser else "ENVIRONMENT_DESKTOP",
            excludedPredefinedFunctions=list(self.exclude) or None,
            enablePromptInjectionDetection=self.detect_prompt_injection or None,
            disabledSafetyPolicies=list(self.disabled_safety_policies) or None,
        )
        return {"computerUse": options}

    def client_tool(self) -> Tool:
        return Tool(
            self.name, function=self._answer, typed=True, sequential=True, confirm=self._needs_approval
        )

    def prepare(self, request: Request[Any]) -> tuple[Request[Any], list[Adjustment]]:
        functions = {tool.name for tool in request.tools}
        self._check_model(request.model.name, functions)
        messages = list(request.messages)
        if self._is_browser:
            _add_missing_urls(messages, functions)
        left_out = _leave_out_screenshots(messages, self.keep_screenshots, functions)
        note = f"Sent only the screenshots of the last {self.keep_screenshots} turns."
        return request.replace(messages=messages), [Adjustment("old_screenshots", note)] if left_out else []

    @property
    def _is_browser(self) -> bool:
        return isinstance(self.computer, WebComputer)

    def _check_model(self, model: str, functions: set[str]) -> None:
        active = BROWSER_ACTIONS if self._is_browser else DESKTOP_ACTIONS
        if model.rpartition("/")[2].startswith(_OLD_MODELS):
            if not self._is_browser:
                raise UnsupportedError(
                    f"{model} operates only browsers. Use Gemini 3.5 or later for a desktop."
                )
            active = OLD_ACTIONS
        if shared := sorted(functions & active - {*self.exclude}):
            raise ConfigError(
                f"{shared[0]!r} is one of {model}'s own actions. Rename your function, or replace the action "
                f"with ComputerUse(..., exclude={shared})."
            )

    def _refusal(self, call: ToolCall) -> str | None:
        """Why this call may never run."""
        if call.name not in (_ACTIONS if self._is_browser else DESKTOP_ACTIONS):
            return f"There is no action or function {call.name!r}."
        if call.name in self.exclude:
            return f"The action {call.name} is excluded."
        if FLAG in call.arguments and not asks_approval(call.arguments[FLAG]):
            return "Not run, because of its safety decision."
        return None

    def _needs_approval(self, call: ToolCall) -> bool:
        return FLAG in call.arguments and self._refusal(call) is None

    async def _answer(self, context: ToolContext, /, **_: Any) -> ToolOutput:
        problem = None
        try:
            await self._act(context)
        except ToolError as error:
            problem = str(error)
        try:
            screen = await self.computer.screenshot()
        except ToolError as error:  # the model must not take this for a failure of the action
            raise ToolError(f"{problem or 'The action was done.'} There is no screenshot: {error}") from None
        content = given(error=problem, url=screen.url, notes=screen.notes or None)
        return ToolOutput(content, [Media("image/png", screen.png)], is_error=problem is not None)

    async def _act(self, context: ToolContext) -> None:
        call = context.call
        if refusal := self._refusal(call):
            raise ToolError(refusal)
        earlier = _earlier_in_turn(context)
        if any(result.is_error for result in earlier):  # or Enter could press the button that was declined
            raise ToolError("Not run, because an earlier call of this turn failed or was declined.")
        if self._needs_approval(call) and call.name != "navigate":
            results = [result for message in context.messages for result in message.tool_results] + earlier
            seen = [url for result in results if result.name in _ACTIONS and (url := _url_in(result))]
            if seen and seen[-1] != await self._url_before_acting():
                raise ToolError(
                    "Not run, because the browser is no longer on the page that it was meant for."
                )
        await Actions(self.computer, self.search_url).run(call.name, call.arguments)

    async def _url_before_acting(self) -> str | None:
        try:
            return (await self.computer.screenshot()).url
        except (Exception, asyncio.CancelledError) as error:
            raise NotStarted(f"The page could not be checked ({error!r}).") from error


def safety_explanation(call: ToolCall) -> str:
    """Why Gemini wants this action or function call approved, or "" if it gave no reason."""
    wire = call.provider_data.data.get("wire", {}) if call.provider_data else {}
    flag = wire.get("functionCall", {}).get("args", call.arguments).get(FLAG)
    return str(flag.get("explanation", "")) if isinstance(flag, dict) else ""


def _url_in(result: ToolResult) -> str | None:
    return result.content.get("url") if isinstance(result.content, dict) else None


def _earlier_in_turn(context: ToolContext) -> list[ToolResult]:
    """The results of the calls before this one, also from before a pause for approval."""
    turn = next(message for message in reversed(context.messages) if message.role == "model")
    results = {result.id: result for result in context.messages[-1].tool_results} | dict(context.results)
    before = takewhile(lambda call: call.id != context.call.id, turn.tool_calls)
    return [results[call.id] for call in before if call.id in results]


def _add_missing_urls(messages: list[Message], functions: set[str]) -> None:
    """The API wants a URL in each action's result, also in an error from the core, such as a denial."""
    url = "about:blank"
    for at, message in enumerate(messages):
        results = message.tool_results
        for index, result in enumerate(results):
            if result.name not in functions:
                url = _url_in(result) or url
                if result.is_error and isinstance(result.content, str):
                    results[index] = replace(result, content={"error": result.content, "url": url})
                    messages[at] = replace(message, parts=tuple(results))


def _leave_out_screenshots(messages: list[Message], keep: int, functions: set[str]) -> bool:
    """Takes them from all turns but the last few, and says whether there were any. Other media stay."""

    def has_screenshot(result: ToolResult) -> bool:
        ours = result.name not in functions and (result.name in _ACTIONS or result.is_error)
        return ours and bool(result.media)

    turns = [at for at, message in enumerate(messages) if any(map(has_screenshot, message.tool_results))]
    for at in turns[:-keep]:
        results = messages[at].tool_results
        parts = tuple(replace(each, media=()) if has_screenshot(each) else each for each in results)
        messages[at] = replace(messages[at], parts=parts)
    return len(turns) > keep
