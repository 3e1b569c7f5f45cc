"""This machine's own addresses."""

import ipaddress
import socket

import ifaddr

from meshnode.net.address import HostPort


def local_hosts() -> list[str]:
    """IPv4 first. Loopback only if there is nothing else."""
    found = [
        ipaddress.ip_address(each.ip if isinstance(each.ip, str) else each.ip[0])
        for adapter in ifaddr.get_adapters()
        for each in adapter.ips
    ]
    usable = [each for each in found if not (each.is_loopback or each.is_link_local)]
    return [str(each) for each in sorted(usable, key=lambda each: each.version)] or ["127.0.0.1"]


def addresses_of(bound: socket.socket, most: int) -> list[HostPort]:
    """Where a socket can be reached, leaving room for both families among the `most`."""
    host, port = bound.getsockname()[:2]
    if not ipaddress.ip_address(host).is_unspecified:
        return [(host, port)]
    hosts = local_hosts()
    ipv6 = [each for each in hosts if ":" in each and bound.family == socket.AF_INET6]
    ipv4 = [each for each in hosts if ":" not in each][: most - min(len(ipv6), 2)]
    return [(each, port) for each in (ipv4 + ipv6)[:most]]


def loopback_for(host: str) -> str:
    """The address to bind if `host` is on loopback, so that nothing leaves the machine. Otherwise empty."""
    try:
        address = ipaddress.ip_address("127.0.0.1" if host.lower() == "localhost" else host)
    except ValueError:
        return ""
    return "" if not address.is_loopback else "::1" if address.version == 6 else "127.0.0.1"
