"""A real-time arena: move, and shoot the way that you face. `meshnode arena` shows it in a window.

Positions are whole numbers, so every machine computes the same ones.
"""

from dataclasses import dataclass
from random import Random
from typing import Any

from meshnode.game import Tick
from meshnode.game.view import HEIGHT, WIDTH, Circle, Line, Rect, Shape, Text, seat_color

TOP, RADIUS = 32, 12
RUN, FLIGHT = 3, 8  # pixels a tick
RELOAD_TICKS, HEALTH = 15, 3
WALLS = ((150, 110, 24, 170), (466, 110, 24, 170), (280, 184, 80, 24))
SPAWNS = ((60, 196), (580, 196), (320, 80), (320, 312), (60, 70), (580, 322), (580, 70), (60, 322))

SCHEMA = {
    "controls": [
        {"name": "x", "type": "int8", "min": -1, "max": 1, "hint": "axis"},
        {"name": "y", "type": "int8", "min": -1, "max": 1, "hint": "axis"},
        {"name": "fire", "type": "bool", "hint": "momentary"},
    ]
}


@dataclass
class Fighter:
    x: int
    y: int
    facing: tuple[int, int] = (1, 0)
    health: int = HEALTH
    reload: int = 0
    wins: int = 0
    present: bool = True


@dataclass
class Shot:
    seat: int
    x: int
    y: int
    heading: tuple[int, int]


@dataclass
class Arena:
    fighters: list[Fighter]
    shots: list[Shot]


def fighter(seat: int) -> Fighter:
    return Fighter(*SPAWNS[seat % len(SPAWNS)], facing=(-1 if seat % 2 else 1, 0))


def init(players: int) -> Arena:
    return Arena([fighter(seat) for seat in range(players)], [])


def step(arena: Arena, tick: Tick) -> Arena:
    arena.fighters += map(fighter, range(len(arena.fighters), len(tick.inputs)))
    for each, given in zip(arena.fighters, tick.inputs, strict=True):
        each.present = given.present
        x, y = given.controls["x"], given.controls["y"]
        if x or y:
            each.facing = (x, y)
        if is_free(each.x + x * RUN, each.y, RADIUS):
            each.x += x * RUN
        if is_free(each.x, each.y + y * RUN, RADIUS):
            each.y += y * RUN
        each.reload = max(0, each.reload - 1)
        if given.controls["fire"] and not each.reload:
            each.reload = RELOAD_TICKS
            arena.shots.append(Shot(given.player, each.x, each.y, each.facing))
    arena.shots = [shot for shot in arena.shots if flies_on(shot, arena, tick)]
    return arena


def is_free(x: int, y: int, margin: int) -> bool:
    return (margin <= x <= WIDTH - margin and TOP + margin <= y <= HEIGHT - margin) and not any(
        left - margin < x < left + w + margin and top - margin < y < top + h + margin
        for left, top, w, h in WALLS
    )


def flies_on(shot: Shot, arena: Arena, tick: Tick) -> bool:
    shot.x += shot.heading[0] * FLIGHT
    shot.y += shot.heading[1] * FLIGHT
    for seat, target in enumerate(arena.fighters):
        is_near = (target.x - shot.x) ** 2 + (target.y - shot.y) ** 2 <= (RADIUS + 3) ** 2
        if is_near and target.present and seat != shot.seat:
            tick.once(("hit", seat))  # a flash shows at once, even if a rollback then undoes the hit
            target.health -= 1
            if not target.health:
                arena.fighters[shot.seat].wins += 1
                target.x, target.y = tick.random.choice(SPAWNS)
                target.health = HEALTH
            return False
    return is_free(shot.x, shot.y, 0)


def score(arena: Arena) -> list[int]:
    return [each.wins for each in arena.fighters]


def view(arena: Arena) -> list[Shape]:
    shapes: list[Shape] = [Rect(0, TOP, WIDTH, HEIGHT - TOP, "#1a2129")]
    shapes += [Rect(*wall, "#3d4a59") for wall in WALLS]
    shapes += [Circle(shot.x, shot.y, 3, seat_color(shot.seat)) for shot in arena.shots]
    for seat, each in enumerate(arena.fighters):
        x, y, color = each.x, each.y, seat_color(seat)
        shapes.append(Text(12 + 78 * seat, 8, f"P{seat}: {each.wins}", color))
        if each.present:
            shapes.append(Circle(x, y, RADIUS, color))
            shapes.append(Line(x, y, x + 17 * each.facing[0], y + 17 * each.facing[1], width=3))
            shapes += [Rect(x - 13 + 9 * pip, y - 23, 7, 4, color) for pip in range(each.health)]
    return shapes


def bot(arena: Arena, seat: int, rng: Random) -> dict[str, Any]:
    """Mostly keeps its heading, and otherwise turns toward the next player or at random."""
    if seat >= len(arena.fighters):
        return {}
    me, rival = arena.fighters[seat], arena.fighters[(seat + 1) % len(arena.fighters)]
    chase = ((rival.x > me.x + 9) - (rival.x < me.x - 9), (rival.y > me.y + 9) - (rival.y < me.y - 9))
    wander = (rng.randint(-1, 1), rng.randint(-1, 1))
    x, y = me.facing if rng.random() < 0.92 else rng.choice((chase, wander))
    return {"controls": {"x": x, "y": y, "fire": rng.random() < 0.2}}
