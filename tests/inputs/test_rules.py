from meshnode.inputs import Input, Schema, rules_for
from tests.clients.toolchains import VECTORS

SCHEMA = Schema.parse(VECTORS["schema"])
RULES = rules_for(SCHEMA.json)
encode = SCHEMA.encode
MOVE = {"name": "move", "args": {"unitId": 1, "pos": [2, 3]}}
SURRENDER = {"name": "surrender", "args": {}}


def test_a_refused_payload_is_empty():
    assert RULES.clean(encode({"turn": 1}) + bytes.fromhex("0904 0000c07f")) == b""
    assert RULES.clean(b"\x15\0" * 100_000) == b""


def test_toggles_and_commands_are_neither_repeated_nor_predicted():
    payload = encode({"buttons": ["w"], "aim": [1, 1], "crouch": True}, [MOVE])
    assert RULES.held(payload) == RULES.predict(payload) == encode({"buttons": ["w"], "aim": [1, 1]})
    assert RULES.carried(payload) == encode(commands=[MOVE])


def test_carried_commands_come_first():
    merged = RULES.merge(encode(commands=[SURRENDER]), encode({"turn": 1}, [MOVE]))
    assert merged == encode({"turn": 1}, [SURRENDER, MOVE])


def test_a_tap_survives_gathering_and_an_axis_takes_its_last_value():
    earlier = encode({"buttons": ["jump"], "crouch": True, "aim": [1, 1], "turn": 5}, [MOVE])
    later = encode({"buttons": ["w"], "turn": 6}, [SURRENDER])
    both = encode({"buttons": ["w", "jump"], "crouch": True, "turn": 6}, [MOVE, SURRENDER])
    assert RULES.gather(earlier, later) == both


def test_commands_that_would_pass_the_limit_do_not_share_a_tick():
    burst = encode(commands=[MOVE] * 200)
    assert RULES.merge(burst, burst) is None and RULES.gather(burst, burst) is None


def test_one_local_player_leaves_the_others_alone():
    both = RULES.gather(encode({"turn": 1}), encode({"turn": 2}, [MOVE], local=2))
    assert SCHEMA.decode(both) == [Input(0, {"turn": 1}, []), Input(2, {"turn": 2}, [MOVE])]
    held = RULES.held(both)
    assert SCHEMA.decode(RULES.overlay(held, encode())) == [Input(0, {}, []), Input(2, {"turn": 2}, [])]
    assert SCHEMA.decode(RULES.overlay(held, encode(local=2))) == [
        Input(0, {"turn": 1}, []),
        Input(2, {}, []),
    ]
    assert SCHEMA.decode(RULES.merge(RULES.carried(both), held)) == SCHEMA.decode(both)


def test_opaque_payloads_are_never_repeated_or_combined():
    rules = rules_for("")
    assert (rules.clean(b"a"), rules.clean(bytes(4097))) == (b"a", b"")
    assert (rules.held(b"a"), rules.predict(b"a"), rules.carried(b"a")) == (b"", b"", b"a")
    assert (rules.merge(b"a", b""), rules.merge(b"a", b"b"), rules.gather(b"a", b"b")) == (b"a", None, None)
