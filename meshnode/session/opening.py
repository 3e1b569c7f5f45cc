"""From a session file to an engine and its transport."""

import asyncio
import ipaddress
import logging
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, Protocol

from meshnode.net.transport import Transport
from meshnode.net.udp import Impairment, Links
from meshnode.session.engine import Engine
from meshnode.session.files import SessionFile
from meshnode.session.node import Node
from meshnode.ticks.notices import Ended, GameEvent, Started, Waiting
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms

REPORT_AFTER_S = 2.0

log = logging.getLogger("meshnode")


class Opening(Protocol):
    """What comes before a match: a lobby, or a list of addresses."""

    on_event: Callable[[dict[str, Any]], None]

    @property
    def terms(self) -> Terms:
        """Known once `match` has returned."""

    async def match(self) -> tuple[Engine, Transport]: ...

    def start(self) -> None: ...

    def lock(self) -> None: ...

    def kick(self, player: int) -> None: ...

    def say(self, data: bytes) -> None: ...

    def leave(self) -> None: ...


def open_file(
    file: SessionFile,
    identity: Identity,
    *,
    spectate: bool = False,
    from_snapshot: bool = True,
    name: str = "",
    quic: str | None = None,
    impairment: Impairment | None = None,
) -> Opening:
    """A node that records needs the whole match, so it passes `from_snapshot=False`."""
    key = identity.public
    if key not in file.terms.seats and key not in file.spectators:
        raise ValueError(f"{file.path}: your key, {key.hex()}, is not in the session")
    if spectate and key not in file.spectators:
        raise ValueError(f"{file.path}: your key is a player's; to watch, use one listed in [[spectators]]")
    spectate = key in file.spectators
    if file.relay:
        from meshnode.session import ladder

        return ladder.from_file(
            file,
            identity,
            spectate=spectate,
            from_snapshot=from_snapshot,
            name=name,
            quic=quic,
            impairment=impairment,
        )
    host, port = _listening_address(file, key)
    try:
        links = Links(identity, (host, port), quic=quic, impairment=impairment)
    except OSError as error:
        raise ValueError(f"{file.path}: cannot listen on UDP port {port}: {error.strerror}") from None
    for peer in (*file.terms.seats, *(() if spectate else file.spectators)):
        if peer != key:
            links.add_peer(peer, [file.addresses[peer]] if peer in file.addresses else [])
    return _AddressBook(
        file.terms, Node(file.terms, identity, spectate=spectate, from_snapshot=from_snapshot), links
    )


def _listening_address(file: SessionFile, key: bytes) -> tuple[str, int]:
    """Loopback if everyone is there. Otherwise every interface, since the address may be a router's."""
    own_host, port = file.addresses.get(key, (file.addresses[file.terms.seats[0]][0], 0))
    try:
        own, *others = (
            ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
            for host in (own_host, *(host for host, _ in file.addresses.values()))
        )
    except ValueError:
        return "", port
    is_local = all(each.is_loopback and each.version == own.version for each in others)
    return str(own) if is_local else "", port


class _AddressBook:
    def __init__(self, terms: Terms, engine: Engine, transport: Transport) -> None:
        self.on_event: Callable[[dict[str, Any]], None] = lambda event: None
        self.terms = terms
        self._match = engine, transport

    async def match(self) -> tuple[Engine, Transport]:
        return self._match

    def leave(self) -> None:
        pass

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("a session from a file has no lobby")

    start = lock = kick = say = _refuse


class BarrierReport:
    """Logs who the start is waiting for, once that has lasted long enough to wonder."""

    def __init__(self, file: SessionFile) -> None:
        self._file = file
        self._timer: asyncio.TimerHandle | None = None
        self._is_over = False

    def observe(self, events: Iterable[GameEvent]) -> None:
        for event in () if self._is_over else events:
            if not isinstance(event, Waiting | Started | Ended):
                continue
            if self._timer:
                self._timer.cancel()
            self._is_over = not isinstance(event, Waiting)
            if isinstance(event, Waiting) and event.missing:
                sentence = "waiting for " + ", ".join(map(self._describe, event.missing))
                self._timer = asyncio.get_running_loop().call_later(REPORT_AFTER_S, log.warning, sentence)

    def _describe(self, seat: int) -> str:
        key = self._file.terms.seats[seat]
        details = [self._file.names[key], f"key {key.hex()}"]
        if address := self._file.addresses.get(key):
            details.append(f"at {address[0]} port {address[1]}")
        return f"player {seat} ({', '.join(filter(None, details))})"
