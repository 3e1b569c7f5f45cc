"""A game's view as coloured text. A cell holds two pixels, one above the other."""

from collections.abc import Iterable, Iterator
from math import hypot, isfinite
from typing import Any

from rich.text import Text

from meshnode.game.view import BACKGROUND, HEIGHT, WIDTH


def draw(shapes: Iterable[dict[str, Any]], columns: int = 80, rows: int = 22) -> Text:
    """`shapes` is what `Game.view` gives."""
    across, down = WIDTH / columns, HEIGHT / (2 * rows)
    pixels: dict[tuple[int, int], str] = {}
    letters: dict[tuple[int, int], tuple[str, str]] = {}
    for shape in shapes:
        if not all(isfinite(value) for value in shape.values() if isinstance(value, float)):
            continue
        if shape["shape"] == "text":
            for column, letter in enumerate(shape["text"], int(shape["x"] / across)):
                place = column, int(shape["y"] / down / 2)
                letters[place] = letter if letter.isprintable() else " ", shape["color"]
        else:
            pixels.update(dict.fromkeys(_covered(shape, across, down), shape["color"]))
    picture = Text(no_wrap=True)
    for row in range(rows):
        for column in range(columns):
            upper, lower = (pixels.get((column, 2 * row + half), BACKGROUND) for half in (0, 1))
            letter, color = letters.get((column, row), (" " if upper == lower else "▀", upper))
            picture.append(letter, f"{color} on {lower}")
        if row < rows - 1:
            picture.append("\n")
    return picture


def _covered(shape: dict[str, Any], across: float, down: float) -> Iterator[tuple[int, int]]:
    x, y = shape["x"], shape["y"]
    if shape["shape"] == "line":
        dx, dy = shape["x2"] - x, shape["y2"] - y
        steps = min(int(max(abs(dx / across), abs(dy / down))) + 1, WIDTH)
        for step in range(steps + 1):
            yield int((x + dx * step / steps) // across), int((y + dy * step / steps) // down)
        return
    yield int(x // across), int(y // down)  # however small it is
    reach = shape.get("r", 0)
    left, right = max(x - reach, 0), min(x + shape.get("w", reach), WIDTH)
    top, bottom = max(y - reach, 0), min(y + shape.get("h", reach), HEIGHT)
    for column in range(round(left / across), round(right / across)):
        for row in range(round(top / down), round(bottom / down)):
            if not reach or hypot((column + 0.5) * across - x, (row + 0.5) * down - y) <= reach:
                yield column, row
