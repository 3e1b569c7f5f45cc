"""Ant colonies, one for each player. When two ants reach a crumb at once, the fair order picks the taker."""

from dataclasses import dataclass
from random import Random
from typing import Any

from meshnode.game import Tick
from meshnode.game.view import Circle, Rect, Shape, Text, seat_color

COLUMNS, ROWS, CELL = 32, 16, 20
ANTS_PER_COLONY = 3
CRUMBS = 6
TICKS_PER_MOVE = 6

SCHEMA = {
    "commands": [
        {
            "name": "march",
            "args": [
                {"name": "ant", "type": "uint8", "max": ANTS_PER_COLONY - 1},
                {"name": "x", "type": "uint8", "max": COLUMNS - 1},
                {"name": "y", "type": "uint8", "max": ROWS - 1},
            ],
        }
    ]
}

Cell = tuple[int, int]


@dataclass
class Ant:
    at: Cell
    goal: Cell


@dataclass
class Colony:
    ants: list[Ant]
    food: int = 0


@dataclass
class World:
    colonies: list[Colony]
    crumbs: list[Cell]


def colony(seat: int) -> Colony:
    nest = (seat % 2 * (COLUMNS - 1), (ROWS // 2 + seat // 2 * 5) % ROWS)
    return Colony([Ant(nest, nest) for _ in range(ANTS_PER_COLONY)])


def init(players: int) -> World:
    return World([colony(seat) for seat in range(players)], [])


def step(world: World, tick: Tick) -> World:
    world.colonies += map(colony, range(len(world.colonies), len(tick.inputs)))
    for queen in tick.inputs:
        for _, march in queen.commands:
            world.colonies[queen.player].ants[march["ant"]].goal = (march["x"], march["y"])
    if tick.number % TICKS_PER_MOVE == 0:
        for each in world.colonies:
            for ant in each.ants:
                ant.at = (toward(ant.at[0], ant.goal[0]), toward(ant.at[1], ant.goal[1]))
        world.crumbs = [crumb for crumb in world.crumbs if not is_taken(crumb, world, tick)]
        if len(world.crumbs) < CRUMBS:
            world.crumbs.append((tick.random.randrange(COLUMNS), tick.random.randrange(ROWS)))
    return world


def toward(here: int, there: int) -> int:
    return here + (there > here) - (there < here)


def is_taken(crumb: Cell, world: World, tick: Tick) -> bool:
    there = [
        each.player
        for each in tick.inputs
        if each.present and any(ant.at == crumb for ant in world.colonies[each.player].ants)
    ]
    if there:
        # The order is read only for a tie, so only a tie can be mispredicted because of it.
        taker = there[0] if len(there) == 1 else min(there, key=tick.order.index)
        world.colonies[taker].food += 1
        tick.when_final(("crumb", taker))
    return bool(there)


def score(world: World) -> list[int]:
    return [each.food for each in world.colonies]


def view(world: World) -> list[Shape]:
    top = 2 * CELL
    shapes: list[Shape] = [Rect(0, top, COLUMNS * CELL, ROWS * CELL, "#1f1a14")]
    shapes += [Rect(x * CELL + 6, top + y * CELL + 6, 8, 8, "#f3e9c6") for x, y in world.crumbs]
    for seat, each in enumerate(world.colonies):
        color = seat_color(seat)
        shapes.append(Text(12 + 78 * seat, 10, f"P{seat}: {each.food}", color))
        shapes += [Circle((a.at[0] + 0.5) * CELL, top + (a.at[1] + 0.5) * CELL, 6, color) for a in each.ants]
    return shapes


def bot(world: World, seat: int, rng: Random) -> dict[str, Any]:
    if not world.crumbs or rng.random() > 0.05:
        return {}
    x, y = rng.choice(world.crumbs)
    return {"commands": [{"name": "march", "args": {"ant": rng.randrange(ANTS_PER_COLONY), "x": x, "y": y}}]}
