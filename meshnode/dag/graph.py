"""The events of one epoch, by hash and by (member, sequence number)."""

from meshnode.dag.event import Event


class Graph:
    def __init__(self, members: int) -> None:
        self.by_hash: dict[bytes, Event] = {}  # parents first
        # The first event seen at each sequence number. For an honest member, that is its chain.
        self.chains: list[list[Event]] = [[] for _ in range(members)]
        self.forks: dict[int, tuple[Event, Event]] = {}  # member -> the two events that convict it

    def add(self, event: Event) -> None:
        self.by_hash[event.hash] = event
        chain = self.chains[event.creator]
        if event.seq == len(chain):
            chain.append(event)
        else:
            self.forks.setdefault(event.creator, (chain[event.seq], event))

    def counts(self) -> tuple[int, ...]:
        return tuple(map(len, self.chains))
