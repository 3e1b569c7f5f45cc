"""A member of a simulated mesh signs and sends near misses. The others must agree, and play on."""

from functools import partial

import msgspec

from meshnode.gossip.mail import encode_part
from meshnode.gossip.parity import mix
from meshnode.gossip.repair import Have, Want
from meshnode.gossip.routes import Wishes
from meshnode.session import frames
from meshnode.session.handover import _digest as proposal_digest
from meshnode.sim import Match
from meshnode.sim.dishonest import Cheat
from meshnode.ticks import items
from meshnode.trust.checkpoint import Closing
from meshnode.trust.identity import tagged_hash
from tests.fuzz import matches

CHEAT, JOINER = 3, 4


class Bender(Cheat):
    def __init__(self, dice, *arguments, **options):
        super().__init__(*arguments, **options)
        self.dice = dice
        self.is_bending = False


class EventBender(Bender):
    def bend_event(self, epoch, event):
        dice = self.dice
        if not self.is_bending:
            return
        if dice.one_in(2):
            item = dice.pick(self.items(epoch))
            self.outbox.add(dice.bend_struct(item) if dice.one_in(2) else item)
        if event.payload and dice.one_in(12):
            event.payload = dice.bend_packed(event.payload)
        if dice.one_in(8):
            event.timestamp_ns = dice.pick([0, 1000, event.timestamp_ns + 10**9, 1000 * 2**42])
        if dice.one_in(8):
            others = [chain for chain in epoch.gossip.graph.chains if chain and chain[0].creator != epoch.me]
            parents = [dice.pick(chain) for chain in others if dice.one_in(2)]
            parents += [event.self_parent] if event.self_parent else []
            event.parents = sorted(parents, key=lambda parent: parent.creator)

    def bend_part(self, peer, part):
        dice, event = self.dice, self.own_event(part)
        if not (self.is_bending and event and dice.one_in(256)):
            return part
        name, size = dice.pick([("reveal", 16), ("commitment", 32), ("payload", 64)])
        return self.sibling(self.epoch, event, **{name: dice.bend_bytes(getattr(event, name))[:size]})

    def items(self, epoch):
        dice, tick = self.dice, self.input_clock.next_tick
        seat, identity = dice.below(6), self.around.identity
        signed = [chain[-1].signed for chain in epoch.gossip.graph.chains if chain] or [b""]
        return [
            *matches.game_items(dice, epoch.ledger.state.next_tick),
            *[items.Input(tick, dice.one_in(4), matches.random_payload(dice))] * 3,
            items.DelayReport(dice.pick([0, 500, 60_000])),
            items.SnapshotClaim(max(0, tick - 5), b"claim"),
            items.Accuse(epoch.number, seat),
            items.Join(epoch.number, identity.public, bytes(32), identity.sign(bytes(32))),
            items.ForkProof(seat, dice.pick(signed), dice.pick(signed)),
        ]


class FrameBender(Bender):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._meddled_ns = 0

    def bend_part(self, peer, part):
        odds = (
            2 if isinstance(part, frames.Chunk | frames.Welcome | frames.Shortcut | frames.Founding) else 12
        )
        if self.is_bending and self.dice.one_in(odds):
            return msgspec.Raw(self.dice.bend_packed(encode_part(part)) or b"\xc0")
        return part

    def meddle(self, epoch):
        dice = self.dice
        if not (self.is_bending and dice) or self.now_ns < self._meddled_ns + 10_000_000:
            return
        self._meddled_ns = self.now_ns
        part = dice.pick(self.parts(epoch))
        for _ in range(dice.below(3)):
            part = dice.bend_struct(part)
        if isinstance(part, frames.Proposal):
            part.signature = self.around.identity.sign(proposal_digest(part))
        elif isinstance(part, frames.Vote):
            part.signature = self.around.identity.sign(part.digest)
        self.outgoing += [(peer, encode_part([part])) for peer in self.around.peers.by_key]

    def parts(self, epoch):
        """Those that a quiet match would rarely send."""
        journal, tag, counts = self.attendance.journal, epoch.gossip.tag, epoch.gossip.graph.counts()
        history, sign = journal.history, self.around.identity.sign
        where = tagged_hash("handover", history.lineage, history.epoch.to_bytes(8, "little"))
        statement = history.statement(journal.position, 0, bytes(32), Closing(epoch.roster, bytes(32), True))
        checkpoints = [journal.latest] if journal.latest else []
        member = epoch.roster[epoch.me]
        return [
            Have(tag, counts, True),
            Want(tag, (0,) * len(counts), counts, True, list(epoch.gossip.graph.by_hash)[-2:]),
            mix(tag, counts[epoch.me], b"\x91\x00", b"\x91\x01"),
            Wishes((0, 1, 2, 3), True),
            frames.Vote(statement.digest, b"", True),
            frames.Proposal(where, member, self.now_ns >> 20, False, statement, sign(statement.digest), b""),
            frames.Fetch(history.epoch, history.lineage, journal.position, True, True),
            frames.Fetch(0, history.session, 0, False, False),
            frames.Chunk([frames.Segment(journal.position, [b"\x93\x03\x90\x90"], journal.latest)], b"\x90"),
            frames.Shortcut(checkpoints, b"state"),
            frames.Welcome(self.attendance.charter),
            frames.Ticket(history.epoch, member.event_key, sign(bytes(32))),
        ]


def play(kind, dice):
    match = Match(
        4,
        nodes={CHEAT: partial(kind, dice)},
        late_players=1,
        epoch_events=dice.pick([1024, 24]),
        loss=dice.pick([0, 0, 0.05]),
        **matches.settings(dice),
    )
    matches.show_as_lines(match[0])
    cheat, honest = match[CHEAT].engine, [0, 1, 2]
    if kind is FrameBender and dice.one_in(4):  # a founder can always hold up the start, but no longer
        cheat.is_bending = True
        match.run_for(0.4)
        cheat.is_bending = False
    match.run_until(lambda: all(player.started for player in match))
    cheat.is_bending = True
    match.every(0.2, lambda: match[1].send(b"chatter"))
    match.run_for(0.6)
    trouble = dice.pick(["none", "joiner", "joiner", "snapshot", "partition"])
    if trouble == "snapshot" and (tick := min(player.tick for player in match)) >= 0:
        for player in match.running:
            player.engine.snapshot(tick, b"state")
        match.run_for(0.6)
    if trouble == "partition":  # a stall, in which proposals are read
        match.partition([0, CHEAT])
        match.run_for(1.3)
        match.heal()
    elif trouble != "none":
        matches.show_as_lines(match.join(JOINER))
        honest.append(JOINER)
    match.run_for(0.9)
    if match.terms.settings.late == "wait":  # in lockstep, whoever stays may make the others wait
        match.kill(CHEAT)
    matches.assert_play_goes_on(match, honest)


events = partial(play, EventBender)
gossip = partial(play, FrameBender)
