"""The guard's decisions. Nothing here connects to anything, and no name is really looked up."""

import asyncio
import pickle
import socket
from ipaddress import IPv6Address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelhook import ConfigError
from modelhook_browser import Browser
from modelhook_browser._chromium import find
from modelhook_browser._guard import Guard, Refused, is_public
from modelhook_browser._proxy import Proxy
from modelhook_browser._settings import web_url

PUBLIC = "93.184.215.14"


@pytest.fixture(autouse=True)
def dns(monkeypatch):
    """Each look-up takes the next list of addresses from here."""
    answers = []

    async def look_up(loop, host, port, **_):
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (each, port)) for each in answers.pop(0)]

    monkeypatch.setattr(asyncio.BaseEventLoop, "getaddrinfo", look_up)
    return answers


@pytest.mark.parametrize(
    "address",
    """127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.100.100.200
    168.63.129.16 224.0.0.1 255.255.255.255 :: ::1 fe80::1%eth0 fd00:ec2::254 fec0::1 ff0e::1
    ::127.0.0.1 2001::1 64:ff9b:1::1""".split(),  # noqa: SIM905
)
def test_an_address_that_is_not_public(address):
    assert not is_public(address)


@pytest.mark.parametrize("address", [PUBLIC, "2606:4700::1111", f"64:ff9b::{PUBLIC}"])
def test_an_address_that_is_public(address):
    assert is_public(address)


@settings(derandomize=True, deadline=None)
@given(st.ip_addresses(v=4))
def test_an_ipv4_address_counts_the_same_inside_ipv6(address):
    wrapped = [f"::ffff:{address}", f"64:ff9b::{address}"]
    assert set(map(is_public, wrapped)) == {is_public(str(address))}
    assert not is_public(str(IPv6Address(0x2002 << 112 | int(address) << 80)))  # a tunnel may end anywhere


@pytest.mark.parametrize(
    ("pattern", "allowed", "refused"),
    [
        ("Shop.test", "shop.test.", "www.shop.test"),
        ("shop.test", "SHOP.test", "shop.test.evil.test"),
        ("*.shop.test", "a.b.shop.test", "evilshop.test"),
        ("*.shop.test", "www.shop.test", "shop.test"),
        ("[2606:4700:0::1]:443", "2606:4700::1", "2606:4700::2"),
    ],
)
async def test_a_host_off_the_list_is_not_even_looked_up(dns, pattern, allowed, refused):
    guard = Guard([pattern], [])
    dns.append([PUBLIC])
    with pytest.raises(Refused, match="allow="):
        await guard.addresses(refused, 443)
    assert await guard.addresses(allowed, 443) == [PUBLIC]


@pytest.mark.parametrize(
    ("url", "allowed"),
    [
        ("https://shop.test/basket", ["shop.test", "www.shop.test"]),
        ("WWW.shop.test:8443", ["shop.test", "www.shop.test"]),
        ("https://evil.test@shop.test", ["shop.test"]),
        ("https://bücher.test", ["xn--bcher-kva.test"]),
        ("http://[2606:4700::1]", ["2606:4700::1"]),
        ("https://*", []),
    ],
)
async def test_by_default_only_the_first_pages_host_is_reached(dns, url, allowed):
    guard = Browser(url)._settings.guard
    for host in "evil.test", "stranger.shop.test":
        with pytest.raises(Refused, match="allow="):
            await guard.addresses(host, 443)
    for host in allowed:
        dns.append([PUBLIC])
        assert await guard.addresses(host, 443) == [PUBLIC]


def test_a_browser_that_could_reach_nothing_is_refused():
    with pytest.raises(ConfigError, match=r"needs a first page.*allow="):
        Browser()
    with pytest.raises(ConfigError, match="not the address"):
        Browser("https://[shop")


async def test_by_default_only_public_addresses_are_used(dns):
    guard = Browser("shop.test")._settings.guard
    dns += [["10.0.0.1", PUBLIC], ["127.0.0.1"]]
    assert await guard.addresses("shop.test", 80) == [PUBLIC]
    with pytest.raises(Refused, match="allow_private="):
        await guard.addresses("shop.test", 80)


async def test_allowing_all_private_hosts_allows_no_public_one(dns):
    dns.append([PUBLIC])
    with pytest.raises(Refused, match="public address"):
        await Guard([], ["*"]).addresses("shop.test", 80)


async def test_a_name_that_rebinds_is_connected_only_at_the_address_that_was_checked(dns, monkeypatch):
    tried = []

    async def pretend(targets, **_):
        tried.extend(target[4] for target in targets)

    monkeypatch.setattr("modelhook_browser._proxy.start_connection", pretend)
    dns += [[PUBLIC], ["127.0.0.1"]]
    proxy = Proxy(Guard(["shop.test"], []))
    await proxy._connect("shop.test", 80)
    await proxy._connect("shop.test", 80)
    assert tried == [(PUBLIC, 80)]
    assert "private address" in proxy.failures["shop.test", 80]


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("shop.test/a:b", "https://shop.test/a:b"),
        (" shop.test:8443 ", "https://shop.test:8443"),
        ("localhost:8000/a", "http://localhost:8000/a"),
        ("[::1]:8000", "http://[::1]:8000"),
        ("HTTP://shop.test", "HTTP://shop.test"),
        ("about:blank", "about:blank"),
        *[(each, None) for each in ["FILE:///a", "/a", "C:\\a", "chrome://version", "about:version", ""]],
        *[(each, None) for each in ["javascript:a()", "data:,a", "view-source:http://a.test", "\0file:///a"]],
    ],
)
def test_only_web_addresses_open(text, url):
    assert web_url(text) == url


@pytest.mark.parametrize(
    "options",
    [
        {"allow": "shop.test"},
        {"allow": ["https://shop.test"]},
        {"allow": ["*shop.test"]},
        {"allow": ["bücher.test"]},
        {"allow_private": True},
        {"allow_private": ["localhost:99999"]},
        {"size": (0, 10)},
        {"size": 800},
        {"timeout": 0},
    ],
)
def test_a_wrong_option_is_refused_by_name(options):
    with pytest.raises(ConfigError, match=f"{min(options)}="):
        Browser(**options)


def test_a_browser_pickles_as_its_options():
    assert pickle.loads(pickle.dumps(Browser("shop.test", size=(10, 20)))).size == (10, 20)


def test_without_chromium_the_error_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("MODELHOOK_CHROMIUM", raising=False)
    with pytest.raises(ConfigError, match=r"No Chromium was found.*playwright install chromium"):
        find(None, str(tmp_path / "chrome"))
    monkeypatch.setenv("MODELHOOK_CHROMIUM", "mine")
    with pytest.raises(ConfigError, match="no program at mine"):
        find(None, str(tmp_path / "chrome"))
