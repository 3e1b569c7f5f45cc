from meshnode.game.hidden import Choices, Sealed
from meshnode.game.sources import InputSources
from meshnode.ticks.records import MessagesRecord, pack_messages
from tests.game.script import Script, game_of


def test_input_sources_steer_change_and_leave():
    def step(state, tick):
        sources, log = state
        if tick.number < 2:
            sources.assign("car", tick.number)
        sources.update(
            tick, lambda *change: log.append(("changed", *change)), lambda *left: log.append(("left", *left))
        )
        steering = sources.fetch("car", tick)
        log.append(steering and steering.controls["aim"])
        return state

    script = Script(game_of(step, lambda players: (InputSources(), [])))
    script.clock(2)
    script.frame()
    script.close({"aim": 1}, {"aim": 2})
    script.close({"aim": 1}, {"aim": 2})
    script.close({"aim": 1}, left=[1])
    assert script.frame()[1] == [
        *[("changed", "car", None, 0), 1],
        *[("changed", "car", 0, 1), 2],
        *[("left", "car", 1), ("changed", "car", 1, None), None],
    ]


def round_of_three():
    script = Script(game_of(lambda c, tick: c.update(tick) or c, lambda n: Choices("r1", list(range(n)))), 3)

    def say(*sent, left=()):
        for seat, data in sent:
            script.tell(script.stream.append(MessagesRecord(seat, 0, pack_messages([data]))))
        script.close(left=left)
        return script.plain.state

    return say


def test_choices_stay_hidden_until_revealed():
    say, picks = round_of_three(), [b"rock", b"rock", b"paper"]
    sealed = [Sealed("r1", seat, pick) for seat, pick in enumerate(picks)]
    assert b"rock" not in sealed[0].commit and sealed[0].commit != Sealed("r1", 0, b"rock").commit
    assert not say((0, sealed[0].commit), (1, sealed[1].commit), (2, b"chat")).all_committed
    assert say((2, sealed[2].commit)).all_committed
    choices = say(*[(seat, each.reveal) for seat, each in enumerate(sealed)])
    assert choices.all_revealed and choices.revealed == dict(enumerate(picks))


def test_a_changed_mind_or_a_copied_commitment_does_not_count():
    say = round_of_three()
    honest, first, second = Sealed("r1", 0, b"a"), Sealed("r1", 1, b"b"), Sealed("r1", 1, b"c")
    say((0, honest.commit), (1, first.commit), (1, second.commit), (2, honest.commit))
    choices = say((0, honest.reveal), (1, second.reveal), (2, honest.reveal))
    assert choices.revealed == {0: b"a"} and not choices.all_revealed
    assert say(left=[1, 2]).all_revealed
