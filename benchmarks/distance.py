"""Delay and loss between real nodes. It runs in the benchmark's process, so that they do not pay for it."""

import asyncio
import socket
from contextlib import ExitStack, contextmanager, suppress

HEADER_BYTES = 28  # of IPv4 and UDP


class Distance:
    """Each node knows the others by a stand-in port, and their packets reach it from that port."""

    def __init__(self, impairment):
        self.sent_bytes = 0  # by all the nodes, lost or not
        self._stand_ins = {}  # by the node's real port
        self._delay = impairment.apply(self._hand_over)

    @contextmanager
    def between(self, nodes):
        """Give each node its own session file. Enter this before they start."""
        loop, files = asyncio.get_running_loop(), nodes.files
        with ExitStack() as cleanup:
            for port in files.ports:
                stand_in = self._stand_ins[port] = cleanup.enter_context(
                    socket.socket(type=socket.SOCK_DGRAM)
                )
                stand_in.bind(("127.0.0.1", 0))
                stand_in.setblocking(False)
                loop.add_reader(stand_in, self._take, port)
                cleanup.callback(loop.remove_reader, stand_in)
            for node, own_port in zip(nodes, files.ports, strict=True):
                text = files.session.read_text()
                for port in set(files.ports) - {own_port}:
                    text = text.replace(f':{port}"', f':{self._stand_ins[port].getsockname()[1]}"')
                own_file = files.session.with_stem(str(own_port))
                own_file.write_text(text)
                node.arguments[node.arguments.index(str(files.session))] = str(own_file)
            yield

    def _take(self, to_port):
        with suppress(BlockingIOError):
            while True:
                packet, (_, from_port) = self._stand_ins[to_port].recvfrom(2048)
                self.sent_bytes += HEADER_BYTES + len(packet)
                self._delay(packet, (from_port, to_port))

    def _hand_over(self, packet, ports):
        from_port, to_port = ports
        with suppress(OSError):  # the run is over
            self._stand_ins[from_port].sendto(packet, ("127.0.0.1", to_port))
