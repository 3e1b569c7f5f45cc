"""What every match under test must come through, whatever one member has said."""

import json
from random import Random

import msgspec

from meshnode.game.player import assert_agreed
from meshnode.inputs import Schema
from meshnode.inputs.traces import STRATEGY_SCHEMA, random_input
from meshnode.sidecar.events import Renderer
from meshnode.ticks import items
from meshnode.ticks.records import pack_messages

SCHEMA = Schema.parse(STRATEGY_SCHEMA)


def settings(dice):
    return {
        "tick_rate": dice.pick([10, 10, 10, 0]),
        "schema": dice.pick([SCHEMA.json, ""]),
        "late": dice.pick(["lapse", "lapse", "lapse", "wait"]),
        "drop_timeout_ms": 1000,
        "delay_ms": 20,
    }


def random_payload(dice):
    return SCHEMA.encode(**random_input(SCHEMA, Random(dice.below(256))))


def game_items(dice, tick):
    """One of each item that a game can cause."""
    return [
        items.Post(pack_messages([b"one", b""])),
        items.DrawRequest(dice.pick(["loot", "map"])),
        items.Ready(),
        items.Pause(dice.one_in(3)),
        items.Checksum(max(0, tick - 1), "same"),
    ]


def show_as_lines(player):
    """Whatever the node is told, its game gets JSON that every language reads exactly."""
    renderer = Renderer(raw_inputs=False)

    def small(digits):
        assert abs(int(digits)) <= 2**53

    def show(event):
        for line in renderer.objects([event]):
            json.loads(msgspec.json.encode(line), parse_int=small)

    player.observers.append(show)


def assert_play_goes_on(match, honest):
    """Any member may pause, so the others resume."""
    players = [match[index] for index in honest]
    has_ticks = bool(match.terms.settings.tick_rate)
    last_tick = max(player.tick for player in players)

    def have_gone_on():
        assert not any(player.ended for player in players), [player.ended for player in players]
        return all(
            any(message.data == b"still here" for message in player.messages)
            and (player.tick > last_tick + 2 or not has_ticks)
            for player in players
        )

    players[0].send(b"still here")
    match.every(0.5, players[0].resume)
    match.run_until(have_gone_on, timeout_s=20)
    assert_agreed(players)
