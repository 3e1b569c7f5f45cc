"""From a code, or a session file that names a relay, to an engine and its transport.

`Lobby` runs a `Guest` on a real socket. It is the `Opening` that the sidecar waits on, and after the start
the `Transport` too, since the guest goes on steering the links for as long as the match lasts.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from meshnode.inputs import rules_for
from meshnode.net.address import HostPort, format_address
from meshnode.net.interfaces import addresses_of, loopback_for
from meshnode.net.transport import Path, Transport
from meshnode.net.udp import Impairment, Links, resolve
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.chain.client import ChainClient
from meshnode.relayfallback.guest import Guest
from meshnode.relayfallback.lan import LanHost, advertise, discover, identify
from meshnode.relayfallback.uplink import Uplink
from meshnode.relayfallback.url import RelayUrl
from meshnode.session.engine import Engine
from meshnode.session.files import SessionFile
from meshnode.session.node import Node
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms

ANSWER_S = 10.0  # for a relay or a host to answer at all
LOST_S = 60.0  # for one that has gone silent before the start to come back

log = logging.getLogger("meshnode")


def make_engine(
    guest: Guest, identity: Identity, *, spectate: bool, from_snapshot: bool = True, **options: Any
) -> Engine:
    """The engine for the match that a guest has been given."""
    assert guest.match is not None
    mode, terms = guest.match
    if mode == "relay":
        return ChainClient(terms, identity, rules_for(terms.settings.schema), spectate=spectate, **options)
    node = Node(terms, identity, spectate=spectate, from_snapshot=from_snapshot, **options)
    guest.on_peer = lambda key: node.introduce(key) if guest.is_player(key) else None
    for key in guest.peers:
        guest.on_peer(key)
    return node


def from_file(
    file: SessionFile, identity: Identity, *, spectate: bool, name: str = "", **options: Any
) -> "Lobby":
    try:
        url = RelayUrl.parse(file.relay or "")
    except ValueError as error:
        raise ValueError(f"{file.path}: relay: {error}") from None
    seats, spectators = (tuple(key.hex() for key in keys) for keys in (file.terms.seats, file.spectators))
    meet = wire.Meet(
        file.terms.settings,
        seats,
        file.terms.founders,
        spectators,
        file.mode,
        protocol=wire.PROTOCOL,
        name=(name or file.names[identity.public])[: wire.MAX_NAME],
    )
    port = file.addresses.get(identity.public, ("", 0))[1]
    return Lobby(
        identity, meet, relay=url, bind=("", port), listed=file.addresses, spectate=spectate, **options
    )


class Lobby:
    """Make it inside the running loop. Raises ValueError.

    With no relay, a host keeps the lobby itself, and a joiner goes to `host_address` or looks on the LAN.
    """

    def __init__(
        self,
        identity: Identity,
        request: wire.Host | wire.Join | wire.Meet,
        *,
        relay: RelayUrl | None = None,
        host_address: HostPort | None = None,
        bind: HostPort = ("", 0),
        listed: Mapping[bytes, HostPort] | None = None,
        spectate: bool = False,
        from_snapshot: bool = True,
        quic: str | None = None,
        impairment: Impairment | None = None,
    ) -> None:
        wire.decode_op(wire.encode(request))  # what the lobby would refuse is refused at once
        self.on_event: Callable[[dict[str, Any]], None] = lambda event: None
        self._identity, self._spectate, self._from_snapshot = identity, spectate, from_snapshot
        self._code = request.code if isinstance(request, wire.Join) else ""
        self._relay, self._host_address, self._listed = relay, host_address, listed or {}
        lobby_host = relay.host if relay else host_address[0] if host_address else ""
        bind = bind[0] or loopback_for(lobby_host), bind[1]
        try:
            self._links = links = Links(identity, bind, quic, impairment)
        except OSError as error:
            where = f"{format_address(bind)} (UDP)" if bind[0] else f"UDP port {bind[1]}"
            raise ValueError(f"cannot listen on {where}: {error.strerror}") from None
        self._bind_host: str = links.socket.getsockname()[0]
        self._addresses = addresses_of(links.socket, wire.MAX_ADDRESSES)
        self._guest: Guest
        if relay is None and isinstance(request, wire.Host):
            self._guest = LanHost(links.endpoint, request, self._addresses, links.native)
        else:
            key = relay.key if relay else b""
            self._guest = Guest(
                links.endpoint, key, request, self._addresses, links.native, has_relay=bool(relay)
            )
        self._guest.on_event = self._hear
        links.companion = self._guest.poll
        self.send = links.send
        self.flush = links.flush
        self._uplink: Uplink | None = None
        self._advertiser: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._shown: dict[str, Any] | None = None
        self._founders = request.seats[: request.founders] if isinstance(request, wire.Meet) else ()

    @property
    def terms(self) -> Terms:
        assert self._guest.match is not None
        return self._guest.match[1]

    async def match(self) -> tuple[Engine, Transport]:
        """Raises ValueError with the reason if there will be none."""
        try:
            await self._wait_for_start(await self._approach())
            engine = make_engine(
                self._guest, self._identity, spectate=self._spectate, from_snapshot=self._from_snapshot
            )
            return engine, self
        except BaseException:
            await self.close()
            raise

    def start(self) -> None:
        self._ask(wire.Start())

    def lock(self) -> None:
        self._ask(wire.Lock())

    def kick(self, player: int) -> None:
        self._ask(wire.Kick(player))

    def say(self, data: bytes) -> None:
        if len(data) > wire.MAX_SAY_BYTES:
            raise ValueError(f"a lobby message is over the limit of {wire.MAX_SAY_BYTES} bytes")
        self._ask(wire.Say(data))

    def leave(self) -> None:
        self._guest.leave()
        self._links.flush()

    @property
    def on_frame(self) -> Callable[[bytes, bytes], None]:
        return self._guest.on_frame

    @on_frame.setter
    def on_frame(self, callback: Callable[[bytes, bytes], None]) -> None:
        self._guest.on_frame = callback

    @property
    def on_drained(self) -> Callable[[], None]:
        return self._links.on_drained

    @on_drained.setter
    def on_drained(self, callback: Callable[[], None]) -> None:
        self._links.on_drained = callback

    def path(self, peer: bytes) -> Path | None:
        if self._guest.match and self._guest.match[0] == "relay":
            to_relay = self._links.path(self._guest.lobby_key)
            return to_relay and Path("relay", to_relay.rtt_ms)
        return self._links.path(peer)

    async def close(self) -> None:
        try:
            self.leave()
            await self._links.close()
        finally:
            self.abort()
        await asyncio.gather(*self._tasks(), return_exceptions=True)

    def abort(self) -> None:
        self._links.abort()
        for task in self._tasks():
            task.cancel()

    def _tasks(self) -> list[asyncio.Task[None]]:
        return [task for task in (self._advertiser, self._uplink and self._uplink.task) if task]

    def _ask(self, op: wire.Op) -> None:
        self._guest.ask(op)
        self._links.wake()

    async def _approach(self) -> str:
        """Set out for the lobby, and say what keeps it."""
        guest, links = self._guest, self._links
        if self._relay is not None:
            for key, place in self._listed.items():
                with contextlib.suppress(OSError, UnicodeError):  # the relay will give another address
                    guest.listed[key] = await resolve(place, links.socket.family)
            self._uplink = uplink = Uplink(links, self._relay)
            guest.tunnel = lambda packet: uplink.send(packet)
            return f"the relay at {self._relay.place}"
        if isinstance(guest, LanHost):
            links.wake()
        elif self._host_address is not None:
            guest.lobby_key = await identify(self._host_address, self._identity.public, self._bind_host)
            links.add_peer(guest.lobby_key, [self._host_address])
        else:
            guest.lobby_key, places = await discover(self._code, self._bind_host)
            links.add_peer(guest.lobby_key, places)
        return "the host"

    async def _wait_for_start(self, keeper: str) -> None:
        guest, silent_s = self._guest, 0.0
        while guest.match is None:
            if guest.refusal is not None:
                raise ValueError(guest.refusal)
            if silent_s > (LOST_S if guest.lobby and self._relay else ANSWER_S):
                cause = (
                    f" over UDP or WebSocket ({self._uplink.trouble or 'no answer'})" if self._uplink else ""
                )
                raise ValueError(f"{keeper} does not answer{cause}")
            self._news.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 0.5)
            is_heard = isinstance(guest, LanHost) or (guest.lobby and self._links.path(guest.lobby_key))
            silent_s = 0 if is_heard else silent_s + 0.5

    def _hear(self, event: wire.Event) -> None:
        self._news.set()
        if isinstance(event, wire.Lobby):
            self._show_lobby(event)
        elif isinstance(event, wire.LobbyMessage | wire.Error):
            self.on_event(msgspec.to_builtins(event))
        elif isinstance(event, wire.Refused) and self._guest.match:
            self.on_event({"event": "error", "message": f"the lobby has closed: {event.reason}"})

    def _show_lobby(self, lobby: wire.Lobby) -> None:
        shown = msgspec.to_builtins(lobby)
        if isinstance(self._guest, LanHost):
            shown["addresses"] = [format_address(each) for each in self._addresses]
            if self._advertiser is None and not loopback_for(self._bind_host):
                self._advertiser = asyncio.create_task(
                    advertise(lobby.code, self._identity.public, self._addresses, self._bind_host)
                )
        if shown == self._shown:  # after a reconnection
            return
        if self._shown is None and lobby.host == self._identity.public.hex():
            log.info("the code is %s", lobby.code)
        self._shown = shown
        self.on_event(shown)
        if self._founders and self._guest.match is None:
            here = {player.key for player in lobby.players}
            missing = [seat for seat, key in enumerate(self._founders) if key not in here]
            self.on_event(
                {"event": "status", "mode": "mesh", "missing": missing, "links": [], "started": False}
            )
