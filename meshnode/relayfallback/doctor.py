"""Examines the way to a relay, and says in plain words what a match from here will be like."""

import asyncio
import contextlib
import os
from typing import Literal

from msgspec import Struct

from meshnode.net.address import Address, format_address
from meshnode.net.interfaces import local_hosts, loopback_for
from meshnode.net.udp import Links, ask, bind_udp, resolve
from meshnode.relayfallback import mirror
from meshnode.relayfallback.uplink import Uplink
from meshnode.relayfallback.url import RelayUrl
from meshnode.trust.identity import Identity

PATIENCE_S = 5

Nat = Literal["none", "cone", "symmetric", "unknown"]


class Findings(Struct):
    udp_rtt_ms: float | None  # None if it does not work
    websocket_rtt_ms: float | None
    websocket_trouble: str | None
    public_address: str | None
    nat: Nat
    nat_is_certain: bool

    @property
    def is_reachable(self) -> bool:
        return self.udp_rtt_ms is not None or self.websocket_rtt_ms is not None

    @property
    def expected_path(self) -> str | None:
        if not self.is_reachable:
            return None
        return {"none": "direct", "cone": "punched"}.get(self.nat, "relay")


_NATS = {
    "none": "none between this machine and the relay. Only a relay on the internet can see your router.",
    "cone": "cone. Your router keeps one public port for every destination, so it can be punched through.",
    "symmetric": "symmetric. Your router picks a new public port for each destination, so punching fails.",
    "unknown": "unknown, since that test needs UDP.",
}
_EXPECTATIONS = {
    "none": "direct links, unless a firewall here drops incoming UDP.",
    "cone": "punched links to most players. Those behind a symmetric NAT go through a peer or the relay.",
    "symmetric": "direct links only on your own network and to players with no NAT. The rest go through "
    "a peer or the relay, and a match of two or three then runs on the relay's signed chain.",
    "unknown": "all your traffic to go through the relay over WebSocket, with more lag under loss.",
}


async def examine(url: RelayUrl) -> Findings:
    """Raises ValueError if the relay's name is unknown."""
    reflection, (udp_ms, _), (websocket_ms, trouble) = await asyncio.gather(
        _reflect(url), _time_link(url, udp=True), _time_link(url, udp=False)
    )
    return Findings(udp_ms, websocket_ms, trouble, *reflection)


def describe(findings: Findings) -> str:
    def verdict(rtt_ms: float | None, trouble: str) -> str:
        return (
            f"does not work ({trouble})."
            if rtt_ms is None
            else f"works, {rtt_ms:.0f} ms to the relay and back."
        )

    no_udp = "a relay answers, but not with that key" if findings.public_address else "no answer"
    lines = {
        "UDP": verdict(findings.udp_rtt_ms, no_udp),
        "WebSocket": verdict(findings.websocket_rtt_ms, findings.websocket_trouble or "no answer"),
    }
    if findings.is_reachable:
        hedge = "" if findings.nat_is_certain or findings.nat == "unknown" else "probably "
        lines |= (
            {"Address": f"the relay sees you as {findings.public_address}."}
            if findings.public_address
            else {}
        )
        lines |= {"NAT": hedge + _NATS[findings.nat], "Expect": _EXPECTATIONS[findings.nat]}
    else:
        lines["Expect"] = (
            "no match through this relay. Check its URL, that it runs, and that its port is open."
        )
    return "\n".join(f"{label + ':':<11}{text}" for label, text in lines.items())


async def _time_link(url: RelayUrl, *, udp: bool) -> tuple[float | None, str | None]:
    links = Links(Identity(), (loopback_for(url.host), 0))
    uplink = None if udp else Uplink(links, url, udp=False)
    if uplink:
        links.endpoint.carrier = lambda peer, packet, address: uplink.send(packet)
    else:
        links.add_peer(url.key, [(url.host, url.port)])
    try:
        for _ in range(PATIENCE_S * 20):
            await asyncio.sleep(0.05)
            if (path := links.path(url.key)) and path.rtt_ms:
                return path.rtt_ms, None
        return None, uplink.trouble if uplink else None
    finally:
        await links.close()
        if uplink:
            uplink.task.cancel()
            await asyncio.wait([uplink.task])


async def _reflect(url: RelayUrl) -> tuple[str | None, Nat, bool]:
    with bind_udp((loopback_for(url.host), 0)) as asker:
        try:
            relay = await resolve((url.host, url.port), asker.family)
        except (OSError, UnicodeError) as error:
            raise ValueError(f"cannot look up {url.host}: {error}") from None

        async def look(addresses: list[Address], tries: int) -> mirror.Reflection | None:
            nonce = os.urandom(8)
            return await ask(
                asker, mirror.request(nonce), addresses, lambda x: mirror.read_answer(x, nonce), tries
            )

        # A name may have an address of each family, and each has its own NAT. IPv4 is where the trouble is.
        for address in sorted(relay, key=lambda each: "." not in each[0]):
            if first := await look([address], PATIENCE_S * 10 // len(relay) + 1):
                break
        else:
            return None, "unknown", False
        seen, own_port = (first.host, first.port), asker.getsockname()[1]
        if first.port == own_port and (first.host in local_hosts() or loopback_for(first.host)):
            return format_address(seen), "none", True
        second_port = [(address[0], first.second_port, *address[2:])]
        if (second := await look(second_port, 5)) is None:
            with contextlib.suppress(OSError):
                asker.sendto(mirror.request(bytes(8), open_firewall=True), address)
            second = await look(second_port, 15)
    if second is None:  # a router that keeps the port's number nearly always keeps its mapping too
        return format_address(seen), "cone" if first.port == own_port else "symmetric", False
    return format_address(seen), "cone" if (second.host, second.port) == seen else "symmetric", True
