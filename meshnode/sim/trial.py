"""One seeded fault schedule: a random match, random faults, then calm, and the checks on all of it."""

from collections import Counter
from collections.abc import Callable
from random import Random
from typing import Any

from meshnode.game.player import Player
from meshnode.session.node import Node
from meshnode.sim.audit import Transcript, Violation, audit
from meshnode.sim.dishonest import CHEATS, adversarial_scheduler
from meshnode.sim.match import Match
from meshnode.sim.network import Host
from meshnode.sim.notarized import NotarizedMatch
from meshnode.trust.terms import max_faulty
from meshnode.units import SECOND_NS

FAULT_SECONDS = 3.5
RECOVERY_SECONDS = 30
CHATTER_SECONDS = 0.23


class Trial:
    """`Trial(seed).run()` raises Violation if a promise breaks. `story` then tells what was done."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = Random(f"trial {seed}")
        self.story: list[str] = []
        self.tally: Counter[str] = Counter()  # what this schedule covered
        self.cheats: dict[int, str] = {}
        self.transcripts: dict[Player, Transcript] = {}
        self.match = self.make_match()
        self._sent: Counter[tuple[Player, str]] = Counter()
        self._is_calm = False

    def make_match(self) -> Match:
        random = self.random
        players = random.choices([1, 2, 3, 4, 5, 7], weights=[4, 26, 32, 32, 4, 2])[0]
        if players >= 4 and random.random() < 0.6:
            seats = random.sample(range(players), max_faulty(players))
            self.cheats = {seat: random.choice([*CHEATS, "twins", "twins"]) for seat in seats}
        options = self.options()
        kind = NotarizedMatch if not self.cheats and random.random() < 0.35 else Match
        self.note(f"{kind.__name__}({players}, {options}) with {self.cheats or 'no cheats'}")
        self.tally.update(
            [f"{players} players", *self.cheats.values(), *["relay"] * (kind is NotarizedMatch)]
        )
        nodes = {seat: CHEATS[name] for seat, name in self.cheats.items() if name in CHEATS}
        return kind(players, seed=self.seed, nodes=nodes, **options)

    def options(self) -> dict[str, Any]:
        """Slow ticks and short timeouts pack the most trouble into each simulated event."""
        random = self.random
        return {
            "delay_ms": random.choice([0.2, 0.2, 15, 40, 40, 60]),
            "jitter_ms": random.choice([0, 0, 5, 30]),
            "loss": random.choice([0, 0, 0.02, 0.1]),
            "duplication": random.choice([0, 0, 0.1]),
            "reordering": random.choice([0, 0, 0.1]),
            "late_players": random.choice([0, 0, 0, 1]),
            "strangers": random.choice([0, 0, 0, 0, 1]),
            "spectators": random.choice([0, 0, 0, 1]),
            "tick_rate": random.choice([0, 4, 4, 8, 20]),
            "late": random.choice(["lapse", "lapse", "lapse", "wait"]),
            "drop_timeout_ms": random.choice([700, 1000]),
            "epoch_events": random.choice([8, 8, 1024]),
        }

    def faults(self) -> list[Callable[[], object]]:
        mild: list[Callable[[], object]] = [
            self.spoil_link,
            self.cut_link,
            self.skew_clock,
            self.pause,
            self.join,
        ]
        # Beside cheats, more failures would be more than the third that the protocol bears.
        if self.cheats:
            return [*mild, self.join, self.blink]
        return [*mild, self.crash, self.crash, self.partition, self.partition, self.freeze, self.leave]

    def run(self) -> None:
        match, random = self.match, self.random
        for index, name in self.cheats.items():
            if name == "twins":
                self._make_twins(index)
        self._watch()
        if random.random() < 0.25 and match.network.scheduler is None:
            self.note("an adversary schedules the packets")
            match.network.scheduler = adversarial_scheduler(self.seed, random.choice([20, 100]))
        match.every(CHATTER_SECONDS, self._chatter)
        start_s = 0.0
        for _ in range(random.randint(1, 6)):
            # Half of the faults come as the last one's drop timeout runs out, in the midst of the change.
            near_s = start_s + match.terms.settings.drop_timeout_ms / 1000 + random.uniform(-0.1, 0.4)
            is_near = start_s and near_s < FAULT_SECONDS and random.random() < 0.5
            start_s = near_s if is_near else random.uniform(0, FAULT_SECONDS - 1)
            self.later(start_s, random.choice(self.faults()))
        match.run_for(FAULT_SECONDS)
        self.calm()
        try:
            self._recover()
        finally:
            audit(self.transcripts.values())
        closings = {s.digest: s for t in self.transcripts.values() for s in t.statements if s.closing}
        self.tally.update("handovers" if each.is_handover else "epoch ends" for each in closings.values())

    def note(self, text: str) -> None:
        self.story.append(f"{self.match.now_ns / SECOND_NS if self.story else 0:6.3f} s  {text}")

    def later(self, seconds: float, action: Callable[[], object]) -> None:
        """Unless the faults have ended by then."""
        self.match.network.at(self.match.now_ns + int(seconds * SECOND_NS), lambda: self._is_calm or action())

    def pick(self) -> int:
        """An honest node, a running one if there is any."""
        honest = [index for index in self.match.hosts if index not in self.cheats]
        return self.random.choice([index for index in honest if self.match.hosts[index].is_alive] or honest)

    def crash(self) -> None:
        index = self.pick()
        self.note(f"node {index} crashes")
        self.tally["crashes"] += 1
        self.transcripts[self.match[index]].was_killed = self.match.hosts[index].is_alive
        self.match.kill(index)
        self.later(self.random.choice([0.05, 0.5, 1.5, 9]), lambda: self.start(index))

    def leave(self) -> None:
        index = self.pick()
        self.note(f"node {index} leaves")
        self.tally["leaves"] += 1
        self.match[index].leave()

    def join(self) -> None:
        absent = [index for index in range(len(self.match.keys)) if index not in self.match.hosts]
        if absent:
            self.tally["late joins"] += 1
            self.start(self.random.choice(absent))

    def freeze(self) -> None:
        index, seconds = self.pick(), self.random.choice([0.3, 1, 2])
        self.note(f"node {index} freezes for {seconds} s")
        self.tally["freezes"] += 1
        self.match.freeze(index, seconds)

    def partition(self, seconds: float | None = None) -> None:
        nodes = range(len(self.match.keys))
        side = self.random.sample(nodes, self.random.randint(1, max(1, len(nodes) // 2)))
        seconds = seconds or self.random.choice([0.4, 1, 1.2, 2, 9])
        self.note(f"nodes {side} are cut off for {seconds} s")
        self.tally["partitions"] += 1
        self.match.heal()
        self.match.partition(side)
        self.later(seconds, self.match.heal)

    def blink(self) -> None:
        self.partition(0.2)

    def cut_link(self) -> None:
        one, other, both_ways = self.pick(), self.pick(), self.random.random() < 0.6
        self.note(f"the link from {one} to {other} is cut{' both ways' * both_ways}")
        self.match.set_link(one, other, both_ways=both_ways, loss=1.0, delay_ms=500)

    def spoil_link(self) -> None:
        index = self.pick()
        change = self.random.choice(
            [{"delay_ms": 150}, {"loss": 0.3}, {"kbit_per_s": 100}, {"jitter_ms": 120}]
        )
        self.note(f"the links of node {index} get {change}")
        self.match.set_link(index, **change)  # type: ignore[arg-type]

    def skew_clock(self) -> None:
        index, jump_s, drift_ppm = (
            self.pick(),
            self.random.choice([0, 0.2, 3]),
            self.random.randint(-2000, 2000),
        )
        self.note(f"the clock of node {index} jumps {jump_s} s and drifts {drift_ppm} ppm")
        self.match.skew_clock(index, jump_s=jump_s, drift_ppm=drift_ppm)

    def pause(self) -> None:
        index = self.pick()
        self.note(f"node {index} pauses")
        if self._can_speak(self.match[index]):
            self.match[index].pause()

    def start(self, index: int) -> None:
        if index not in self.match.hosts or not self.match.hosts[index].is_alive:
            self.note(f"node {index} starts")
            self.match.join(index)
            self._watch()

    def calm(self) -> None:
        """End the faults. The cheats go on cheating."""
        self.note("the faults end")
        self._is_calm = True
        self.match.heal()
        self.match.network.links.clear()
        self.match.network.scheduler = None

    def is_lost(self) -> bool:
        """Whether every process of the newest roster is gone, so that nobody holds the match any more."""
        nodes = [each.engine for each in self.match.running if isinstance(each.engine, Node)]
        sessions = {node.attendance.journal.history.session for node in nodes if node.attendance}
        if len(sessions) > 1:
            return True  # founders that all restarted, out of each other's hearing, began anew
        statements = [s for t in self.transcripts.values() for s in t.statements if s.session in sessions]
        newest = max(
            [s for s in statements if s.closing], key=lambda s: (s.epoch, s.is_handover), default=None
        )
        rosters = [node.attendance.charter.genesis.roster for node in nodes if node.attendance]
        if not rosters:
            return False
        roster = newest.closing.roster if newest and newest.closing else rosters[0]
        return not any(
            node.attendance and node.attendance.sitting.has_played and node.around.is_in(roster)
            for node in nodes
        )

    def _recover(self) -> None:
        """Whoever is down comes back. Every honest node must then get new ticks, and all that was said."""
        match, deadline_ns = self.match, self.match.now_ns + RECOVERY_SECONDS * SECOND_NS
        goal: tuple[list[Player], int] | None = None
        while match.now_ns < deadline_ns:
            for index in list(match.hosts):
                if index not in self.cheats:
                    self.start(index)
            honest = [match[index] for index in match.hosts if index not in self.cheats]
            if goal is None or goal[0] != honest:
                goal = (
                    honest,
                    max(player.tick for player in honest) + 2 if match.terms.settings.tick_rate else -1,
                )
                for player in filter(self._can_speak, honest):
                    self._say(player, "message")
            for player in filter(self._can_speak, honest):
                if any(getattr(notice, "paused", False) for notice in player.notices):
                    player.resume()
            match.run_for(0.25)
            if self.is_lost():
                self.tally["lost with all their members"] += 1
                match.run_for(2)  # whoever the last handover left out has yet to hear of it
                return
            if all(
                not player.ended and player.tick >= goal[1] and self._has_all(player, honest)
                for player in honest
            ):
                return
        if not self._is_outnumbered():
            raise Violation(f"no progress, or something lost, {RECOVERY_SECONDS} s after the faults ended")
        self.tally["stalled with a third of the roster cheating"] += 1

    def _is_outnumbered(self) -> bool:
        """Whether honest members were dropped until the cheats were too many to promise progress."""
        closings = [s for t in self.transcripts.values() for s in t.statements if s.closing]
        newest = max(closings, key=lambda statement: statement.epoch, default=None)
        seats = {member.seat for member in newest.closing.roster} if newest and newest.closing else set()
        return bool(seats) and len(seats.intersection(self.cheats)) > max_faulty(len(seats))

    def _has_all(self, player: Player, senders: list[Player]) -> bool:
        got = {message.data.rstrip() for message in player.messages}
        commands = {payload for tick in player.ticks for payload in tick.record.payloads}
        return not any(
            (count := self._sent[sender, kind]) and self._label(sender, count - 1) not in labels
            for sender in senders
            for kind, labels in (("message", got), ("command", commands))
        )

    def _watch(self) -> None:
        for index, player in self.match.players.items():
            if index not in self.cheats and player not in self.transcripts:
                self.transcripts[player] = Transcript(f"{index}.{len(self.transcripts)}", player)

    def _chatter(self) -> None:
        for player in () if self._is_calm else self.match.running:
            if player in self.transcripts and self._can_speak(player):
                kind = self.random.choice(["message", "message", "command", "command", "draw", ""])
                if kind == "draw":
                    player.draw(f"draw {self.random.randrange(8)}")
                elif kind == "message" or (kind and self.match.terms.settings.tick_rate):
                    self._say(player, kind)

    def _say(self, player: Player, kind: str) -> None:
        label = self._label(player, self._sent[player, kind])
        self._sent[player, kind] += 1
        if kind == "command":
            player.input(payload=label)
        else:
            player.send(label.ljust(3000 if self.random.random() < 0.05 else 0))

    def _label(self, player: Player, count: int) -> bytes:
        return f"{self.transcripts[player].name}:{count}".encode()

    @staticmethod
    def _can_speak(player: Player) -> bool:
        return not (
            player.ended
            or getattr(player.engine, "spectate", False)
            or getattr(player.engine, "leaving", False)
        )

    def _make_twins(self, index: int) -> None:
        """Two honest nodes under one key and event key. Each hears its own share of the peers first."""
        match, seed = self.match, self.random.getrandbits(64)
        match.kill(index)
        match.players[index], match.hosts[index] = match.spawn(index, seed)
        twin = match.spawn(index, seed)[1]
        sides = {key: self.random.choice([twin, match.hosts[index]]) for key in match.keys}
        adversary = adversarial_scheduler(self.seed, 60)
        others = match.network.scheduler or adversary
        lag_ns = self.random.choice([0, 50, 300]) * SECOND_NS // 1000

        def schedule(sender: Host, receiver: Host, frame: bytes) -> int | None:
            for near, far in ((sender, receiver), (receiver, sender)):
                if near.key == twin.key and sides.get(far.key) is not near:
                    return lag_ns or None
            return others(sender, receiver, frame)

        match.network.scheduler = schedule
