import pytest

from meshnode.session.files import SETTINGS, read_session
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Settings

A, B, C = (Identity(bytes([number]) * 32).public for number in (1, 2, 3))


def entry(key, address="127.0.0.1:7400", more="", section="players"):
    return f'[[{section}]]\nkey = "{key.hex()}"\n' + (f'address = "{address}"\n' if address else "") + more


TWO = entry(A) + entry(B, "127.0.0.1:7401")


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "my séance.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_session(tmp_path / "my séance.toml", **options)

    return read


def test_the_defaults(read):
    file = read(TWO)
    assert (file.terms.settings, file.terms.seats, file.terms.founders) == (Settings(), (A, B), 2)
    assert file.addresses == {A: ("127.0.0.1", 7400), B: ("127.0.0.1", 7401)}


def test_every_setting_arrives(read, tmp_path):
    (tmp_path / "my inputs.json").write_text('{ "controls": [ {"name": "jump", "type": "bool"} ] }')
    settings = read(
        'name = "friday"\ntick_rate = 0\nschema = "my inputs.json"\nbuild = "7"\ninput_delay = 2\n'
        'late = "wait"\nwait_for_ready = true\n'
        "drop_timeout_ms = 900\nstall_timeout_ms = 5000\nwindow_kib = 32\n" + TWO
    ).terms.settings
    assert all(getattr(settings, name) != getattr(Settings(), name) for name in SETTINGS)
    assert settings.schema == '{"controls":[{"name":"jump","type":"bool"}]}'


def test_the_build_option_wins(read):
    assert read('build = "7"\n' + TWO, build="8").terms.settings.build == "8"


def test_late_players_and_spectators(read):
    file = read(entry(A) + entry(B, "[::1]:1", "joins_late = true\n") + entry(C, None, section="spectators"))
    assert (file.terms.seats, file.terms.founders, file.spectators) == ((A, B), 1, (C,))
    assert file.addresses[B] == ("::1", 1)


def test_a_relay_makes_addresses_optional(read):
    file = read('relay = "URL"\nmode = "relay"\n' + entry(A, None))
    assert (file.relay, file.mode, file.addresses) == ("URL", "relay", {})


@pytest.mark.parametrize(
    "mangle",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace(A.hex(), A.hex().upper()),
        lambda text: text.replace('= "', '=  " ').replace('"\n', ' "  \n\n'),
        str.rstrip,
    ],
)
def test_a_file_as_people_save_it_equals_a_clean_one(read, mangle):
    text = 'name = "Zoë"\n' + entry(A, "zoe.local:7400") + entry(B, "[::1]:7400")
    assert read(mangle(text)) == read(text)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("tickrate = 30\n" + TWO, ["'tickrate'", "did you mean 'tick_rate'"]),
        (TWO + "tick_rate = 30\n", ["players[1]", "above the first"]),
        (TWO + 'adress = "x"\n', ["players[1]", "did you mean 'address'"]),
        ("tick_rate = 241\n" + TWO, ["tick_rate", "240", "241"]),
        ('tick_rate = "60"\n' + TWO, ["tick_rate", "whole number"]),
        ('late = "skip"\n' + TWO, ["late", '"lapse" or "wait"']),
        ("window_kib = 1\n" + TWO, ["window_kib", "16"]),
        ("tick_rate = 1\ntick_rate = 2\n" + TWO, ["line 2", "duplicate"]),
        ("name = friday\n" + TWO, ["line 1"]),
        ("```toml\n" + TWO + "```\n", ["line 1", "Markdown fence"]),
        ("\ntick_rate\u00a0= 30\n" + TWO, ["line 2", "no-break space"]),
        ("name = \u201cfriday\u201d\n" + TWO, ["line 1", "left double quotation mark"]),
        ('schema = "absent.json"\n' + TWO, ["absent.json", "No such file"]),
        ('mode = "relay"\n' + TWO, ["needs relay"]),
        ("", ["0 [[players]]"]),
        ('[players]\nkey = "x"\n', ["[[players]]"]),
        ('[[players]]\naddress = "a:1"\n', ["players[0]", "`key`"]),
        (entry(A) + entry(A, "127.0.0.1:1"), ["players[1]", "duplicate key", "players[0]"]),
        (entry(A) + entry(A, None, section="spectators"), ["spectators[0]", "duplicate key"]),
        (entry(A) + entry(B), ["players[1]", "duplicate address"]),
        (entry(A[:-1]), ["players[0]", "not a public key"]),
        (entry(b"\x02" + b"\xff" * 32), ["players[0]", "not a public key"]),
        (entry(A, None), ["players[0]", "`address` is missing"]),
        (entry(A, "127.0.0.1"), ["players[0]", "host:port"]),
        (entry(A, "127.0.0.1:0"), ["players[0]", "port"]),
        (entry(A, "127.0.0.010:7400"), ["players[0]", "leading zeros"]),
        (entry(A, "127.0.1:7400"), ["players[0]", "four numbers"]),
        (entry(A, "[::1::2]:7400"), ["players[0]", "not an IP address"]),
        (entry(A, "::1:7400"), ["players[0]", "brackets"]),
        (entry(A, more="joins_late = true\n"), ["nobody starts"]),
        (entry(A, more="joins_late = true\n") + entry(B, "a:1"), ["players[0]", "after those"]),
        (TWO.encode("utf-16"), ["UTF-8"]),
        pytest.param(TWO + "#" * (1 << 20), ["1 MiB"], id="huge"),
    ],
)
def test_a_mistake_gets_one_sentence_with_file_place_and_cause(read, text, words):
    with pytest.raises(ValueError, match=r"my séance\.toml: ") as caught:
        read(text)
    assert "\n" not in str(caught.value)
    assert [word for word in words if word not in str(caught.value)] == []
