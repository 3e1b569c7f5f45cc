"""Matches made up without a network: what an engine would hand a recorder, with real signatures."""

import random
from pathlib import Path

from meshnode.game import Game, Runner
from meshnode.replay.recorder import Recorder
from meshnode.ticks.notices import Checkpointed, Ended, Started
from meshnode.ticks.records import TickRecord
from meshnode.ticks.stream import SPAN_KEY_BYTES, Stream, carries_span_key
from meshnode.trust.checkpoint import Charter, Checkpoint, Closing, RosterHistory, founding_digest
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Genesis, Member, Settings, Terms

TALLY_PATH = Path(__file__).with_name("tally.py")
TALLY = Game.load(TALLY_PATH)


class Script:
    def __init__(self, players=2, *, late=0, seed=0, **settings):
        self.random = random.Random(seed)
        self.identities = [Identity(bytes([seat + 1]) * 32) for seat in range(players + late)]
        terms = Terms(Settings(**settings), tuple(each.public for each in self.identities), players)
        self.genesis = Genesis(terms, tuple(self.random.randbytes(32) for _ in range(players)))
        signatures = tuple(each.sign(founding_digest(self.genesis)) for each in self.identities[:players])
        self.stream = Stream.start(self.genesis)
        self.history = RosterHistory(self.genesis)
        self.events = [Started(Charter(self.genesis, signatures), 0, terms.seats, "mesh", 0)]
        self.finals = []
        self.shuffle = ()

    def append(self, record):
        self.finals.append(self.stream.append(record))
        self.events.append(self.finals[-1])

    def tick(self, payloads=None, statuses=None):
        """`payloads` is by seat."""
        point, seats = self.stream.point, [member.seat for member in self.history.roster]
        has_key = carries_span_key(point.ticks, self.stream.tick_rate)
        place = point.ticks % (2 * len(seats))
        if not place or sorted(self.shuffle) != seats:
            self.shuffle = tuple(self.random.sample(seats, len(seats)))
        rotation = self.shuffle[place // 2 :] + self.shuffle[: place // 2]
        self.append(
            TickRecord(
                statuses or bytes(len(seats)),
                tuple(payloads[seat] if payloads else b"" for seat in seats),
                rotation[::-1] if place % 2 else rotation,
                tuple(seat for seat in seats if seat not in point.players),
                tuple(seat for seat in point.players if seat not in seats),
                self.random.randbytes(SPAN_KEY_BYTES) if has_key else b"",
            )
        )

    def play(self, rows):
        """A tick for each row of payloads, with checkpoints and closings at about a node's pace."""
        for payloads in rows:
            self.tick(payloads)
            if self.stream.point.ticks % 240 == 0:
                self.reseat(member.seat for member in self.history.roster)
            elif self.stream.point.ticks % 30 == 0:
                self.checkpoint()
        return self

    def checkpoint(self, closing=None, signers=None):
        point = self.stream.point
        statement = self.history.statement(point.position, point.ticks, point.hash, closing)
        seats = [member.seat for member in self.history.roster] if signers is None else signers
        signatures = tuple(self.identities[seat].sign(statement.digest) for seat in seats)
        self.history.follow(statement)
        self.events.append(Checkpointed(Checkpoint(statement, signatures)))

    def reseat(self, seats, handover=False):
        present = {member.seat: member for member in self.history.roster}
        roster = tuple(
            present.get(seat) or Member(seat, self.identities[seat].public, self.random.randbytes(32))
            for seat in seats
        )
        signers = [member.seat for member in roster] if handover else None
        self.checkpoint(Closing(roster, self.random.randbytes(32), handover), signers)

    def leave(self):
        """Player 0, who records, leaves."""
        self.reseat([member.seat for member in self.history.roster if member.seat])
        return self.end("left")

    def end(self, reason, last_tick=None):
        ticks = self.stream.point.ticks
        self.events.append(Ended(reason, last_tick if last_tick is not None or not ticks else ticks - 1))
        return self

    def score(self, game=TALLY, ticks=None):
        """As a player's game had it, with no recording in between."""
        runner = Runner(game, self.genesis.terms)
        for event in self.finals:
            if runner.feed(event) and runner.tick + 1 == ticks:
                break
        return game.score(runner.state)

    def record(self, path, **attributes):
        recorder = Recorder(path, self.identities[0])
        for name, value in attributes.items():
            setattr(recorder, name, value)
        assert recorder.take(self.events) is None
        recorder.close()
        return path


def tally_match(players=2, ticks=100, **settings):
    script = Script(players, schema=TALLY.schema_json, **settings)
    pushes = [TALLY.schema.encode({"push": push}) for push in range(10)]
    return script.play(script.random.choices(pushes, k=len(script.identities)) for _ in range(ticks))
