"""A lobby with no relay: the host keeps it on its own socket, and is a guest there like the others."""

import asyncio
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence

from meshnode.buckets import Buckets
from meshnode.net import hello
from meshnode.net.address import Address, HostPort, format_address, host_port
from meshnode.net.endpoint import Endpoint
from meshnode.net.udp import ask, bind_udp, resolve
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.guest import Guest
from meshnode.relayfallback.limits import Limits, origin_of
from meshnode.relayfallback.lobbies import Contact, Lobbies
from meshnode.relayfallback.messages import CONTROL

MAX_LINKS = 2 * wire.MAX_MEMBERS
SEARCH_S = 10

log = logging.getLogger("meshnode")


async def advertise(code: str, key: bytes, addresses: Sequence[HostPort], bind_host: str) -> None:
    """Until cancelled."""
    from meshnode.net import discovery

    try:
        async with discovery.advertised(code, key, addresses, bind_host):
            await asyncio.Event().wait()
    except (OSError, RuntimeError) as error:
        advice = f"others can join with --address {format_address(addresses[0])}"
        log.warning("cannot announce the lobby on this network (%s); %s", error, advice)


async def discover(code: str, bind_host: str) -> tuple[bytes, list[HostPort]]:
    """The key and addresses of the host. Raises ValueError."""
    from meshnode.net import discovery

    try:
        return await asyncio.wait_for(discovery.find(code, bind_host), SEARCH_S)
    except (OSError, RuntimeError) as error:  # a timeout is one too
        cause = f" ({error})" if str(error) else ""
        advice = (
            "give --relay URL if the host uses one, or --address HOST:PORT if this network blocks discovery"
        )
        raise ValueError(f"found no lobby with the code {code} on this network{cause}; {advice}") from None


async def identify(place: HostPort, own_key: bytes, bind_host: str) -> bytes:
    """The key of whoever hosts at an address. Raises ValueError."""
    nonce = os.urandom(8)

    def read(packet: bytes) -> bytes | None:
        card = hello.decode(packet)
        return card.sender if isinstance(card, hello.Card) and card.nonce == nonce else None

    with bind_udp((bind_host, 0)) as asker:
        try:
            addresses = await resolve(place, asker.family)
        except (OSError, UnicodeError) as error:
            raise ValueError(f"cannot look up {place[0]}: {error}") from None
        key = await ask(asker, hello.knock(own_key, b"", nonce), addresses, read, SEARCH_S * 10)
    if key is None:
        raise ValueError(f"no host answers at {format_address(place)}, or it has the same key as you")
    return key


class LanHost(Guest):
    def __init__(
        self,
        endpoint: Endpoint,
        request: wire.Host,
        addresses: Iterable[HostPort],
        native: Callable[[Iterable[HostPort]], list[Address]],
    ) -> None:
        super().__init__(endpoint, endpoint.key, request, addresses, native, has_relay=False)
        self._lobbies = Lobbies(self, b"", Limits())
        self._own_ops: deque[bytes] = deque()
        self._linked: set[bytes] = set()
        self._handshakes = Buckets(50, MAX_LINKS)
        endpoint.admit = lambda key: key in self._linked or len(self._linked) < MAX_LINKS
        endpoint.admit_from = lambda source: self._handshakes.take(None, endpoint.now_ns)
        self._tell(request)

    def poll(self, now_ns: int) -> int:
        due_ns = super().poll(now_ns)
        while self._own_ops:
            self._lobbies.receive(self.lobby_key, self._own_ops.popleft(), Contact("", None), now_ns)
        self._endpoint.now_ns = now_ns
        due_ns = min(due_ns, self._lobbies.poll(now_ns))
        return now_ns if self._own_ops else due_ns

    def contact(self, key: bytes, now_ns: int) -> Contact | None:
        if key == self.lobby_key:
            return Contact("", None)
        return self._describe(key) if self._endpoint.path(key, now_ns) else None

    def tell(self, key: bytes, text: bytes) -> None:
        if key == self.lobby_key:
            self._hear(text, self._endpoint.now_ns)
        else:
            self._endpoint.send(key, text, reliably=True)

    def _describe(self, key: bytes) -> Contact:
        address = self._endpoint.address_of(key)
        return Contact(origin_of(address), host_port(address)) if address else Contact("", None)

    def _tell(self, op: wire.Op) -> None:
        self._own_ops.append(wire.encode(op))

    def _on_link(self, peer: bytes, is_up: bool) -> None:
        if is_up:
            self._linked.add(peer)
            self._lobbies.reconnected(peer)
        else:
            self._linked.discard(peer)

    def _receive(self, peer: bytes, frame: bytes) -> None:
        if frame and frame[0] == CONTROL:
            self._lobbies.receive(peer, frame, self._describe(peer), self._endpoint.now_ns)
        elif peer in self.peers:
            self.on_frame(peer, frame)
