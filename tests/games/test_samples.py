import random

import pytest

from meshnode.game import Game, checksum
from meshnode.game.module import SAMPLES
from meshnode.game.snapshot import read_snapshot
from meshnode.game.synctest.trial import Asked, run
from meshnode.games.ants import TICKS_PER_MOVE
from tests.game.script import Script


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_survives_watching_and_rollback(name):
    recorded = run(Asked("record", str(Game.load(name).path), 3, 120, 0))
    again = run(Asked("rollback", name, 3, 120, 0, recorded.records, recorded.checksums))
    assert (recorded.refusal, recorded.fault, again.fault, len(recorded.records)) == ("", None, None, 120)


@pytest.mark.parametrize("name", SAMPLES)
def test_bots_score_while_players_come_and_go(name):
    game, rng = Game.load(name), random.Random(1)
    script = Script(game)
    script.close(joined=[3])
    script.close(left=[0])
    at_first = game.score(script.plain.state)
    for _ in range(1500):
        script.close(*[game.schema.encode(**game.bot(script.plain.state, seat, rng)) for seat in (1, 3)])
    state = script.plain.state
    assert game.score(state) != at_first and game.view(state)
    assert checksum(read_snapshot(game, script.plain.snapshot())[0]) == checksum(state)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_fair_order_settles_a_dead_heat(order):
    script = Script(Game.load("horse_race"))
    for _ in range(101):
        script.close({"press": True}, {"press": True}, order=order)
    assert script.game.score(script.plain.state) == {"winner": order[0], "strides": [100, 100]}


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_exactly_one_of_two_ants_gets_the_crumb(order):
    script = Script(Game.load("ants"))
    world = script.plain.state
    world.crumbs = [(5, 5)]
    for colony, start in zip(world.colonies, [(3, 5), (7, 5)], strict=True):
        colony.ants[0].at, colony.ants[0].goal = start, (5, 5)
    for _ in range(TICKS_PER_MOVE + 1):
        script.close(order=order)
    assert [world.colonies[seat].food for seat in order] == [1, 0] and (5, 5) not in world.crumbs
