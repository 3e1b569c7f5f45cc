"""The relay's rules, spoken to in JSON on a virtual clock."""

import base64
import json
import sqlite3
from contextlib import closing
from random import Random

import msgspec
import pytest

from meshnode.net.endpoint import Endpoint
from meshnode.net.quic import pick_engine
from meshnode.relayfallback import codes
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.limits import MIB, Limits, origin_of, parse_limits
from meshnode.relayfallback.messages import CARRY, Reach
from meshnode.relayfallback.relay import Relay
from meshnode.relayfallback.topology import Topology
from meshnode.relayfallback.url import RelayUrl
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Terms

S = 10**9


class Client:
    """A browser, as the relay sees one."""

    def __init__(self, bench, origin, key):
        self.bench, self.origin, self.key, self.events = bench, origin, key, []
        self.is_closed = False
        bench.relay.log_in(key, self)

    def send(self, message):
        if isinstance(message, str):
            self.events.append(json.loads(message))

    def close(self):
        self.is_closed = True

    def say(self, op, **fields):
        """Returns what came of it last."""
        if op in ("host", "join"):
            fields = {"protocol": 1, **({"settings": {}} if op == "host" else {}), **fields}
        self.bench.relay.receive(self.key, json.dumps({"op": op, **fields}).encode(), self.bench.now)
        self.bench.wait(0.02)
        return self.events[-1] if self.events else None

    def last(self, kind):
        return next((event for event in reversed(self.events) if event["event"] == kind), None)


class Bench:
    def __init__(self, folder=None, **limits):
        self.now, self.identity, self.limits = S, Identity(), Limits(**limits)
        self.archive = Archive(folder, clock=lambda: self.now / S)
        self.start()

    def start(self):
        endpoint = Endpoint(self.identity, pick_engine(), lambda packet, to: None)
        self.relay = Relay(self.identity, endpoint, self.archive, self.now, limits=self.limits)

    def client(self, origin="198.51.100.9", key=None):
        return Client(self, origin, key or Identity().public)

    def lobby(self, players=3, **fields):
        host = self.client()
        host.say("host", players=players, **fields)
        return host, host.last("lobby")["code"]

    def wait(self, seconds):
        end = self.now + int(seconds * S)
        while self.now < end:
            self.now = min(end, max(self.relay.poll(self.now), self.now + S // 100))
        self.relay.poll(self.now)


def test_codes_forgive_case_spaces_and_dashes():
    code = codes.new_code("", Random(1).randbytes)
    assert len(codes.ALPHABET) ** codes.RANDOM_SYMBOLS == 2**36
    for typed in (code, code.lower(), code.replace("-", ""), code.replace("-", " \N{EN DASH} ") + "\n"):
        assert codes.parse_code(typed) == code


@pytest.mark.parametrize("text", ["", "H7M", "H7M-R4X-QW0", "H7M-R4X-QW2-H7M-R4X"])
def test_a_mistyped_code_is_named(text):
    with pytest.raises(ValueError, match="not a join code"):
        codes.parse_code(text)


@pytest.mark.parametrize("place", ["example.org:7400", "[2001:db8::1]:1"])
def test_urls_read_back(place):
    text = f"wss://{place}/{Identity().public.hex()}?prefix=H"
    assert str(RelayUrl.parse(f" {text}\n")) == text


def test_limits_are_parsed_and_an_ipv6_network_is_one_address():
    assert parse_limits(["lobbies-per-address = 3"]) == Limits(lobbies_per_address=3)
    with pytest.raises(ValueError, match="whole number"):
        parse_limits(["lobbies=0"])
    assert origin_of(("2001:db8::1", 1, 0, 0)) == origin_of(("2001:db8::2:2", 2, 0, 0))
    assert origin_of(("::ffff:10.0.0.1", 1, 0, 0)) == "10.0.0.1"


def test_guessing_is_slowed_even_when_a_guess_is_right():
    bench = Bench()
    host, code = bench.lobby()
    for _ in range(10):
        assert "no lobby" in bench.client().say("join", code="222-222-222")["reason"]
    assert "too many wrong codes" in bench.client().say("join", code=code)["reason"]
    assert bench.client("203.0.113.1").say("join", code=code)["event"] == "lobby"
    assert bench.client(key=host.key).say("join", code=code)["event"] == "lobby"
    bench.wait(7)
    assert bench.client().say("join", code=code)["event"] == "match"


def test_an_ipv6_site_cannot_guess_faster_by_changing_its_address():
    bench = Bench()
    origins = [origin_of((f"2001:db8:7:{number:x}::1", 1)) for number in range(120)]
    reasons = [bench.client(origin).say("join", code="222-222-222")["reason"] for origin in origins]
    assert 100 <= sum("no lobby" in reason for reason in reasons) < 110
    assert "no lobby" in bench.client("2001:db8:8::/64").say("join", code="222-222-222")["reason"]


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"schema": "{}"}, "input schema"),
        ({"tick_rate": 30}, "tick rate"),
        ({"protocol": 2, "op": "arrive"}, "protocol"),
        ({"build": "old"}, "game build"),
        ({"name": "x" * 65}, "name"),
        ({"meta": {"x": "y" * 100_000}}, "limit"),
    ],
)
def test_a_joiner_that_does_not_fit_is_told_why(difference, reason):
    bench = Bench()
    host, code = bench.lobby()
    assert reason in bench.client().say(**{"op": "join", "code": code, **difference})["reason"]
    assert len(host.last("lobby")["players"]) == 1


@pytest.mark.parametrize("text", [b"{", b'{"op":7}', b'{"op":"kick"}', b'{"a":' * 5000, b'{"op":"\xff"}'])
def test_nonsense_gets_an_error_and_changes_nothing(text):
    bench = Bench()
    host, code = bench.lobby()
    bench.relay.receive(host.key, text, bench.now)
    assert host.events[-1]["event"] == "error"
    assert len(bench.client().say("join", code=code)["players"]) == 2


def test_every_change_is_an_event_and_the_kicked_stay_out():
    bench = Bench()
    host, code = bench.lobby(4)
    first, second, watcher = bench.client(), bench.client(), bench.client()
    first.say("join", code=code)
    second.say("join", code=code)
    watcher.say("join", code=code, spectate=True)
    first.say("leave")
    assert host.say("kick", player=5)["event"] == host.say("kick", player=0)["event"] == "error"
    host.say("kick", player=1)
    assert "kicked" in second.say("join", code=code)["reason"]
    sizes = [(len(each["players"]), len(each["spectators"])) for each in host.events if "code" in each]
    assert sizes == [(1, 0), (2, 0), (3, 0), (3, 1), (2, 1), (1, 1)]
    host.say("leave")
    assert "host has left" in watcher.events[-1]["reason"]
    assert not bench.relay.lobbies.places
    assert not bench.archive.rooms()


def test_a_silent_player_delays_the_start_only_until_it_is_dropped():
    bench = Bench()
    host, code = bench.lobby(3)
    (ghost := bench.client()).say("join", code=code)
    del bench.relay.browsers[ghost.key]
    bench.wait(1)
    assert host.say("start")["event"] == "lobby"
    bench.wait(11)
    terms = msgspec.msgpack.decode(base64.b64decode(host.last("match")["terms"]), type=Terms)
    assert (terms.seats, terms.settings.open_seats) == ((host.key,), 15)


def test_a_browser_forces_the_chain_and_cannot_join_a_mesh():
    bench = Bench()
    _, code = bench.lobby(2)
    assert bench.client().say("join", code=code)["mode"] == "relay"
    assert "browser" in bench.client().say("host", players=2, mode="mesh")["reason"]


def test_lobbies_players_and_ops_have_limits():
    bench = Bench(lobbies=3, lobbies_per_address=2, players_per_session=4, spectators_per_session=1)
    host, code = bench.lobby(2, max_players=2)
    assert "allows 4 players" in bench.client().say("host", players=5)["reason"]
    bench.lobby()
    assert "limit of 2 lobbies" in bench.client().say("host", players=2)["reason"]
    assert bench.client("203.0.113.1").say("host", players=2)["event"] == "lobby"
    assert "relay is full" in bench.client("203.0.113.2").say("host", players=2)["reason"]
    for spectate in (True, False):
        assert "reason" not in bench.client().say("join", code=code, spectate=spectate)
        assert "is full" in bench.client().say("join", code=code, spectate=spectate)["reason"]
    for _ in range(101):
        bench.relay.receive(host.key, b'{"op":"lock"}', bench.now)
    assert "20 lobby ops a second" in host.events[-1]["message"]


@pytest.mark.parametrize("limit", ["member", "session", "address"])
def test_traffic_has_a_rate(limit):
    bench = Bench(**{f"bytes_per_{limit}_per_s": 4 * MIB})
    host, _ = bench.lobby()
    for _ in range(5):
        bench.relay.receive(host.key, bytes([CARRY]) + bytes(MIB - 2000), bench.now)
    assert bench.relay.refusals["rate"] == 1


def test_connections_have_limits_and_loiterers_are_sent_away():
    bench = Bench(connections=3, connections_per_address=2)
    assert [bench.relay.open_socket(origin, bench.now) for origin in "aaabc"] == [
        True,
        True,
        False,
        True,
        False,
    ]
    bench.relay.close_socket("a")
    assert bench.relay.open_socket("c", bench.now)
    (host, _), loiterer = bench.lobby(), bench.client()
    bench.wait(23)
    assert (host.is_closed, loiterer.is_closed) == (False, True)


def test_a_full_disk_is_reported_and_the_lobby_goes_on(monkeypatch):
    def fail(room):
        raise sqlite3.OperationalError("database or disk is full")

    bench = Bench()
    monkeypatch.setattr(bench.archive, "save", fail)
    assert bench.lobby()[1]
    assert "disk is full" in bench.relay.trouble


def test_an_archive_from_a_later_release_is_refused(tmp_path):
    database = sqlite3.connect(tmp_path / "relay.sqlite3")
    database.execute("PRAGMA user_version = 99")
    database.close()
    with pytest.raises(ValueError, match="later release"):
        Archive(tmp_path)


def test_a_link_counts_only_if_both_ends_claim_it():
    claims = {"a": ("b", "c"), "b": ("a",), "c": ()}
    topology = Topology(
        {key: Reach((), linked, tuple({*"abc"} - {key, *linked})) for key, linked in claims.items()}
    )
    assert not topology.holds_a_mesh("abc")
    assert topology.holds_a_mesh("ab")
    assert topology.cut_off_from("a", set("abc")) == ["c"]


def test_a_folder_has_one_relay_after_a_restart_too(tmp_path):
    for _ in range(2):
        with closing(Archive(tmp_path)), pytest.raises(ValueError, match="another relay"):
            Archive(tmp_path)
