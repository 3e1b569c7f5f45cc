"""A horse race: each press is a stride, and the first to 100 wins. The fair order settles a dead heat."""

from dataclasses import dataclass
from random import Random
from typing import Any

from meshnode.game import Tick
from meshnode.game.view import HEIGHT, Circle, Line, Shape, Text, seat_color

FINISH = 100

# A toggle counts once: it is not repeated while the game is silent, and never predicted.
SCHEMA = {"controls": [{"name": "press", "type": "bool", "hint": "toggle"}]}


@dataclass
class Race:
    strides: list[int]
    winner: int | None = None


def init(players: int) -> Race:
    return Race([0] * players)


def step(race: Race, tick: Tick) -> Race:
    race.strides += [0] * (len(tick.inputs) - len(race.strides))  # lanes for latecomers
    if race.winner is None:
        for rider in tick.inputs:
            race.strides[rider.player] += rider.controls["press"]
        if FINISH in race.strides:
            race.winner = next(seat for seat in tick.order if race.strides[seat] == FINISH)
    return race


def score(race: Race) -> dict[str, Any]:
    return {"winner": race.winner, "strides": race.strides}


def view(race: Race) -> list[Shape]:
    lane = (HEIGHT - 50) / len(race.strides)
    headline = f"First to {FINISH}" if race.winner is None else f"Player {race.winner} wins"
    shapes: list[Shape] = [Text(20, 12, headline, size=20), Line(600, 45, 600, HEIGHT - 5, width=2)]
    for seat, strides in enumerate(race.strides):
        x, y = 40 + 560 * strides / FINISH, 50 + lane * (seat + 0.5)
        shapes += [Line(40, y, x, y, seat_color(seat), 3), Circle(x, y, min(12, lane / 2), seat_color(seat))]
    return shapes


def bot(race: Race, seat: int, rng: Random) -> dict[str, Any]:
    return {"controls": {"press": rng.random() < 0.5}}
