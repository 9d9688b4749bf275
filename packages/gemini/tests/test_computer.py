"""Computer Use against the stand-in, on a computer that only writes down what it is told to do."""

import asyncio
import pickle

import pytest
from gemini_standin import Turn
from gemini_standin import call as action
from gemini_standin.models import ACTIONS, OLD_ACTIONS
from hypothesis import given, settings
from hypothesis import strategies as st

import modelhook
from modelhook import Media, Screenshot, ToolError
from modelhook_gemini import ComputerUse, GoogleSearch, safety_explanation
from modelhook_gemini._computer.keys import chord

MODEL = "gemini/gemini-3.8-flash"
OLD_MODEL = "gemini/gemini-2.5-computer-use-preview-10-2025"
HOME = "http://site.test/"
PNG = b"\x89PNG\r\n\x1a\n" + bytes(30_000)
FLAG = {"decision": "require_confirmation", "explanation": "This pays."}


def recorded(name):
    async def method(self, *arguments):
        self.log.append(" ".join(map(str, [name, *arguments])))

    return method


class Desktop:
    size = (2000, 500)
    url = None

    def __init__(self):
        self.log = []

    async def screenshot(self):
        return Screenshot(PNG, self.url)

    move_mouse, mouse_down, mouse_up = map(recorded, ["move", "down", "up"])
    key_down, key_up, scroll, type_text = map(recorded, ["hold", "release", "scroll", "type"])


class Web(Desktop):
    url = HOME
    go_back, go_forward = map(recorded, ["back", "forward"])

    async def navigate(self, url):
        if "broken" in url:
            raise ToolError("No such page.")
        self.url = url
        self.log.append(f"open {url}")


@pytest.fixture
def web():
    return Web()


def run(computer, *tools, model=MODEL, **options):
    tool = computer if isinstance(computer, ComputerUse) else ComputerUse(computer)
    prompt = None if "messages" in options else "Go."
    return modelhook.generate(model, prompt, tools=[tool, *tools], **options)


def results(gemini):
    parts = [part for content in gemini.requests[-1].body["contents"] for part in content["parts"]]
    return [part["functionResponse"] for part in parts if "functionResponse" in part]


def responses(gemini):
    return [each["response"] for each in results(gemini)]


AT = {"x": 100, "y": 500}
CLICK = "move 200 250, down left 1, up left 1"
ENTER = "hold Enter, release Enter"
SELECT_ALL = "hold Control, hold a, release a, release Control"
DRAG = "move 0 0, down left 1, move 200 10, move 400 20, move 600 30, move 800 40, move 1000 50, up left 1"
CASES = [
    ("click", AT | {"intent": "Press it.", "self": 1, "context": 2}, CLICK),
    ("click", {"x": "100", "y": 500.0}, CLICK),
    ("click_at", AT, CLICK),
    ("double_click", AT, f"{CLICK}, down left 2, up left 2"),
    ("triple_click", AT, f"{CLICK}, down left 2, up left 2, down left 3, up left 3"),
    ("middle_click", AT, CLICK.replace("left", "middle")),
    ("right_click", AT, CLICK.replace("left", "right")),
    ("mouse_down", AT, "move 200 250, down left 1"),
    ("mouse_up", AT, "move 200 250, up left 1"),
    ("move", {"x": 999, "y": 999}, "move 1998 499"),
    ("hover_at", {"x": 1000, "y": 0}, "move 1999 0"),
    ("type", {"text": "hé"}, "type hé"),
    ("type", {"text": 42, "press_enter": True}, f"type 42, {ENTER}"),
    (
        "type_text_at",
        AT | {"text": "a"},
        f"{CLICK}, {SELECT_ALL}, hold Delete, release Delete, type a, {ENTER}",
    ),
    (
        "type_text_at",
        AT | {"text": "a", "press_enter": False, "clear_before_typing": "false"},
        f"{CLICK}, type a",
    ),
    ("drag_and_drop", {"start_x": 0, "start_y": 0, "end_x": 500, "end_y": 100}, DRAG),
    ("drag_and_drop", {"x": 0, "y": 0, "destination_x": 500, "destination_y": 100}, DRAG),
    ("scroll", AT | {"direction": "down"}, "move 200 250, scroll 0 300"),
    ("scroll", AT | {"direction": "UP", "magnitude_in_pixels": 70}, "move 200 250, scroll 0 -70"),
    ("scroll", AT | {"direction": "left", "magnitude_in_wheel_clicks": 2}, "move 200 250, scroll -200 0"),
    ("scroll", AT | {"direction": "right", "magnitude": 100}, "move 200 250, scroll 200 0"),
    ("scroll_at", AT | {"direction": "down", "magnitude": None}, "move 200 250, scroll 0 400"),
    ("scroll_document", {"direction": "up"}, "move 1000 250, scroll 0 -400"),
    ("press_key", {"key": "Return"}, ENTER),
    ("key_down", {"key": "Shift_L"}, "hold Shift"),
    ("key_up", {"key": "shift"}, "release Shift"),
    ("hotkey", {"keys": ["ctrl", "A"]}, SELECT_ALL),
    ("key_combination", {"keys": "Control+A"}, SELECT_ALL),
    ("wait", {"seconds": 2}, "sleep 2.0"),
    ("wait_5_seconds", {}, "sleep 5"),
    ("take_screenshot", {}, ""),
    ("open_web_browser", {}, ""),
    ("navigate", {"url": HOME}, f"open {HOME}"),
    ("search", {}, f"open {HOME}"),
    ("go_back", {}, "back"),
    ("go_forward", {}, "forward"),
]


def test_the_cases_cover_both_action_sets():
    assert {case[0] for case in CASES} == {*ACTIONS["ENVIRONMENT_BROWSER"].split(), *OLD_ACTIONS.split()}


@pytest.mark.parametrize(("name", "arguments", "moves"), CASES, ids=[case[0] for case in CASES])
def test_an_action_runs_and_is_answered_with_the_url_and_a_screenshot(
    gemini, web, monkeypatch, name, arguments, moves
):
    monkeypatch.setattr("modelhook_gemini._computer.actions.sleep", recorded("sleep").__get__(web))
    gemini.queue(action(name, **arguments), "Done.")
    run(ComputerUse(web, search_url=HOME), model=OLD_MODEL if name in OLD_ACTIONS.split() else MODEL)
    [result] = results(gemini)
    assert ", ".join(web.log) == moves
    assert result["response"] == {"url": HOME}
    assert [part["inlineData"]["mimeType"] for part in result["parts"]] == ["image/png"]


def test_actions_of_one_turn_run_in_order(gemini, web, call):
    gemini.queue(Turn(*[action("type", text=letter) for letter in "abc"]), "Done.")
    assert call(MODEL, "Go.", tools=[ComputerUse(web)]).text == "Done."
    assert web.log == ["type a", "type b", "type c"]


@pytest.mark.parametrize(
    ("name", "arguments", "error"),
    [
        ("teleport", {}, "no action or function 'teleport'"),
        ("run", {"name": "go_back", "arguments": {}}, "no action or function 'run'"),
        ("go_back", {"safety_decision": FLAG}, "go_back is excluded"),
        ("navigate", {"url": "http://broken.test"}, "No such page."),
        ("click", {"x": 1200, "y": 1}, "x: Input should be less than or equal to 1000"),
        ("click", {"x": 1}, "y: Missing"),
        ("scroll", {"direction": "sideways"}, "direction"),
        ("wait", {"seconds": 9999}, "seconds"),
        ("hotkey", {"keys": ["ctrl", "Whatever"]}, "no key 'Whatever'"),
    ],
)
def test_an_action_that_cannot_run_is_an_error_with_the_url_and_a_screenshot(
    gemini, web, name, arguments, error
):
    gemini.queue(action(name, **arguments), "Done.")
    run(ComputerUse(web, exclude=["go_back"]))
    [result] = results(gemini)
    assert error in result["response"]["error"]
    assert (result["response"]["url"], len(result["parts"]), web.log) == (HOME, 1, [])


def test_the_options_are_declared_without_the_combination_flag(gemini, web):
    gemini.queue("Done.")
    policies = ["USER_CONSENT_MANAGEMENT"]
    run(ComputerUse(web, exclude="scroll", detect_prompt_injection=True, disabled_safety_policies=policies))
    assert not gemini.requests[0].combining
    assert gemini.requests[0].tools == {
        "computerUse": {
            "environment": "ENVIRONMENT_BROWSER",
            "excludedPredefinedFunctions": ["scroll"],
            "enablePromptInjectionDetection": True,
            "disabledSafetyPolicies": policies,
        }
    }


def test_a_computer_that_cannot_navigate_is_a_desktop(gemini):
    gemini.queue(action("click", **AT), action("navigate", url=HOME), "Done.")
    run(Desktop())
    assert gemini.requests[0].tools["computerUse"] == {"environment": "ENVIRONMENT_DESKTOP"}
    assert responses(gemini) == [{}, {"error": "There is no action or function 'navigate'."}]
    with pytest.raises(modelhook.UnsupportedError, match="only browsers"):
        run(Desktop(), model=OLD_MODEL)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ComputerUse(Web), "modelhook.Computer"),
        (lambda: ComputerUse("chromium"), "modelhook.Computer"),
        (lambda: ComputerUse(Web(), exclude=["drag"]), "'drag' is no action"),
        (lambda: ComputerUse(Web(), keep_screenshots=0), "keep_screenshots"),
        (lambda: run(Web(), ComputerUse(Web())), "only one"),
    ],
)
def test_a_wrong_setting_is_refused(make, message):
    with pytest.raises(modelhook.ConfigError, match=message):
        make()


def test_it_pickles():
    assert pickle.loads(pickle.dumps(ComputerUse(Web(), exclude=["click"]))).exclude == ("click",)


def test_an_approval_is_asked_first_and_acknowledged_in_that_result_alone(gemini, web):
    def approve(call):
        web.log.append(safety_explanation(call))
        return True

    gemini.queue(Turn(action("go_back"), action("click_at", **AT, safety_decision=FLAG)), "Done.")
    run(web, model=OLD_MODEL, approve=approve)
    assert ", ".join(web.log) == f"back, This pays., {CLICK}"
    assert responses(gemini) == [{"url": HOME}, {"url": HOME, "safety_acknowledgement": True}]


def test_a_denial_is_acknowledged_and_stops_the_rest_of_its_turn(gemini, web):
    paying = Turn(action("click", **AT, safety_decision=FLAG), action("press_key", key="Enter"))
    gemini.queue(action("take_screenshot"), paying, action("go_back"), "Done.")
    run(web, approve=lambda call: False)
    _, denied, skipped, _ = results(gemini)
    assert denied["response"] == {
        "error": "The user declined this call.",
        "url": HOME,
        "safety_acknowledgement": False,
    }
    assert "parts" not in denied
    assert "earlier call" in skipped["response"]["error"]
    assert web.log == ["back"]


def test_a_failed_action_stops_the_rest_of_its_turn(gemini, web):
    gemini.queue(Turn(action("navigate", url="http://broken.test"), action("type", text="password")), "Done.")
    run(web)
    assert web.log == []


@pytest.mark.parametrize(
    "flag", [{"decision": "block"}, {"decision": "regular"}, {}, "require_confirmation", None]
)
def test_any_other_safety_decision_never_runs(gemini, web, flag):
    gemini.queue(action("click", **AT, safety_decision=flag), "Done.")
    run(web, approve=lambda call: web.log.append("asked") or True)
    assert web.log == []
    assert responses(gemini)[0]["safety_acknowledgement"] is False


def paused(gemini, web):
    turn = Turn(
        action("type", text="a"), action("type", text="b", safety_decision=FLAG), action("type", text="c")
    )
    gemini.queue(turn, "Done.")
    with pytest.raises(modelhook.ApprovalRequired) as pause:
        run(web)
    assert [call.arguments["text"] for call in pause.value.calls] == ["b"]
    return modelhook.load_messages(modelhook.dump_messages(pause.value.messages))


@pytest.mark.parametrize(("answer", "typed"), [(True, "abc"), (False, "a")])
def test_approval_can_come_after_saving_and_loading(gemini, web, answer, typed):
    reply = run(web, messages=paused(gemini, web), approve=lambda call: answer)
    assert web.log == [f"type {letter}" for letter in typed]
    gemini.queue("Yes.")
    saved = modelhook.load_messages(modelhook.dump_messages(reply.messages))
    modelhook.generate(MODEL, "Finished?", messages=saved, tools=[ComputerUse(web)])
    assert [each.get("safety_acknowledgement") for each in responses(gemini)] == [None, answer, None]


def test_an_approved_action_does_not_run_on_another_page(gemini, web):
    messages = paused(gemini, web)
    web.url = "http://site.test/other"
    run(web, messages=messages, approve=lambda call: True)
    assert web.log == ["type a"]
    assert "no longer on the page" in responses(gemini)[1]["error"]


@pytest.mark.parametrize("error", [modelhook.DeadlineError, modelhook.ToolFailed])
def test_an_action_that_was_cut_short_is_not_repeated_on_resume(gemini, web, error):
    async def no_screenshot():
        await asyncio.sleep(60 if error is modelhook.DeadlineError else 0)
        raise OSError

    web.screenshot = no_screenshot
    gemini.queue("Warm.", action("type", text="a"), "Done.")
    run(web)
    with pytest.raises(error) as cut:
        run(web, timeout=1)
    del web.screenshot
    run(web, messages=cut.value.messages)
    assert web.log == ["type a"]
    assert "may have taken effect" in responses(gemini)[0]["error"]


@pytest.mark.parametrize("error", [modelhook.DeadlineError, modelhook.ToolFailed])
def test_an_approved_action_that_never_began_runs_on_resume(gemini, web, error):
    async def no_screenshot():
        await asyncio.sleep(60 if error is modelhook.DeadlineError else 0)
        raise OSError

    gemini.queue(action("take_screenshot"), action("type", text="a", safety_decision=FLAG), "Done.")
    with pytest.raises(modelhook.ApprovalRequired) as pause:
        run(web)
    web.screenshot = no_screenshot
    with pytest.raises(error) as cut:
        run(web, messages=pause.value.messages, approve=lambda call: True, timeout=0.5)
    del web.screenshot
    run(web, messages=cut.value.messages, approve=lambda call: True)
    assert web.log == ["type a"]


def test_a_missing_screenshot_is_not_taken_for_a_failed_action(gemini, web):
    async def no_screenshot():
        raise ToolError("The screen is locked.")

    web.screenshot = no_screenshot
    gemini.queue(action("type", text="a"), "Done.")
    run(web)
    assert responses(gemini)[0]["error"].startswith("The action was done.")


def named(name):
    return modelhook.Tool(name, function=lambda: "mine")


@pytest.mark.parametrize(("model", "name"), [(MODEL, "click"), (MODEL, "navigate"), (OLD_MODEL, "search")])
def test_a_function_with_the_name_of_an_active_action_is_refused(gemini, web, model, name):
    with pytest.raises(modelhook.ConfigError, match=rf"exclude=\['{name}'\]"):
        run(web, named(name), model=model)
    assert gemini.requests == []


@pytest.mark.parametrize(("model", "name"), [(MODEL, "go_back"), (MODEL, "search"), (OLD_MODEL, "scroll")])
def test_a_function_may_have_the_name_of_an_excluded_or_inactive_action(gemini, web, model, name):
    gemini.queue(Turn(action(name), action("go_forward")), "Done.")
    run(ComputerUse(web, exclude=["go_back"]), named(name), model=model)
    assert responses(gemini) == [{"output": "mine"}, {"url": HOME}]
    assert web.log == ["forward"]


@pytest.mark.parametrize("answer", [True, False])
def test_a_flagged_function_runs_only_once_approved(gemini, web, answer):
    def pay(amount: int) -> None:
        web.log.append(amount)

    gemini.queue(action("pay", amount=1, safety_decision=FLAG), "Done.")
    with pytest.raises(modelhook.ApprovalRequired) as caught:
        run(web, pay)
    [call] = caught.value.calls
    assert (call.arguments, safety_explanation(call), web.log) == ({"amount": 1}, "This pays.", [])
    saved = modelhook.load_messages(modelhook.dump_messages(caught.value.messages))
    run(web, pay, messages=saved, approve=lambda call: answer)
    assert (web.log, responses(gemini)[0]["safety_acknowledgement"]) == ([1] * answer, answer)
    assert b"This pays." in gemini.requests[-1].data


def test_a_function_with_any_other_safety_decision_never_runs(gemini, web):
    gemini.queue(action("pay", safety_decision={"decision": "block"}))
    with pytest.raises(modelhook.BlockedError, match="pay"):
        run(web, modelhook.Tool("pay", function=lambda **_: web.log.append(1)), approve=lambda call: True)
    assert not web.log


def test_without_computer_use_a_safety_decision_is_an_argument_like_any_other(gemini):
    def note(safety_decision: str) -> str:
        return safety_decision

    gemini.queue(action("note", safety_decision="fine"), "Done.")
    modelhook.generate(MODEL, "Go.", tools=[note])
    assert responses(gemini) == [{"output": "fine"}]


def test_it_works_beside_search_and_an_output_schema(gemini, web):
    gemini.queue(action("go_back"), '{"pages": 1}')
    assert run(web, GoogleSearch(), output=dict[str, int]).output == {"pages": 1}


def test_only_old_screenshots_are_left_out_and_the_reply_says_so(gemini, web):
    def chart() -> Media:
        return Media("image/png", PNG)

    back = action("go_back")
    gemini.queue(action("chart"), back, action("teleport"), Turn(back, back), "Done.")
    reply = run(ComputerUse(web, keep_screenshots=1), chart)
    assert ["parts" in each for each in results(gemini)] == [True, False, False, True, True]
    assert [each.kind for each in reply.adjustments] == ["old_screenshots"]
    assert all(result.media for message in reply.messages for result in message.tool_results)


def test_a_hundred_steps_send_three_screenshots_each(gemini, web):
    gemini.queue(*[action("click", **AT)] * 100, "Done.")
    run(web, max_turns=101)
    assert [request.data.count(b"image/png") for request in gemini.requests] == [0, 1, 2, *[3] * 98]
    sizes = [len(request.data) for request in gemini.requests]
    assert sum(sizes) < 2.3 * sum(sizes[:51])


def test_the_turn_limit_is_twenty_and_the_run_can_go_on(gemini, web):
    gemini.queue(*[action("go_back")] * 25, "Done.")
    with pytest.raises(modelhook.TurnLimitError, match="20 turns") as limit:
        run(web)
    assert run(web, messages=limit.value.messages).text == "Done."
    assert len(web.log) == 25


@pytest.mark.parametrize(
    ("spellings", "keys"),
    [
        (["Enter", "enter", "Return", "KP_Enter", "\n"], ["Enter"]),
        (["PageDown", "Page_Down", "page down", "Next", "pgdn"], ["PageDown"]),
        (["ArrowLeft", "Left", "arrow_left"], ["ArrowLeft"]),
        (["BackSpace", "backspace"], ["Backspace"]),
        (["space", " "], [" "]),
        (["f5"], ["F5"]),
        (["A"], ["A"]),
        (["+", "plus"], ["+"]),
        (["Super_L", "cmd", "MetaLeft"], ["Meta"]),
        (["Control+A", "ctrl + a", ["Control_L", "KeyA"], ["CTRL+A"]], ["Control", "a"]),
        (["Control++", "ctrl+plus", ["ctrl", "+"]], ["Control", "+"]),
        (["ctrl+shift+Digit1"], ["Control", "Shift", "1"]),
    ],
)
def test_a_key_has_many_spellings(spellings, keys):
    assert [chord(each) for each in spellings] == [keys] * len(spellings)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["ctrl", "Alt_R", "plus", "minus", "F1", "é", "Q", "space", "Up"]), min_size=1)
)
def test_keys_mean_the_same_as_a_list_and_joined(names):
    keys = chord(names)
    assert len(keys) == len(names)
    assert chord("+".join(names)) == keys == chord(keys)
