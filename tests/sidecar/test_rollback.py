import json
from types import SimpleNamespace
from zlib import crc32

import msgspec
import pytest

from meshnode.sidecar import rollback
from meshnode.sidecar.events import Renderer
from meshnode.testing import sidecars
from meshnode.ticks.records import MessagesRecord, pack_messages
from tests.game.script import SCHEMA, Script, digest_game


def step(state, tick):
    inputs = [(each["player"], each["controls"], each["commands"]) for each in tick["inputs"]]
    return crc32(json.dumps([tick["tick"], tick["seed"], inputs, tick.get("order")]).encode(), state)


def plain_states(ticks):
    state = 0
    return {tick["tick"]: (state := step(state, tick)) for tick in ticks}


class Obedient:
    def __init__(self):
        self.state, self.slots, self.finals = 0, {}, {}

    def obey(self, frame):
        for request in frame["requests"]:
            match request["do"]:
                case "save":
                    self.slots[request["slot"]] = self.state
                case "load":
                    self.state = self.slots[request["slot"]]
                case "advance":
                    self.state = step(self.state, request)
                case "checksum":
                    self.finals[request["tick"]] = self.slots[request["slot"]]


class Bench:
    """The ops, on a sidecar whose node is a script."""

    def __init__(self, restartable=False):
        self.lines, self.script = [], Script(digest_game())
        self.sidecar = SimpleNamespace(
            ops={}, observers=[], input_observers=[], renderer=Renderer(raw_inputs=False), emit=self._emit
        )
        rollback.attach(self.sidecar, restartable)

    def _emit(self, event):
        self.lines.append(json.loads(msgspec.json.encode(event)))

    def deliver(self):
        events, self.script.events = self.script.events, []
        for line in self.sidecar.renderer.objects(events):
            self._emit(line)
        self.sidecar.observers[0](events)

    def close(self, ticks):
        for tick in range(ticks):
            self.script.close({"aim": tick % 5}, {}, order=[1, 0])
            self.deliver()

    def op(self, name, **fields):
        self.sidecar.ops[name](fields)
        return self.lines[-1] if self.lines else None

    def plain(self):
        return plain_states(line for line in self.lines if line["event"] == "tick")


def test_a_frame_before_the_start_is_empty_and_mistakes_are_refused():
    bench = Bench()
    for name, fields in [
        ("advance", {}),
        ("rollback", {"save_every": 0}),
        ("rollback", {"ignore": ["seed"]}),
    ]:
        with pytest.raises(ValueError):
            bench.op(name, **fields)
    bench.op("rollback")
    assert bench.op("advance")["requests"] == []


def test_a_game_that_asks_late_or_falls_far_behind_misses_nothing():
    bench, game = Bench(), Obedient()
    bench.close(5)
    bench.op("rollback", checksum_every=1)
    bench.close(1300)
    for _ in range(3):
        game.obey(bench.op("advance"))
    bench.close(1)
    game.obey(bench.op("advance"))
    assert game.finals == bench.plain()
    with pytest.raises(ValueError, match="only once"):
        bench.op("rollback")


def test_a_reloaded_game_starts_over():
    bench = Bench(restartable=True)
    for _ in range(2):
        game = Obedient()
        bench.op("rollback", checksum_every=1)
        game.obey(bench.op("advance"))
        bench.close(10)
        game.obey(bench.op("advance"))
        assert game.finals == bench.plain()


def test_a_match_is_not_kept_for_a_game_that_never_asks():
    bench = Bench()
    for _ in range(5):
        bench.sidecar.observers[0](
            [bench.script.stream.append(MessagesRecord(0, 0, pack_messages([bytes(1 << 20)])))]
        )
    with pytest.raises(ValueError, match="ask sooner"):
        bench.op("rollback")


@pytest.mark.parametrize(("ignore", "depth"), [([], 3), (["order", "status", "final"], 0)])
def test_ignored_fields_are_left_out_and_cause_no_rollback(ignore, depth):
    bench = Bench()
    bench.op("rollback", ignore=ignore)
    bench.script.clock(2)
    bench.deliver()
    advance = bench.op("advance")["requests"][1]
    assert {"order" in advance, "final" in advance, "status" in advance["inputs"][0]} == {not ignore}
    bench.script.close(order=[1, 0])
    bench.deliver()
    assert bench.op("advance")["rollback"] == depth


async def test_two_real_sidecars_under_lag():
    async with sidecars(2, tick_rate=30, schema=json.dumps(SCHEMA), options=["--lag", 40]) as nodes:
        games, frames = [Obedient(), Obedient()], 0
        for node in nodes:
            await node.first("started")
            node.send("rollback", checksum_every=1)
        while min(len(game.finals) for game in games) < 30:
            frames += 1
            for node, game in zip(nodes, games, strict=True):
                node.send("input", controls={"aim": frames % 100})
                node.send("advance")
                await node.until(lambda node=node, frames=frames: len(node.all("frame")) == frames, "a frame")
                game.obey(node.all("frame")[-1])
            await nodes[0].first("clock", lambda clock, frames=frames: clock["next_tick"] >= frames)
        for node, game in zip(nodes, games, strict=True):
            assert game.finals.items() <= plain_states(node.all("tick")).items()
            assert any(frame["rollback"] for frame in node.all("frame")) and not node.all("error")
