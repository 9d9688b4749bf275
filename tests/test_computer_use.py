"""The Gemini stand-in fills in a form of several pages, in real Chromium."""

import subprocess
import sys
from pathlib import Path

import pytest
from gemini_standin import Turn
from gemini_standin import call as action
from websites import Site, at, need_chromium

import modelhook
from modelhook_browser import Browser
from modelhook_gemini import ComputerUse, safety_explanation

MODEL = "gemini/gemini-3.8-flash"


def onward(path):
    return 303, {"Location": path}, ""


# The screen is 1440 by 900, so the grid's (250, 100) is the pixel (360, 90).
SHOP = {
    "/": f"""<form method=post action=/address>
        <input name=name value=Nobody {at(360, 90)}><input name=city {at(360, 180)}>
        <a href=/terms {at(1080, 90)}>Terms</a>
        <input type=checkbox name=agreed {at(360, 1350)}><button {at(720, 1350)}>Next</button>
        <div style="height:3000px"></div></form>""",
    "/terms": "<h1>Terms</h1>",
    "/address": onward("/basket"),
    "/basket": f"""<form method=post action=/items><input type=hidden name=item>
        <p draggable=true ondragstart="event.dataTransfer.setData('text', 'teapot')" {at(360, 90)}>Teapot</p>
        <p ondragover="event.preventDefault()" {at(1080, 450, 200, 200)}
           ondrop="event.preventDefault(); document.forms[0].item.value = event.dataTransfer.getData('text')">
           Basket</p>
        <input type=range name=count min=1 max=9 value=1 {at(360, 270, 288)}>
        <button {at(720, 720)}>Next</button></form>""",
    "/items": onward("/checkout"),
    "/checkout": f"""<form method=post action=/subscribe><button {at(360, 90)}>Subscribe</button></form>
        <form method=post action=/order><button name=pay value=now {at(1080, 90)}>Pay</button></form>""",
    "/order": onward("/thanks"),
    "/thanks": "<h1>Thank you</h1>",
}


def flagged(why, **arguments):
    return action(
        "click", **arguments, safety_decision={"decision": "require_confirmation", "explanation": why}
    )


@pytest.fixture(scope="module")
def site(absent):
    need_chromium(absent)
    with Site(SHOP) as site:
        yield site


@pytest.fixture
def shop(site):
    site.posts.clear()
    return site


@pytest.fixture(scope="module")
def browser(site):
    with Browser(allow=[], allow_private=[site.host]) as browser:
        yield browser


def test_a_form_of_several_pages_is_completed(gemini, shop, browser):
    gemini.queue(
        action("navigate", url=shop.url),
        action("click", x=750, y=100),
        action("go_back"),
        Turn(action("triple_click", x=250, y=100), action("type", text="Zoë O'Neil")),
        Turn(action("press_key", key="Tab"), action("type", text="Köln")),
        action("scroll", x=500, y=500, direction="down", magnitude_in_pixels=900),
        Turn(action("click", x=250, y=500), action("click", x=500, y=500)),
        action("drag_and_drop", start_x=250, start_y=100, end_x=750, end_y=500),
        action("drag_and_drop", start_x=155, start_y=300, end_x=250, end_y=300),
        action("click", x=500, y=800),
        flagged("This subscribes.", x=250, y=100),
        flagged("This pays.", x=750, y=100),
        "Ordered.",
    )
    asked = []

    def approve(call):
        asked.append(safety_explanation(call))
        return "pays" in asked[-1]

    reply = modelhook.generate(MODEL, "Order five teapots.", tools=[ComputerUse(browser)], approve=approve)

    assert shop.posts == [
        ("/address", {"name": "Zoë O'Neil", "city": "Köln", "agreed": "on"}),
        ("/items", {"item": "teapot", "count": "5"}),
        ("/order", {"pay": "now"}),
    ]
    assert (reply.text, asked, gemini.refusals) == ("Ordered.", ["This subscribes.", "This pays."], [])
    parts = [part for content in gemini.requests[-1].body["contents"] for part in content["parts"]]
    responses = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    paths = ["/", "/terms", *["/"] * 7, *["/basket"] * 3, *["/checkout"] * 2, "/thanks"]
    assert [each["url"] for each in responses] == [shop.url + path for path in paths]
    assert [each.get("safety_acknowledgement") for each in responses[-3:]] == [None, False, True]


async def test_the_old_actions_work_in_an_async_stream(gemini, shop, browser):
    gemini.queue(
        action("open_web_browser"),
        action("search"),
        action("type_text_at", x=250, y=100, text="Ada"),
        "Sent.",
    )
    async with browser:
        tools = [ComputerUse(browser, search_url=shop.url)]
        async with modelhook.astream(
            "gemini/gemini-2.5-computer-use-preview-10-2025", "Go.", tools=tools
        ) as stream:
            assert "".join([chunk.text async for chunk in stream]) == "Sent."
    assert shop.posts == [("/address", {"name": "Ada"})]


def test_the_example_asks_before_it_pays(gemini, shop):
    gemini.queue(flagged("This pays.\x1b[2J", x=750, y=100), "Paid.")
    example = Path(__file__).parent.parent / "examples" / "computer_use.py"
    command = [sys.executable, example, f"{shop.url}/checkout", "Pay.", "--private"]
    done = subprocess.run(command, input="y\n", capture_output=True, text=True, timeout=60)
    assert shop.posts == [("/order", {"pay": "now"})], done.stderr
    assert "This pays." in done.stdout
    assert "\x1b" not in done.stdout
    assert done.stdout.endswith("Paid.\n")
