"""The page in a real Chromium. One tab serves every test, since each server is a site of its own."""

import asyncio
import re
import shutil
import subprocess
import sys
import threading
from base64 import b64decode
from contextlib import ExitStack
from decimal import Decimal

import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect
from serving import KEY, running, until
from starlette.applications import Starlette
from starlette.routing import Mount

import modelhook
from modelhook import Capabilities, Citation, Media, ProviderError, Thinking, ToolCall, Usage
from modelhook_history import History
from modelhook_mock import scripted
from modelhook_serve import ServedModel, create_app

pytestmark = pytest.mark.asyncio(loop_scope="module")
expect.set_options(timeout=60_000)

MARKUP = '<img src="/leak" onerror="document.title=1"><script>document.title=1</script>'
PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def tab(absent):
    program = shutil.which("chromium") or absent("chromium is not on PATH.")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        page = await browser.new_page(reduced_motion="reduce")
        page.set_default_timeout(60_000)
        yield page
        await browser.close()


@pytest_asyncio.fixture(loop_scope="module")
async def visit(tab):
    """Opens the link of an app that is mounted under a path. The page may ask for nothing outside it."""
    faults, roots = [], ["data:", "blob:"]
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda line: "Content Security" in line.text and faults.append(line.text),
        "request": lambda request: request.url.startswith(tuple(roots)) or faults.append(request.url),
    }

    async def visit(models, keys=f"key={KEY}&history=own", **options):
        site = servers.enter_context(
            running(
                Starlette(routes=[Mount("/ai", create_app(models, key=KEY, history_key="own", **options))])
            )
        )
        roots.append(f"{site.url}/ai")
        await tab.goto(f"{site.url}/ai#{keys}")
        return tab

    with ExitStack() as servers:
        for name, listener in listeners.items():
            tab.on(name, listener)
        yield visit
        await tab.goto("about:blank")
        for name, listener in listeners.items():
            tab.remove_listener(name, listener)
    assert not faults


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @modelhook.tool(confirm=True)
    def pay(account: int) -> str:
        """Pay."""
        paid.append(account)
        return MARKUP

    return pay


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


async def say(page, text):
    await expect(button(page, "Send")).to_be_visible()
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


async def shows(page, text):
    await expect(page.locator("main")).to_contain_text(text)


async def fits(page):
    """Nothing scrolls sideways in a narrow window."""
    await page.set_viewport_size({"width": 340, "height": 700})
    too_wide = "all => all.filter((each) => each.scrollWidth > each.clientWidth).length"
    assert await page.locator("html, main, .transcript").evaluate_all(too_wide) == 0
    await page.set_viewport_size({"width": 1280, "height": 720})


async def test_a_wrong_key_asks_for_the_right_one_and_history_says_that_it_is_off(visit):
    page = await visit(["mock/echo"], keys="key=old")
    await shows(page, "The key was refused")
    await page.keyboard.type(f"{KEY}\n")
    await expect(page.get_by_label("Message")).to_be_focused()
    assert "key" not in page.url
    await page.reload()
    await page.get_by_role("link", name="History").press("Enter")
    await shows(page, "The history has a key of its own")
    await page.goto(page.url.replace("#/history", "#history=own"))
    await page.get_by_role("link", name="History").press("Enter")
    await shows(page, "modelhook history on")


async def test_a_reply_is_formatted_and_all_text_stays_text(visit):
    text = f"# Title\n\n**Bold** {MARKUP}\n\n![cat](/leak) ![dog](https://pictures.invalid/dog.png)\n\n"
    text += "[good](https://good.invalid/) [bad](javascript:alert(1)) [near](/leak)\n\n"
    text += f"a|b\n-|-:\n1|2\n\n```html\n{MARKUP * 3}\n```"
    others = [Citation("web", MARKUP, "https://source.invalid/"), Citation("url", "Odd", "javascript:x")]
    others += [Media("image/png", PNG), Media("image/png", url="https://pictures.invalid/far.png")]
    others += [Media("audio/L16;rate=8000", bytes(8000))] * 2
    page = await visit([scripted([Thinking("Hm."), text, *others, Usage(1200, 7, cost=Decimal("0.0021"))])])
    await say(page, MARKUP)
    await shows(page, "1,200 in, 7 out · $0.0021")
    reply = page.locator(".reply")
    await expect(reply.locator("strong")).to_have_text("Bold")
    await expect(reply.locator("td")).to_have_text(["1", "2"])
    await expect(reply.locator("pre")).to_have_text(MARKUP * 3)
    await expect(page.locator(".prompt")).to_have_text(MARKUP)
    await expect(reply.locator("audio")).to_have_js_property("duration", 1)
    await expect(page.locator("main img")).to_have_js_property("naturalWidth", 1)
    links = await reply.locator("a").evaluate_all("all => all.map((each) => `${each.host} ${each.rel}`)")
    assert links == [
        f"{host}.invalid noopener noreferrer" for host in ("pictures", "good", "pictures", "source")
    ]
    await reply.get_by_text("Thinking").click()
    await shows(page, "Hm.")
    await fits(page)


async def test_markdown_grows_as_it_streams_and_escape_stops_the_call(visit):
    pieces = ["One.\n\nTwo.\n\n1. a\n\n2", ". b\n\n```\nx\n\ny", "\n```\n\nThe *end*"]
    wanted, ended = threading.Semaphore(1), []

    async def slow(request):
        try:
            for piece in [*pieces, "never"]:
                while not wanted.acquire(blocking=False):
                    await asyncio.sleep(0.01)
                yield piece
        finally:
            ended.append(True)

    page = await visit([modelhook.define_model("test", "slow", slow, registry=modelhook.Registry())])
    await say(page, "Go")
    blocks = page.locator(".markdown > *")
    await expect(blocks).to_have_text(["One.", "Two.", "a", "2"])
    wanted.release()
    await expect(blocks).to_have_text(["One.", "Two.", "ab", re.compile("x\n\ny")])
    wanted.release()
    await expect(blocks).to_have_text(["One.", "Two.", "ab", re.compile("x\n\ny"), "The end"])
    await page.keyboard.press("Escape")
    await shows(page, "Stopped.")
    until(lambda: ended)


async def test_approvals_work_by_keyboard_and_trying_again_pays_once(visit, pay, paid):
    account = 2**63 + 1
    calls = [ToolCall("pay", {"account": each}) for each in (account, 7)]
    model = scripted(calls, ProviderError("The model fell over.", status=400), "All done.")
    page = await visit([ServedModel(model, tools=[pay])])
    await say(page, "Pay")
    await expect(page.locator(".asking pre").first).to_contain_text(str(account))
    await fits(page)
    await button(page, "Approve").first.press("Enter")
    await expect(page.locator(".asking")).to_have_count(1)  # once the answer has been drawn
    await expect(page.locator(".asking summary")).to_be_focused()
    await button(page, "Approve").dispatch_event("click", {"detail": 2})
    assert paid == []
    await page.get_by_label("Reason for declining").fill("Wrong account.")
    await page.keyboard.press("Shift+Tab")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("fell over")
    await button(page, "Try again").press("Enter")
    await shows(page, "All done.")
    await expect(page.locator(".step .badge")).to_have_text(["Done", "Declined"])
    await expect(page.get_by_label("Message")).to_be_focused()
    assert paid == [account]
    assert "Wrong account." in model.requests[-1].messages[-1].tool_results[1].text


async def test_moving_on_from_a_question_runs_nothing(visit, pay, paid):
    helper = modelhook.agent(
        scripted(["Paying.", ToolCall("pay", {"account": 1})]), name="clerk", description="Pays.", tools=[pay]
    )
    page = await visit(
        [ServedModel(scripted(ToolCall("clerk", {"task": "Pay"}), "As you like."), tools=[helper])]
    )
    await say(page, "Pay")
    await expect(page.locator(".inner.asking")).to_contain_text("pay")
    await expect(page.locator(".step .badge")).to_have_text(["Waiting", "Needs approval"])
    await say(page, "Forget it")
    await shows(page, "As you like.")
    await expect(page.locator(".step .badge")).to_have_text(["Not run", "Not run"])
    await expect(button(page, "Approve")).to_have_count(0)
    assert paid == []


async def test_two_models_get_the_same_files_and_one_may_refuse_them(visit):
    seeing, blind = (
        scripted("I see.", "Again."),
        scripted("Hello.", capabilities=Capabilities(system_role=True)),
    )
    page = await visit({"seeing": seeing, "blind": blind}, max_body=100_000)
    await button(page, "Compare").click()
    await button(page, "Settings").click()
    await page.get_by_label("System prompt").fill("Be brief.")
    await page.get_by_label("Temperature").fill("0")
    files = {"dot.png": PNG, "a.csv": b"a,b", "NOTES": b"Hi", "empty.txt": b"", "large.txt": b"x" * 80_000}
    types = {"dot.png": "image/png", "a.csv": "application/vnd.ms-excel"}
    await page.locator("[type=file]").set_input_files(
        [{"name": name, "mimeType": types.get(name, ""), "buffer": data} for name, data in files.items()]
    )
    await expect(page.get_by_role("alert")).to_contain_text(["It is empty", "limit of 75,000 bytes"])
    await say(page, "Look")
    first, second = page.locator(".pane").first, page.locator(".pane").last
    await expect(first).to_contain_text("I see.")
    await expect(second.get_by_role("alert")).to_contain_text("image/png")
    system, prompt = seeing.requests[0].messages
    assert (system.text, seeing.requests[0].config.temperature) == ("Be brief.", 0)
    assert [each.mime_type for each in prompt.media] == ["image/png", "text/csv", "text/plain"]
    await say(page, "Hi")
    await expect(second).to_contain_text("Hello.")
    await expect(second).to_contain_text("left out of the conversation")
    await expect(first).to_contain_text("Again.")
    assert [len(each.requests[-1].messages) for each in (seeing, blind)] == [4, 2]
    await fits(page)


OTHER_PROCESS = """
import modelhook
modelhook.use("history/record")
for number in range(52):
    modelhook.generate("mock/echo", f"Parcel p{number}x", metadata={"user": number % 2})
"""


async def test_another_process_is_listed_searched_and_charted(visit):
    subprocess.run([sys.executable, "-c", OTHER_PROCESS], check=True)
    page = await visit(["mock/echo"])
    await page.get_by_role("link", name="History").click()
    rows = page.locator(".calls tbody tr")
    await expect(rows).to_have_count(50)
    await shows(page, "not recording its own calls")
    await expect(page.locator(".usage")).to_contain_text("52 requests")
    await button(page, "Show older calls").press("Enter")
    await expect(rows.nth(50).get_by_role("link")).to_be_focused()
    await button(page, "Filters").click()
    await fits(page)
    await page.get_by_label("Metadata").fill("user=1")
    await expect(page.locator(".usage")).to_contain_text("26 requests")
    await page.get_by_label("Search").fill("p7x")
    await expect(rows).to_have_count(1)
    await rows.get_by_role("link").press("Enter")
    await page.get_by_role("link", name="All calls").click()
    await expect(page.get_by_label("Search")).to_have_value("p7x")
    await page.get_by_label("Status").select_option("error")
    await button(page, "Clear the filters").click()
    await expect(rows).to_have_count(50)


async def test_a_call_shows_its_steps_and_runs_again_without_its_side_effect(visit, pay, paid, tmp_path):
    inner = scripted(ToolCall("pay", {"account": 1}), "Paid.", name="inner")
    clerk = modelhook.agent(inner, name="clerk", description="Pays.", tools=[pay])
    task = ToolCall("clerk", {"task": "Pay"})
    broken = scripted(*[ProviderError(MARKUP, status=500)] * 2, name="broken")
    history = History(tmp_path / "calls.db")
    middleware = [history, modelhook.Fallback(scripted(task, "It is **paid**.", name="spare"))]
    options = {"tools": [clerk], "approve": lambda call: True, "name": MARKUP, "metadata": {MARKUP: MARKUP}}
    await modelhook.agenerate(broken, "Pay", middleware=middleware, **options)

    second = scripted(task, "Settled.", ToolCall("clerk", {"task": "Pay more"}))
    page = await visit({"second": ServedModel(second, tools=[clerk], middleware=[history])})
    await page.get_by_role("link", name="History").click()
    await page.get_by_role("link", name="Pay", exact=True).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    await expect(page.locator(".notice")).to_contain_text("mock/spare")
    steps = page.locator(".timeline .what")
    await expect(steps).to_contain_text(
        ["broken", "spare", "Tool clerk", "Inner call clerk", "Tool pay", "spare"]
    )
    await steps.evaluate_all("all => all.forEach((each) => each.click())")
    await expect(page.locator(".timeline > li").first).to_contain_text(f"ProviderError: {MARKUP}")
    await expect(page.locator(".timeline > li").last).to_contain_text("Result of clerk")
    await expect(page.locator("main img")).to_have_count(0)
    await fits(page)

    await button(page, "Run again").click()
    await expect(page.get_by_label("New answer")).to_contain_text("Settled.")
    await button(page, "Run again").click()
    await expect(page.get_by_label("New answer")).to_contain_text("The tool did not run.")
    await page.get_by_role("link", name="Open this call").click()
    await shows(page, "This repeats another call")
    assert paid == [1]
