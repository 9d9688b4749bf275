"""Real Chromium. It is only ever pointed at loopback servers and files that these tests make."""

import asyncio
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from websites import Site, at, need_chromium
from websockets.sync.server import serve

import modelhook
from modelhook import ConfigError, ToolError
from modelhook_browser import Browser, _chromium

HERE = at(100, 100)
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc or stands in for xdg-email.")


@pytest.fixture(scope="module")
def site(absent):
    need_chromium(absent)
    with Site() as site:
        yield site


@pytest.fixture(scope="module")
def echo():
    with serve(lambda connection: connection.send(connection.recv()), "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.socket.getsockname()[1]}"


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A folder on Chromium's PATH, whose mail program only leaves a mark."""
    folder = tmp_path_factory.mktemp("programs")
    for name in "xdg-email", "xdg-open":
        (folder / name).write_text(f"#!/bin/sh\ntouch '{folder}/ran'\n")
        (folder / name).chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def browser(site, echo, programs):
    """One Chromium for most tests, each of which calls it from an event loop of its own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(programs), prepend=os.pathsep)
        # Should the WebRTC switches ever fail, Chromium must not announce itself on the local network.
        patch.setattr(
            _chromium, "SWITCHES", [*_chromium.SWITCHES, "--disable-features=WebRtcHideLocalIpsWithMdns"]
        )
        with Browser(allow=["listed.localhost"], allow_private=[site.host, echo], size=(600, 400)) as browser:
            patch.undo()
            yield browser


@pytest.fixture
def other():
    """A server that is not allowed, and that must never be reached."""
    with Site() as other:
        yield other
    assert other.connections == 0


@pytest.fixture
def show(browser, site):
    """Opens a page, in which `log(text)` posts to the site."""

    async def show(html, **pages):
        log = "<script>const log = body => fetch('/log', {method: 'POST', body})</script>"
        site.pages = {"/": log + html} | {f"/{name}": page for name, page in pages.items()}
        site.posts.clear()
        await browser.navigate(site.url)
        return await browser.screenshot()

    return show


async def logged(site, count):
    async with asyncio.timeout(20):
        while len(site.posts) < count:
            await asyncio.sleep(0.02)
    return [body for _, body in site.posts]


async def click(browser, x=100, y=100):
    await browser.move_mouse(x, y)
    await browser.mouse_down()
    await browser.mouse_up()
    return await browser.screenshot()


async def press(browser, *keys):
    for key in keys:
        await browser.key_down(key)
    for key in reversed(keys):
        await browser.key_up(key)


async def test_a_screenshot_is_a_png_of_the_stated_size(browser, site, show):
    screen = await show("Hello")
    assert isinstance(browser, modelhook.WebComputer)
    assert (screen.png[1:4], screen.url) == (b"PNG", f"{site.url}/")
    assert (int.from_bytes(screen.png[16:20]), int.from_bytes(screen.png[20:24])) == browser.size


async def test_keys_and_text_arrive_as_from_a_keyboard(browser, site, show):
    await show(f"<textarea {HERE} onblur='log(this.value)'>old</textarea><input>")
    await click(browser)
    for keys in [("Control", "a"), ("Shift", "b"), ("Shift", "1"), ("é",), (" ",), ("+",), ("C",)]:
        await press(browser, *keys)
    await browser.type_text("日本😀\r\n" + "long " * 2000)
    await press(browser, "Tab")
    assert await logged(site, 1) == ["B!é +C日本😀\n" + "long " * 2000]


async def test_the_shortcuts_for_back_forward_and_reload_work(browser, site, show):
    await show(f"<a href=/next {HERE}>Next</a>", next="Next")
    await click(browser)
    site.paths.clear()
    for keys, path in [(("F5",), "/next"), (("Alt", "ArrowLeft"), "/"), (("Alt", "ArrowRight"), "/next")]:
        await press(browser, *keys)
        assert (await browser.screenshot()).url == site.url + path
        assert "/next" in site.paths


async def test_the_list_of_a_select_can_be_clicked(browser, site, show):
    await show(f"<select {HERE} onchange='log(this.value)'><option>a<option style='height:99px'>b</select>")
    await click(browser)
    await click(browser, 100, 190)
    assert await logged(site, 1) == ["b"]


async def test_a_screenshot_waits_for_a_slow_page(browser, site, show):
    await show(f"<a href=/slow {HERE}>Slow</a>", slow=lambda: time.sleep(0.7) or "Here")
    assert (await click(browser)).url == f"{site.url}/slow"


async def test_a_new_tab_is_followed_until_it_is_left(browser, site, show):
    await show(f"<a href=/tab target=_blank {HERE}>Tab</a>", tab=f"<p onclick='window.close()' {HERE}>Close")
    assert (await click(browser)).url == f"{site.url}/tab"
    await browser.go_back()
    assert (await browser.screenshot()).url == f"{site.url}/"
    await click(browser)
    assert (await click(browser)).url == f"{site.url}/"


async def test_a_question_is_accepted_only_once_the_model_has_read_it(browser, site, show):
    await show(f"<p {HERE} onclick=\"confirm('Delete all?') ? alert('Gone') : log('no')\">Delete")
    assert "Delete all?" in (await click(browser)).notes[0]
    await browser.screenshot()
    assert (await click(browser)).notes == ("A dialog said: Gone",)
    await click(browser)
    assert await logged(site, 2) == ["no", "no"]


async def test_downloads_and_uploads_are_refused(browser, show):
    file = (200, {"Content-Disposition": "attachment; filename=a.txt"}, "data")
    await show(f"<a href=/file {HERE}>Get</a><input type=file {at(300, 100)}>", file=file)
    screens = [await click(browser), await click(browser, 270, 90), await browser.screenshot()]
    assert {note for each in screens for note in each.notes} == {
        "A download was refused.",
        "Files cannot be uploaded.",
    }


async def test_files_and_internal_pages_do_not_open(browser, site, show, tmp_path):
    (tmp_path / "a.txt").write_text("private")
    file = (tmp_path / "a.txt").as_uri()
    await show(f"<a href='{file}' {HERE}>File</a>", away=(302, {"Location": file}, ""))
    assert (await click(browser)).url == f"{site.url}/"
    for url in file, f"view-source:{site.url}":
        with pytest.raises(ToolError, match="only http and https"):
            await browser.navigate(url)
    with pytest.raises(ToolError, match="UNSAFE_REDIRECT"):
        await browser.navigate(f"{site.url}/away")
    await browser.screenshot()


@linux_only
async def test_a_mail_link_starts_no_program(browser, show, programs):
    link = f"<a href='mailto:a@site.test' target=_blank {HERE}>Mail</a>"
    script = f"<p {at(300, 100)} onclick=\"location = 'mailto:a@site.test'\">Mail</p>"
    redirect = f"<a href=/mail {at(500, 100)}>Mail</a>"
    pop_up = f"<p {at(100, 300)} onclick=\"window.open('mailto:a@site.test')\">Mail</p>"
    await show(link + script + redirect + pop_up, mail=(302, {"Location": "mailto:a@site.test"}, ""))
    for place in (100, 100), (300, 100), (500, 100), (100, 300):
        await click(browser, *place)
    assert not (programs / "ran").exists()


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "2130706433", "[::ffff:127.0.0.1]"])
async def test_another_port_on_loopback_is_blocked_however_it_is_written(browser, other, host):
    with pytest.raises(ToolError, match=f"{other.port} is blocked"):
        await browser.navigate(f"http://{host}:{other.port}")
    assert str(other.port) in (await browser.screenshot()).url


async def test_a_listed_name_that_leads_to_loopback_is_blocked(browser, other):
    with pytest.raises(ToolError, match="loopback or private address"):
        await browser.navigate(f"http://listed.localhost:{other.port}")
    await browser.screenshot()


async def test_the_guard_holds_across_redirects_and_pop_ups(browser, site, show, other):
    hops = {"hop": (302, {"Location": "/last"}, ""), "last": (307, {"Location": other.url}, "")}
    await show(
        f"<p {HERE} onclick=\"window.open('/hop')\">Open</p><a href=/hop {at(300, 100)}>Go</a>", **hops
    )
    assert f"{other.host} is blocked" in (await click(browser)).notes[0]
    await browser.go_back()
    assert f"{other.host} is blocked" in (await click(browser, 300, 100)).notes[0]


async def test_the_guard_holds_for_frames_sub_requests_sockets_and_workers(site, show, other, echo):
    def script(code):
        return 200, {"Content-Type": "text/javascript"}, code

    def tries(name):
        return f"""fetch('{other.url}', {{mode: 'no-cors'}}).then(() => 'reached', () => 'blocked')
            .then(result => fetch('/log', {{method: 'POST', body: '{name} ' + result}}))"""

    await show(
        f"""<link rel=preconnect href={other.url}><link rel=prefetch href={other.url}/a>
        <script type=speculationrules>{{"prefetch": [{{"urls": ["{other.url}/b"]}}]}}</script>
        <iframe src={other.url} onload="log('frame done')"></iframe>
        <img src=/hop onerror="log('image blocked')">
        <script>
          {tries("fetch")};
          navigator.sendBeacon('{other.url}');
          new WebSocket('ws://{other.host}').onerror = () => log('socket blocked');
          const allowed = new WebSocket('ws://{echo}');
          allowed.onopen = () => allowed.send('allowed socket works');
          allowed.onmessage = event => log(event.data);
          new Worker('/worker'); new SharedWorker('/shared'); navigator.serviceWorker.register('/service');
        </script>""",
        hop=(302, {"Location": other.url}, ""),
        **{name: script(tries(name)) for name in ["worker", "shared", "service"]},
    )
    blocked = {f"{name} blocked" for name in ["image", "fetch", "socket", "worker", "shared", "service"]}
    assert set(await logged(site, 8)) == blocked | {"frame done", "allowed socket works"}


async def test_webrtc_and_webtransport_do_not_go_round_the_proxy(site, show, other):
    with socket.socket(type=socket.SOCK_DGRAM) as udp:
        udp.bind(("127.0.0.1", 0))
        target = f"127.0.0.1:{udp.getsockname()[1]}"
        await show(f"""<script>
          const peer = new RTCPeerConnection({{iceServers: [
            {{urls: 'stun:{target}'}},
            {{urls: 'turn:{other.host}?transport=tcp', username: 'a', credential: 'b'}}]}});
          peer.onicecandidate = event => log(event.candidate ? 'candidate' : 'no more');
          peer.createDataChannel('a');
          peer.setLocalDescription();
          new WebTransport('https://{target}').ready.catch(() => log('no transport'));
        </script>""")
        assert sorted(await logged(site, 2)) == ["no more", "no transport"]
        assert select.select([udp], [], [], 0)[0] == []


async def test_chromium_itself_calls_nobody_through_the_pages_proxy(browser, show):
    await show("<form><input name=email><input name=address><input name=city><input type=password></form>")
    await asyncio.sleep(0.5)
    asked = {host for host, _ in browser._thread.started.result()._proxy.failures}
    assert [host for host in asked if not host.endswith("localhost") and host[0].isalpha()] == []


async def test_a_stuck_server_or_script_does_not_end_the_run(browser, site, show, monkeypatch):
    await show(f"<p {HERE} onclick='while (true);'>Spin", never=lambda: time.sleep(10) or "")
    session = browser._thread.started.result()

    async def times_out(action):
        with monkeypatch.context() as patch:
            patch.setattr(session, "_timeout", 1)
            with pytest.raises(ToolError, match="did not respond within 1 s"):
                await action

    await times_out(browser.navigate(f"{site.url}/never"))
    assert (await browser.screenshot()).url == f"{site.url}/"
    await browser.move_mouse(100, 100)
    await browser.mouse_down()
    await times_out(browser.mouse_up())
    monkeypatch.setattr(session, "_timeout", 2)
    screen = await browser.screenshot()
    assert (screen.url, screen.notes[0]) == ("about:blank", "The tab stopped responding, and was closed.")


async def test_a_crashed_tab_is_replaced(browser, site, show):
    await show("Hello")

    async def crash(session, page):
        async with page.expect_event("crash"):
            asking = asyncio.create_task(session._ask(page, "Page.crash"))
        asking.cancel()

    await browser._act(crash)
    assert (await browser.screenshot()).url == "about:blank"


async def test_a_blocked_part_of_a_page_is_logged_once(show, other, caplog):
    await show(f"<script src={other.url}/a.js></script><script src={other.url}/b.js></script>")
    assert caplog.text.count(f"{other.host} is blocked") == 1


def test_a_first_page_that_is_blocked_is_an_error_that_names_the_fix(site, other):
    with pytest.raises(ConfigError, match="allow_private="), Browser(other.url, allow=[]):
        pass


@linux_only
async def test_a_copy_starts_afresh_and_leaves_nothing_behind_even_if_it_is_never_closed(
    browser, site, show, tmp_path_factory
):
    page = "<script>location.hash = document.cookie || 'new'; document.cookie = 'a=b;max-age=99'</script>"
    await show(page)
    assert (await show(page)).url.endswith("#a=b")
    folder = tmp_path_factory.mktemp("t")  # short, since Chromium puts a socket in it
    program = f"""if True:
        import modelhook, pickle
        browser = pickle.loads({pickle.dumps(browser)!r})
        assert modelhook.run_sync(browser.screenshot()).url == 'about:blank'
        modelhook.run_sync(browser.navigate({site.url!r}))
        assert modelhook.run_sync(browser.screenshot()).url.endswith('#new')"""
    env = os.environ | {"TMPDIR": str(folder), "XDG_CONFIG_HOME": str(folder)}
    done = subprocess.run(
        [sys.executable, "-W", "error", "-c", program], env=env, capture_output=True, timeout=60
    )
    assert (done.returncode, done.stderr, list(folder.iterdir())) == (0, b"", [])
    search = ["grep", "-lsF", "-f", "-", *map(str, Path("/proc").glob("[0-9]*/cmdline"))]
    assert subprocess.run(search, input=bytes(folder), capture_output=True).stdout == b""
