"""Addresses, as people write them and as sockets give them."""

import ipaddress
from typing import Any

HostPort = tuple[str, int]
# Where a packet comes from or goes to, in the socket's own form, so that equal places compare equal.
Address = tuple[Any, ...]

# An address with port 0 is no place: a carrier, such as the relay or a WebSocket, takes the packet.
CARRIED: Address = ("carried", 0)

_MAPPED = "::ffff:"  # how an IPv6 socket shows an IPv4 address


def parse_address(text: str) -> HostPort:
    """Read `host:port` or `[::1]:port`. Raises ValueError."""
    host, _, port = text.strip().rpartition(":")
    if not host or text.endswith("]"):
        raise ValueError(f"{text!r} is not an address: write host:port, such as 192.168.1.10:7400")
    if host.startswith("[") and host.endswith("]"):
        host = host[1:-1]
    elif "/" in host:
        raise ValueError(f"{text!r} is not an address: write host:port, with no scheme or path")
    elif ":" in host:
        raise ValueError(f"{text!r} is ambiguous: put an IPv6 address in brackets, such as [::1]:7400")
    if not (port.isascii() and port.isdigit() and int(port) <= 65535):
        raise ValueError(f"the port of {text!r} is not a number from 0 to 65535")
    if host.split() != [host]:
        raise ValueError(f"the host of {text!r} is empty or has a space in it")
    if ":" in host or host.replace(".", "").isdigit():
        try:  # a resolver would read 192.168.1.010 as octal, and 192.168.1 as 192.168.0.1
            ipaddress.ip_address(host)
        except ValueError:
            advice = "" if ":" in host else ": write four numbers up to 255, with no leading zeros"
            raise ValueError(f"the host of {text!r} is not an IP address{advice}") from None
    return host, int(port)


def format_address(address: Address) -> str:
    host, port = host_port(address)
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_port(address: Address) -> HostPort:
    host = address[0]
    return host.removeprefix(_MAPPED) if "." in host else host, address[1]


def is_loopback(address: Address) -> bool:
    host, port = host_port(address)
    return port != 0 and ipaddress.ip_address(host).is_loopback


def as_ipv6(address: Address) -> Address:
    """An address in the form that a dual-stack socket uses."""
    return address if len(address) == 4 else (_MAPPED + address[0], address[1], 0, 0)
