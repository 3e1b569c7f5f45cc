"""What a relay allows. An address is an IPv4 address or an IPv6 /64."""

import ipaddress
from collections.abc import Iterable
from dataclasses import dataclass, fields

from meshnode.net.address import Address, host_port

MIB = 1 << 20


@dataclass(frozen=True)
class Limits:
    connections: int = 4096
    connections_per_address: int = 256
    handshakes_per_address_per_s: int = 50
    lobbies: int = 1000
    lobbies_per_address: int = 32
    new_lobbies_per_address_per_minute: int = 60
    wrong_codes_per_address_per_minute: int = 10
    players_per_session: int = 64
    spectators_per_session: int = 64
    ops_per_member_per_s: int = 20
    bytes_per_member_per_s: int = 8 * MIB
    bytes_per_session_per_s: int = 16 * MIB
    bytes_per_address_per_s: int = 32 * MIB
    stored_bytes_per_session: int = 1024 * MIB
    stored_bytes_per_address: int = 4096 * MIB
    stored_bytes: int = 16_384 * MIB


def origin_of(address: Address) -> str:
    """Whom the limits charge for traffic from `address`."""
    host = host_port(address)[0]
    return str(ipaddress.ip_network((host.partition("%")[0], 64), strict=False)) if ":" in host else host


def site_of(origin: str) -> str:
    """One customer often has a whole IPv6 /48, which is 65,536 origins."""
    return str(ipaddress.ip_network(origin).supernet(new_prefix=48)) if origin.endswith("/64") else origin


def parse_limits(changes: Iterable[str]) -> Limits:
    """The defaults, with each `name=number` applied. Raises ValueError."""
    names, given = [each.name for each in fields(Limits)], {}
    for change in changes:
        name, _, number = (part.strip() for part in change.replace("-", "_").partition("="))
        if name not in names:
            raise ValueError(f"--limit: {name!r} is not a limit; they are {', '.join(names)}")
        if not (number.isascii() and number.isdigit() and int(number)):
            raise ValueError(f"--limit: {name} needs a whole number above 0, as in {name}=10")
        given[name] = int(number)
    return Limits(**given)
