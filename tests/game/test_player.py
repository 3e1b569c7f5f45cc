import pytest

from meshnode.game.player import Player, assert_agreed
from meshnode.ticks.notices import Desync, Ended
from meshnode.ticks.stream import Tick
from tests.game.script import Script, digest_game, game_of


def player_of(aims, game=None, then=(), without_tick=None):
    script = Script(digest_game())
    for aim in aims:
        script.close({"aim": aim}, {})
    player = Player(script, script.terms, game or script.game)
    player.take([e for e in script.events if not (isinstance(e, Tick) and e.number == without_tick)])
    player.take(then)
    return player


def test_players_agree_as_far_as_each_has_come_or_was_kept():
    dropped = player_of([1, 2, 9], then=[Ended("dropped", 1)])
    assert_agreed([player_of([1, 2, 3]), player_of([1]), dropped])
    assert dropped.tick == 2


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (lambda: player_of([1, 5, 3]), "differ at tick 1"),
        (lambda: player_of([1, 2, 3], game_of(lambda state, tick: 0)), "the state after tick 0"),
        (lambda: player_of([1, 2, 3], without_tick=1), "tick 2 in place of tick 1"),
        (lambda: player_of([1], then=[Desync(0, (1,))]), "differ at tick 0"),
    ],
)
def test_a_disagreement_is_named(other, words):
    with pytest.raises(AssertionError, match=words):
        assert_agreed([player_of([1, 2, 3]), other()])


def test_nobody_is_no_agreement():
    with pytest.raises(AssertionError, match="no player has started"):
        assert_agreed([])
