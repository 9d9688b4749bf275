"""Tells public addresses from those that lead inside a machine or its network."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

_GLOBAL_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Tunnels to IPv4, and ranges that lead inside although some releases of Python call them global.
_INSIDE = [ip_network(each) for each in ("2001::/23", "2002::/16", "192.0.0.0/24", "168.63.129.16")]


def is_public(address: str) -> bool:
    """Whether an IP address is on the public internet. A tool checks the address that it connects to."""
    try:
        ip = ip_address(address)
    except ValueError:  # a spelling that the system might read otherwise than we do
        return False
    if isinstance(ip, IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        ip = IPv4Address(ip.packed[-4:])
    if ip.is_multicast or any(ip in network for network in _INSIDE):
        return False
    return ip.is_global and (ip.version == 4 or ip in _GLOBAL_UNICAST)


def is_loopback(url: str) -> bool:
    """Whether a URL, or a bare host with or without a port, leads to this machine. No name is looked up."""
    try:
        if url.count(":") > 1 and not {"/", "["} & set(url):
            url = f"[{url}]"
        host = urlsplit(url if "://" in url else f"//{url}").hostname or ""
        if host.removesuffix(".") == "localhost":
            return True
        ip = ip_address(host)
    except ValueError:
        return False
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified
