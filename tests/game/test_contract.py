import json

import pytest

from meshnode.game import Game, GameError, Runner, terminal
from meshnode.game.view import Circle, Rect
from meshnode.ticks.records import DrawRecord, MessagesRecord, pack_messages
from tests.game.script import SCHEMA, Script, game_of, logging_game

MINIMAL = "def init(players): return 0\ndef step(state, tick): return state + 1\n"


def last_tick(script_ticks, **options):
    script = Script(logging_game(lambda tick: tick), **options)
    script_ticks(script)
    return script.plain.state[-1]


def test_inputs_are_by_seat_with_the_absent_missing():
    tick = last_tick(lambda s: s.close({"aim": 2, "cast": 9}, None, joined=[4], left=[0]), late=1)
    assert [(each.player, each.present, each.status) for each in tick.inputs] == [
        (0, False, "missing"),
        (1, True, "fresh"),
        (2, False, "missing"),
        (3, False, "missing"),
        (4, True, "missing"),
    ]
    given = tick.inputs[1]
    assert (given.controls, given.controls["run"], given.commands) == (
        {"aim": 2},
        False,
        (("cast", {"spell": 9}),),
    )
    assert (tick.joined, tick.left, tick.order) == ([4], [0], [1, 4])
    with pytest.raises(KeyError):
        given.controls["typo"]
    with pytest.raises(TypeError, match="copy"):
        given.controls["aim"] = 3


def test_messages_and_draws_belong_to_the_next_tick_only():
    def ticks(script):
        script.tell(script.stream.append(MessagesRecord(1, 5, pack_messages([b"a", b"b"]))))
        script.tell(script.stream.append(DrawRecord(0, "loot", bytes(range(32)))))
        script.close()

    tick = last_tick(ticks)
    assert [(each.index, each.sender, each.data) for each in tick.messages] == [(0, 1, b"a"), (1, 1, b"b")]
    assert [(each.id, 0 <= each.random.randrange(6) < 6) for each in tick.draws] == [("loot", True)]
    after = last_tick(lambda script: (ticks(script), script.close()))
    assert after.messages == after.draws == []


def test_several_local_players_share_a_seat():
    tick = last_tick(lambda script: script.close(script.game.schema.encode({"aim": 4}, local=1), {}))
    assert [tick.inputs[0].local(index).controls["aim"] for index in range(3)] == [0, 4, 0]


def test_a_file_loads_as_editors_save_it_with_its_schema_and_helpers(tmp_path):
    (tmp_path / "inputs.json").write_text(json.dumps(SCHEMA))
    (tmp_path / "contract_helper.py").write_text("class Thing: pass\n")
    source = (
        "from contract_helper import Thing\nfrom subprocess import Popen\nSCHEMA = 'inputs.json'\n" + MINIMAL
    )
    (tmp_path / "my game.py").write_text(source, encoding="utf-8-sig", newline="\r\n")
    game = Game.load(tmp_path / "my game.py")
    assert game.schema_json == game_of(print).schema_json
    assert (game.score(0), game.view(0), list(game.classes())) == (None, [], ["Thing"])


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (None, "No such file"),
        ("def init(players): pass", r"step\(state, tick\)"),
        ("\n1 +", "SyntaxError.*line 2"),
        ("\n\n1 / 0", "ZeroDivisionError.*line 3"),
        ("SCHEMA = {'controls': [{'name': 'a', 'type': 'float'}]}\n" + MINIMAL, "SCHEMA.*float"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, source, words):
    if source:
        (tmp_path / "bad.py").write_text(source)
    with pytest.raises(GameError, match=f"bad.py.*{words}"):
        Game.load(tmp_path / "bad.py")


def test_a_forgotten_return_and_a_wrong_schema_are_explained():
    script = Script(game_of(lambda state, tick: None))
    with pytest.raises(GameError, match="return the state"):
        script.close()
    with pytest.raises(GameError, match="SCHEMA"):
        Runner(Game.load("arena"), script.terms)


def test_a_view_is_checked_and_drawn():
    shapes = [Rect(0, 0, 320, 360, "#ff0000"), {"shape": "text", "x": 0, "y": 0, "text": "[b]\x1b"}]
    game = game_of(print, view=lambda state: state)
    picture = terminal.draw(game.view([*shapes, Circle(0, 0, float("inf")), Circle(1e9, 0, 5)]), 8, 2)
    assert picture.plain.splitlines()[0] == "[b]     "
    assert [span.style.endswith("on #ff0000") for span in picture.spans[:8]] == [True] * 4 + [False] * 4
    with pytest.raises(GameError, match="color"):
        game.view([Circle(0, 0, 1, "url(x)")])
