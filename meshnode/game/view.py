"""What `view(state)` returns: filled shapes on a fixed canvas, y downward, drawn in order."""

from typing import Annotated

from msgspec import Meta, Struct

WIDTH, HEIGHT = 640, 360
BACKGROUND = "#101418"
WHITE = "#ffffff"
SEAT_COLORS = ("#4cc9f0", "#f9844a", "#90be6d", "#f15bb5", "#f9c74f", "#9b8cff", "#43d9b8", "#ff6b6b")

Color = Annotated[str, Meta(pattern=r"^#[0-9a-fA-F]{6}\Z")]


class Placed(Struct, tag_field="shape", tag=str.lower, forbid_unknown_fields=True):
    x: float
    y: float


class Rect(Placed):
    w: float
    h: float
    color: Color = WHITE


class Circle(Placed):
    r: float
    color: Color = WHITE


class Line(Placed):
    x2: float
    y2: float
    color: Color = WHITE
    width: float = 1


class Text(Placed):
    """Placed by its top left corner."""

    text: str
    color: Color = WHITE
    size: float = 16


Shape = Rect | Circle | Line | Text


def seat_color(seat: int) -> str:
    return SEAT_COLORS[seat % len(SEAT_COLORS)]
