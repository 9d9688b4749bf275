"""Addresses and URLs are only classified here. Nothing is looked up or connected to."""

import ipaddress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from modelhook import Media, Message, ToolCall
from modelhook_local._web.guard import may_connect, web_url, written_urls

INSIDE = """
    127.0.0.1 127.9.9.9 0.0.0.0 10.0.0.1 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 100.100.100.200
    192.0.0.192 168.63.129.16 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 fe80::1 fe80::1%eth0 fc00::1 fd00:ec2::254 fec0::1 ff02::1 ff0e::1
    ::ffff:127.0.0.1 ::ffff:a9fe:a9fe ::127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1
    2002:7f00:1::1 2001:0:4136:e378:8000:63bf:80ff:fffe
    2130706433 0x7f000001 0177.0.0.1 127.1 １２７.0.0.1 localhost
"""


@pytest.mark.parametrize("address", INSIDE.split())
def test_an_address_that_is_not_public_is_refused(address):
    assert not may_connect(address)


@pytest.mark.parametrize("address", ["8.8.8.8", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"])
def test_a_public_address_passes(address):
    assert may_connect(address)


@settings(derandomize=True)
@given(st.ip_addresses(v=4))
def test_an_ipv4_address_counts_the_same_inside_ipv6(ip):
    assert may_connect(str(ip)) == may_connect(f"::ffff:{ip}") == may_connect(f"64:ff9b::{ip}")


def test_an_allowed_network_opens_only_itself():
    allowed = [ipaddress.ip_network("10.2.0.0/16")]
    assert may_connect("10.2.3.4", allowed)
    assert not may_connect("10.3.0.1", allowed)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("Read https://a.example/x.", "https://a.example/x"),
        ("(see https://a.example/Fish_(food)).", "https://a.example/Fish_(food)"),
        ("[https://b.example](https://a.example/x), please", "https://a.example/x"),
        ("<https://a.example/x?q=1&r=2>", "https://a.example/x?q=1&r=2"),
        ("**https://a.example/x**", "https://a.example/x"),
        ("https://b.example,https://a.example", "https://a.example/"),
        ("HTTPS://A.example:443/x#top", "https://a.example/x"),
        ("https://a.example/Zürich", "https://a.example/Z%C3%BCrich"),
        ("请看https://a.example/x，然后总结", "https://a.example/x"),
        ("https://a.example/xを要約して", "https://a.example/x"),
        ("https://a.example/東京 please", "https://a.example/東京"),
        ("What is on www.a.example/x?", "https://www.a.example/x"),
        ("http://a.example/x", "https://a.example/x"),
        ("https://a.example/x/", "https://a.example/x"),
        ("https://a.example/x.", " https://a.example/x/\n"),
        ("https://a.example/東京を要約して", "https://a.example/東京"),
        ("bücher.example/x", "https://bücher.example/x"),
        ("Открой пример.example", "https://пример.example"),
        ("localhost:8000/x", "http://localhost:8000/x"),
        ("URL:a.example/x", "https://a.example/x"),
        ("What is https://a.example/x's title?", "https://a.example/x"),
        ("|https://a.example/x|Otters|", "https://a.example/x"),
        ("['https://a.example/x','https://b.example/y']", "https://a.example/x"),
        ("['https://a.example/x','https://b.example/y']", "https://b.example/y"),
        ("ما هذا https://a.example/x؟", "https://a.example/x"),
    ],
)
def test_a_url_is_found_as_people_write_it(text, url):
    assert web_url(url) in written_urls([Message.user(text)])


@pytest.mark.parametrize(
    "url",
    [
        "https://a.example/page?secret=1",
        "https://a.example/page/secret",
        "https://a.example/pag",
        "https://a.example/",
        "https://secret.a.example/page",
        "https://secret@a.example/page",
        "https://a.example:8443/page",
        "http://a.example/page",
        "https://mail.example",
    ],
)
def test_a_url_that_differs_is_not_the_one_written(url):
    assert web_url(url) not in written_urls([Message.user("Read https://a.example/page for me@mail.example")])


def test_only_the_text_of_user_messages_counts():
    url = "https://a.example/"
    messages = [
        Message.system(url),
        Message.user("Hi", Media("text/plain", url.encode())),
        Message.model(url),
        Message.tool(ToolCall("read").result(url)),
    ]
    assert not written_urls(messages)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["http://", "a.b", "\ud800", *"[]:@/%#?.9 é\\\0"]) | st.text(max_size=2)).map(
        "".join
    )
)
def test_any_text_is_classified(text):
    assert all(url.scheme in ("http", "https") for url in written_urls([Message.user(text)]))
    assert str(web_url(text))
