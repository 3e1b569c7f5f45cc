"""Strangers send a relay near misses of lobby ops, and guests get near misses of its answers."""

import logging
from contextlib import suppress
from functools import cache
from random import Random

import msgspec

from meshnode.net.endpoint import Endpoint
from meshnode.net.quic import pick_engine
from meshnode.net.transport import Path
from meshnode.relayfallback import messages as wire
from meshnode.relayfallback.archive import Archive
from meshnode.relayfallback.chain.frames import Hello
from meshnode.relayfallback.guest import Guest
from meshnode.relayfallback.relay import Relay
from meshnode.session.ladder import make_engine
from meshnode.trust.checkpoint import Checkpoint, Closing, Statement
from meshnode.trust.identity import Identity
from meshnode.trust.notary import Petition
from meshnode.trust.terms import Member, Settings, roster_hash
from tests.fuzz.matches import SCHEMA

RELAY, BYSTANDER, *STRANGERS = (Identity(bytes([number]) * 32) for number in range(1, 7))
KEYS = tuple(each.public.hex() for each in STRANGERS)
SETTINGS = Settings("friday", 30, SCHEMA.json, "1.0", 2, "wait", True, 600, 2000, 64, 64, 1, b"key")

quic = cache(pick_engine)


class Complaints(logging.Handler):
    """The relay survives a fault in one match by logging it, which must not hide it here."""

    def emit(self, record):
        assert not record.exc_info, self.format(record)


def start_relay(archive, hear, now_ns):
    links = Endpoint(RELAY, quic(), lambda packet, address: None)
    links.send = links.send_lossy = lambda key, frame, reliably=False: hear(key, frame)
    links.path = lambda key, now_ns: Path("direct", 1.0)
    links.address_of = lambda key: (f"192.0.2.{key[1]}", 7400)
    return Relay(RELAY, links, archive, now_ns, entropy=Random(now_ns).randbytes)


def petition(identity):
    roster, session = (Member(0, identity.public, bytes(32)),), bytes(32)
    closing = Closing(roster, bytes(32), True)
    statement = Statement(session, 0, roster_hash(roster), session, 0, 0, session, closing)
    return Petition(session, session, roster, Checkpoint(statement, (identity.sign(statement.digest),)))


def next_frame(dice, identity, codes):
    entry = {"protocol": wire.PROTOCOL, "name": "Zoë", "meta": {"team": "red"}}
    mode, code = dice.pick(["auto", "mesh", "relay"]), dice.pick(codes or ["H7M-R4X-QW2"])
    op = dice.pick(
        [
            wire.Host(SETTINGS, 1 + dice.below(3), dice.pick([0, 3, 64]), mode, **entry),
            wire.Join(code, False, "1.0", SCHEMA.json, 30, **entry),
            wire.Join(code, dice.one_in(2), "1.0", **entry),
            wire.Meet(SETTINGS, KEYS[:3], 2, KEYS[3:], mode, **entry),
            wire.Reach(
                (("192.0.2.9", 7400), ("2001:db8::1", 1)), KEYS[: dice.below(5)], KEYS[dice.below(5) :]
            ),
            *(wire.Start(), wire.Lock(), wire.Kick(dice.below(3)), wire.Say(b"hi"), wire.Leave()),
            msgspec.msgpack.encode(petition(identity)),
            msgspec.msgpack.encode(Hello(False)),
            bytes([wire.CARRY]) + dice.pick(STRANGERS).public + b"packet",
        ]
    )
    frame, bend = (op, dice.bend_packed) if isinstance(op, bytes) else (wire.encode(op), dice.bend_json)
    return bend(frame) if dice.one_in(3) else frame


def lobby(dice):
    complaints = Complaints()
    logging.getLogger("meshnode").addHandler(complaints)
    try:
        visit(dice)
    finally:
        logging.getLogger("meshnode").removeHandler(complaints)


def visit(dice):
    codes, told, now_ns = [], [], 10**12
    endpoint = Endpoint(STRANGERS[0], quic(), lambda packet, address: None)
    guest = Guest(endpoint, RELAY.public, wire.Join("H7M-R4X-QW2", protocol=wire.PROTOCOL), [])

    def hear(key, frame):
        is_control = frame[0] == wire.CONTROL
        if is_control and isinstance(event := wire.decode_event(frame), wire.Lobby):
            codes.append(event.code)
            told.append(key)
        if key == STRANGERS[0].public:
            endpoint.on_frame(RELAY.public, dice.bend_json(frame) if is_control and dice.one_in(3) else frame)

    archive = Archive(None)
    relay = start_relay(archive, hear, now_ns)
    while dice:
        identity = dice.pick(STRANGERS)
        relay.receive(identity.public, next_frame(dice, identity, codes[-4:]), now_ns)
        now_ns += dice.pick([20] * 12 + [0, 0, 9000, 70_000]) * 1_000_000
        if dice.one_in(64):
            relay = start_relay(archive, hear, now_ns)
        relay.poll(now_ns)
        guest.poll(now_ns)
    if guest.match:
        with suppress(ValueError):  # a sentence for the user
            make_engine(guest, STRANGERS[0], spectate=False).poll(now_ns)
    relay = start_relay(archive, hear, now_ns)
    relay.receive(BYSTANDER.public, wire.encode(wire.Host(Settings(), 2, protocol=wire.PROTOCOL)), now_ns)
    relay.poll(now_ns)
    assert BYSTANDER.public in told and relay.trouble is None
