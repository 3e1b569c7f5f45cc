"""The ordering rules, word for word and slowly: ancestry by networkx, and fame by elections alone.

It shares no code and no shortcut with `meshnode.voting`, so that agreement between the two means something.
"""

from functools import cache
from hashlib import sha256
from itertools import combinations
from statistics import median_low

import networkx as nx


class Oracle:
    """Rules on a graph file. Rounds and votes follow from ancestry alone, so they hold in every prefix."""

    def __init__(self, graph, coin_period=10):
        self.members = graph["members"]
        self.supermajority = 2 * len(self.members) // 3 + 1
        self.coin_period = coin_period
        self.events = {event["name"]: event for event in graph["events"]}
        self.parents, self.self_parents = nx.DiGraph(), nx.DiGraph()
        for name, event in self.events.items():
            self.parents.add_node(name)
            self.self_parents.add_node(name)
            self.parents.add_edges_from((parent, name) for parent in event["other_parents"])
            if event["self_parent"] is not None:
                self.parents.add_edge(event["self_parent"], name)
                self.self_parents.add_edge(event["self_parent"], name)
        self.depth = cache(self.depth)
        for rule in ("ancestors", "self_ancestors", "holds_fork", "strongly_sees", "round", "ballot", "vote"):
            setattr(self, rule, cache(getattr(self, rule)))
        for name in self.events:  # parents first, which keeps the recursion shallow
            self.round(name)

    def creator(self, x):
        return self.events[x]["creator"]

    def hash(self, x):
        return sha256(x.encode()).digest()

    def ancestors(self, x):
        return nx.ancestors(self.parents, x) | {x}

    def self_ancestors(self, x):
        return nx.ancestors(self.self_parents, x) | {x}

    def holds_fork(self, x, member):
        created = [y for y in self.ancestors(x) if self.creator(y) == member]
        return any(
            y not in self.self_ancestors(z) and z not in self.self_ancestors(y)
            for y, z in combinations(created, 2)
        )

    def sees(self, x, y):
        return y in self.ancestors(x) and not self.holds_fork(x, self.creator(y))

    def strongly_sees(self, x, y):
        return len({self.creator(z) for z in self.ancestors(x) if self.sees(z, y)}) >= self.supermajority

    def round(self, x):
        parents = list(self.parents.predecessors(x))
        if not parents:
            return 0
        r = max(map(self.round, parents))
        seen = {
            self.creator(y) for y in self.witnesses(r, self.ancestors(x) - {x}) if self.strongly_sees(x, y)
        }
        return r + 1 if len(seen) >= self.supermajority else r

    def is_witness(self, x):
        self_parent = self.events[x]["self_parent"]
        return self_parent is None or self.round(x) > self.round(self_parent)

    def witnesses(self, r, among):
        return [x for x in among if self.round(x) == r and self.is_witness(x)]

    def ballot(self, x, r):
        """For each member, its first round-r witness to become an ancestor along x's self-chain."""
        self_parent = self.events[x]["self_parent"]
        ballot = {} if self_parent is None else dict(self.ballot(self_parent, r))
        for y in sorted(self.witnesses(r, self.ancestors(x)), key=self.hash):
            ballot.setdefault(self.creator(y), y)
        return ballot

    def vote(self, y, x):
        """Witness y's vote on the fame of witness x, and whether that vote decides."""
        distance = self.round(y) - self.round(x)
        if distance == 1:
            return x in self.ballot(y, self.round(x)).values(), False
        voters = [z for z in self.witnesses(self.round(y) - 1, self.ancestors(y)) if self.strongly_sees(y, z)]
        votes = [self.vote(z, x)[0] for z in voters]
        majority = votes.count(True) >= votes.count(False)
        agreed = votes.count(majority) >= self.supermajority
        if distance % self.coin_period:
            return majority, agreed
        return (majority if agreed else bool(self.hash(y)[16] & 1)), False

    def fame(self, x, witnesses):
        """The outcome of x's election among these witnesses, or None while it is open."""
        for y in sorted(witnesses, key=self.round):
            if self.round(y) > self.round(x):
                vote, decides = self.vote(y, x)
                if decides:
                    return vote
        return None

    def decided(self, known=None):
        """The famous witnesses of each round that can be handed on, from round 0."""
        witnesses = [x for x in (self.events if known is None else known) if self.is_witness(x)]
        rounds = []
        while self.witnesses(len(rounds) + 2, witnesses):
            fame = {x: self.fame(x, witnesses) for x in self.witnesses(len(rounds), witnesses)}
            if None in fame.values():
                break
            rounds.append({x for x, famous in fame.items() if famous})
        return rounds

    def verdict(self, known=None):
        """What `meshnode order` prints under "events", given only the `known` events (default: all)."""
        known = list(self.events if known is None else known)
        witnesses = [x for x in known if self.is_witness(x)]
        received = {}
        for r, famous in enumerate(self.decided(known)):
            for witness in famous:
                for x in self.ancestors(witness):
                    received.setdefault(x, r)
        return {
            x: {
                "round": self.round(x),
                "witness": self.is_witness(x),
                "famous": self.fame(x, witnesses) if self.is_witness(x) else None,
                "received": received.get(x),
            }
            for x in known
        }

    def depth(self, x):
        return max((self.depth(parent) + 1 for parent in self.parents.predecessors(x)), default=0)

    def order(self):
        """The final order. Events in a graph file reveal nothing, so each beacon hashes only the last."""
        order, beacon = [], b""
        for famous in self.decided():
            beacon = sha256(b"meshnode/beacon" + beacon).digest()
            judges = {self.creator(x): x for x in sorted(famous, key=self.hash, reverse=True)}

            def rank(x, judges=judges, beacon=beacon):
                arrivals = [
                    min(self.depth(link) for link in self.self_ancestors(judge) if x in self.ancestors(link))
                    for member, judge in judges.items()
                    if member != self.creator(x) and x in self.ancestors(judge)
                ]
                shuffle = sha256(beacon + bytes([self.members.index(self.creator(x))])).digest()
                return -len(arrivals), median_low(arrivals or [0]), shuffle, self.hash(x)

            waiting = {x for witness in famous for x in self.ancestors(witness)}.difference(order)
            while waiting:
                order.append(min((x for x in waiting if self.ancestors(x) & waiting == {x}), key=rank))
                waiting.remove(order[-1])
        return order
