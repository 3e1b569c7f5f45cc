"""Tells a socket its public address, from two ports of the relay. Two different answers mean a symmetric NAT.

The second port is opened on demand and needs no firewall rule: on request the relay sends a packet out of
it first. All that a request brings about is smaller than the request.
"""

import asyncio
import contextlib
import socket

import msgspec
from msgspec import Struct

from meshnode.net.address import Address, host_port
from meshnode.net.udp import bind_udp

ASK, ANSWER = b"meshask1", b"meshsee1"
REQUEST_BYTES = 160
OPEN_FOR_S = 10.0


class Reflection(Struct, array_like=True):
    nonce: bytes
    host: str
    port: int
    second_port: int


def request(nonce: bytes, *, open_firewall: bool = False) -> bytes:
    return (ASK + nonce + bytes([open_firewall])).ljust(REQUEST_BYTES, b"\0")


def read_answer(packet: bytes, nonce: bytes) -> Reflection | None:
    try:
        answer = msgspec.msgpack.decode(packet.removeprefix(ANSWER), type=Reflection)
    except (msgspec.DecodeError, RecursionError):
        return None
    return answer if answer.nonce == nonce else None


class Mirror:
    def __init__(self, first: socket.socket) -> None:
        self._first = first
        self._second: socket.socket | None = None
        self._closing: asyncio.TimerHandle | None = None
        self._loop = asyncio.get_running_loop()

    def receive(self, packet: bytes, source: Address, arrived_at: socket.socket | None = None) -> None:
        if not packet.startswith(ASK) or len(packet) < REQUEST_BYTES or not source[1]:
            return
        with contextlib.suppress(OSError):
            second = self._open()
            answer = Reflection(packet[8:16], *host_port(source), second.getsockname()[1])
            (arrived_at or self._first).sendto(ANSWER + msgspec.msgpack.encode(answer), source)
            if packet[16]:
                second.sendto(b"\0", source)

    def close(self) -> None:
        if self._second and self._closing:
            self._closing.cancel()
            self._loop.remove_reader(self._second.fileno())
            self._second.close()
        self._second = self._closing = None

    def _open(self) -> socket.socket:
        if self._second is None:
            self._second = bind_udp((self._first.getsockname()[0], 0))
            self._loop.add_reader(self._second.fileno(), self._read, self._second)
        if self._closing:
            self._closing.cancel()
        self._closing = self._loop.call_later(OPEN_FOR_S, self.close)
        return self._second

    def _read(self, second: socket.socket) -> None:
        with contextlib.suppress(OSError):
            self.receive(*second.recvfrom(2048), second)
