"""The safety checks of a fault schedule, over everything that each honest process was ever given."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import combinations

from meshnode.game.player import Player
from meshnode.ticks.notices import Checkpointed, GameEvent, Started
from meshnode.ticks.records import Record
from meshnode.ticks.stream import Draw, Messages, RosterChange, Tick
from meshnode.trust.checkpoint import Statement
from meshnode.trust.terms import Roster


class Violation(AssertionError):
    """The protocol broke a promise."""


class Transcript:
    """One process's final stream, from its start."""

    def __init__(self, name: str, player: Player) -> None:
        self.name = name
        self.player = player
        self.session = b""
        self.founders: Roster = ()
        self.records: list[Record] = []
        self.statements: list[Statement] = []
        self.was_killed = False
        player.observers.append(self._observe)

    @property
    def checkpointed(self) -> int:
        return max([statement.position for statement in self.statements], default=0)

    @property
    def is_continuing(self) -> bool:
        """Unless it was killed, or was told that less stands than it had been given."""
        ended = self.player.ended
        return not self.was_killed and (ended is None or ended.reason in ("left", "everyone has left"))

    def _observe(self, event: GameEvent) -> None:
        if isinstance(event, Tick | Messages | Draw | RosterChange):
            self.records.append(event.record)
        elif isinstance(event, Checkpointed):
            self.statements.append(event.checkpoint.statement)
        elif isinstance(event, Started):
            self.session = event.charter.genesis.session_id
            self.founders = event.charter.genesis.roster


def audit(transcripts: Iterable[Transcript]) -> None:
    sessions = defaultdict(list)
    for transcript in transcripts:
        _check_numbering(transcript)
        _check_exactly_once(transcript)
        sessions[transcript.session].append(transcript)
    for group in sessions.values():
        handovers = _handovers(group)
        for one, other in combinations(group, 2):
            _check_agreement(one, other, handovers)


def _handovers(group: list[Transcript]) -> dict[Statement, bool]:
    """Each handover, and whether a restarted process signed it, having forgotten what it signed before."""
    rosters = {each: each.closing.roster for one in group for each in one.statements if each.closing}
    handovers = {}
    for handover in filter(lambda each: each.is_handover, rosters):
        earlier = {member for each in rosters if each.epoch < handover.epoch for member in rosters[each]}
        handovers[handover] = not earlier.union(group[0].founders).issuperset(rosters[handover])
    return handovers


def _check_numbering(transcript: Transcript) -> None:
    player = transcript.player
    if [tick.number for tick in player.ticks] != list(range(len(player.ticks))):
        raise Violation(f"{transcript.name} was given a tick twice or not at all")
    if len({draw.id for draw in player.draws}) != len(player.draws):
        raise Violation(f"{transcript.name} was given two values for one draw")


def _check_exactly_once(transcript: Transcript) -> None:
    """A trial's messages and commands read `sender:count`, and each sender counts up from 0."""
    messages = [message.data for message in transcript.player.messages]
    commands = [payload for tick in transcript.player.ticks for payload in tick.record.payloads]
    for kind, labels in (("message", messages), ("command", commands)):
        expected: dict[bytes, int] = defaultdict(int)
        for label in labels:
            sender, is_counted, count = label.rstrip().partition(b":")
            if is_counted and int(count) != expected[sender]:
                raise Violation(
                    f"{transcript.name} got {kind} {label[:20]!r} in place of number {expected[sender]}"
                )
            expected[sender] += 1


def _check_agreement(one: Transcript, other: Transcript, handovers: dict[Statement, bool]) -> None:
    pairs = enumerate(zip(one.records, other.records, strict=False))
    split = next((position for position, (ours, theirs) in pairs if ours != theirs), None)
    if split is None:
        return
    where = f"{one.name} and {other.name} differ at record {split}"
    for loser in (one, other):
        # Only a process that a handover left out may have been given what does not stand.
        passed = [each for each in handovers if each.position <= split and each not in loser.statements]
        if not passed or loser.is_continuing:
            continue
        is_forgotten = loser.was_killed and any(handovers[each] for each in passed)
        if loser.checkpointed > split and not is_forgotten:
            raise Violation(f"two sides went on: {where}, and both have later checkpoints")
        ended = loser.player.ended
        last_tick = -1 if ended is None or ended.last_tick is None else ended.last_tick
        if any(last_tick < each.ticks for each in passed):
            return
    raise Violation(f"a final record differs: {where}")
