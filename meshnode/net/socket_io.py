"""Moves packets through a UDP socket. On Linux a burst to or from one peer takes a single system call."""

import errno
import socket
import sys

from meshnode.net.address import Address
from meshnode.net.endpoint import Endpoint

MAX_READS = 512  # in one drain; then the rest of the process gets a turn
MAX_SEGMENTS = 64
MAX_RUN_BYTES = 65_000  # what one system call takes must stay under 64 KiB
UDP_SEGMENT, UDP_GRO = 103, 104  # Linux's numbers, which the socket module lacks


class SocketIo:
    def __init__(self, bound: socket.socket, max_reads: int) -> None:
        self.socket = bound
        self._max_reads = max_reads
        self.has_offload = sys.platform == "linux"
        if self.has_offload:
            try:
                bound.setsockopt(socket.IPPROTO_UDP, UDP_GRO, 1)
            except OSError:
                self.has_offload = False
        self._can_segment = self.has_offload

    def send(self, packet: bytes, address: Address) -> None:
        try:  # noqa: SIM105 (suppress would cost a microsecond a packet)
            self.socket.sendto(packet, address)
        except OSError:  # no route, a full buffer or a firewall: a lost packet like any other
            pass

    def send_burst(self, tag: bytes, packets: list[bytes], address: Address) -> None:
        """The system cuts a buffer into packets of one size, of which only the last may be shorter."""
        run: list[bytes] = []
        most = 0
        for packet in packets:
            if run and (len(run) >= most or not len(packet) <= len(run[-1]) == len(run[0])):
                self._send_run(tag, run, address)
                run = []
            if not run:
                most = min(MAX_RUN_BYTES // (len(tag) + len(packet)), MAX_SEGMENTS)
            run.append(packet)
        self._send_run(tag, run, address)

    def drain(self, endpoint: Endpoint, now_ns: int) -> None:
        for _ in range(self._max_reads):
            try:
                if self.has_offload:
                    packet, notes, _, source = self.socket.recvmsg(65536, 64)
                else:
                    (packet, source), notes = self.socket.recvfrom(2048), []
            except BlockingIOError:
                return
            except OSError:  # Windows reports here that an earlier send hit a closed port
                continue
            if notes:
                endpoint.receive_burst(packet, int.from_bytes(notes[0][2], sys.byteorder), source, now_ns)
            else:
                endpoint.receive(packet, source, now_ns)

    def _send_run(self, tag: bytes, run: list[bytes], address: Address) -> None:
        if len(run) == 1 or self._can_segment:
            size = (len(tag) + len(run[0])).to_bytes(2, sys.byteorder)
            notes = [(socket.IPPROTO_UDP, UDP_SEGMENT, size)] if len(run) > 1 else []
            try:
                self.socket.sendmsg([tag, tag.join(run)], notes, 0, address)
                return
            except OSError as error:
                if notes and error.errno in (errno.EIO, errno.EINVAL):  # the device cannot
                    self._can_segment = False
        for packet in run:
            self.send(tag + packet, address)
