from types import SimpleNamespace

import pytest

import meshnode
from meshnode.games import horse_race


async def test_a_game_is_played_through_a_crash_and_a_restart():
    async with meshnode.testing.cluster(4, game=horse_race, late="wait", drop_timeout_ms=1000) as match:
        match[0].input(controls={"press": True})
        await match.run_until(lambda: all(player.state.strides == [1, 0, 0, 0] for player in match))
        match.kill(3)
        await match.run_until(tick=match[0].tick + 20)
        await match.restart(3)
        match[3].send(b"back")
        await match.run_until(lambda: all(player.messages for player in match))
        match.assert_agreed()


async def test_a_game_that_differs_between_nodes_is_caught():
    game = SimpleNamespace(init=lambda players: 0, step=lambda state, tick: next(counter))
    counter = iter(range(10**6))
    async with meshnode.testing.cluster(2, game=game, drop_timeout_ms=60_000) as match:
        await match.run_until(tick=2)
        with pytest.raises(AssertionError, match="the state after tick 0"):
            match.assert_agreed()


async def test_what_a_game_raises_reaches_the_test():
    game = SimpleNamespace(init=lambda players: 0, step=lambda state, tick: 1 // (5 - tick.number))
    with pytest.raises(ZeroDivisionError):
        async with meshnode.testing.cluster(1, game=game) as match:
            await match.run_until(tick=10)


async def test_a_match_that_cannot_get_there_says_where_it_stands():
    async with meshnode.testing.cluster(2, wait_for_ready=True) as match:
        with pytest.raises(TimeoutError, match="at tick -1"):
            await match.run_until(tick=0, timeout_s=0.1)
