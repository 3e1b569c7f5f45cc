"""The arena in a pygame window: a whole game loop, with a lobby, effects, ping and rollback depth."""

from collections import deque
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import pygame

import meshnode
from meshnode.game import Game
from meshnode.game.view import BACKGROUND, HEIGHT, WHITE, WIDTH
from meshnode.games import arena

SCALE = 2
FLASH_FRAMES = 8


def main(command: Sequence[str]) -> None:
    pygame.display.init()
    pygame.font.init()
    screen = pygame.display.set_mode((WIDTH * SCALE, HEIGHT * SCALE), pygame.SCALED | pygame.RESIZABLE)
    pygame.display.set_caption("meshnode arena")
    clock = pygame.time.Clock()
    game = Game(arena)
    with meshnode.play(game, command, wait=False) as match:
        while not match.wait(0.05):
            if any(event.type == pygame.QUIT for event in pygame.event.get()):
                return
            code = f"Join with {match.code}  ({len(match.lobby)} here)" if match.code else "Connecting"
            show(screen, [text(40, 160, code, 24)])
        flashes: dict[int, int] = {}  # seat -> frames left
        depths: deque[int] = deque(maxlen=match.tick_rate)  # of the last second
        while not pygame.event.peek(pygame.QUIT):
            match.input(controls())
            state = match.advance()
            flashes = {seat: left - 1 for seat, left in flashes.items() if left > 1}
            flashes |= {seat: FLASH_FRAMES for _, seat in match.effects}
            depths.append(match.rollback)
            ping = "-" if match.ping_ms is None else f"{match.ping_ms:.0f}"
            status = f"you are P{match.seat}   ping {ping} ms   rollback {max(depths)}"
            shapes = [flash(state.fighters[seat], left) for seat, left in flashes.items()]
            shapes.append(
                text(12, HEIGHT - 18, f"ended: {match.ended.reason}" if match.ended else status, 12)
            )
            show(screen, game.view(state) + shapes)
            clock.tick(match.tick_rate * match.speed)


def controls() -> dict[str, Any]:
    """A key counts if it is down, or went down and up again since the last frame."""
    tapped = {event.key for event in pygame.event.get(exclude=pygame.QUIT) if event.type == pygame.KEYDOWN}
    held = pygame.key.get_pressed()

    def down(*keys: int) -> bool:
        return any(held[key] or key in tapped for key in keys)

    return {
        "x": down(pygame.K_RIGHT, pygame.K_d) - down(pygame.K_LEFT, pygame.K_a),
        "y": down(pygame.K_DOWN, pygame.K_s) - down(pygame.K_UP, pygame.K_w),
        "fire": down(pygame.K_SPACE),
    }


def text(x: float, y: float, words: str, size: int) -> dict[str, Any]:
    return {"shape": "text", "x": x, "y": y, "text": words, "size": size, "color": WHITE}


def flash(hit: arena.Fighter, frames_left: int) -> dict[str, Any]:
    return {"shape": "circle", "x": hit.x, "y": hit.y, "r": 2 * frames_left, "color": WHITE}


def show(screen: pygame.Surface, shapes: Iterable[dict[str, Any]]) -> None:
    screen.fill(BACKGROUND)
    for shape in shapes:
        at = {key: value * SCALE for key, value in shape.items() if not isinstance(value, str)}
        color, corner = shape["color"], (at["x"], at["y"])
        match shape["shape"]:
            case "rect":
                pygame.draw.rect(screen, color, (*corner, at["w"], at["h"]))
            case "circle":
                pygame.draw.circle(screen, color, corner, at["r"])
            case "line":
                pygame.draw.line(screen, color, corner, (at["x2"], at["y2"]), round(at["width"]))
            case "text":
                screen.blit(font(round(at["size"])).render(shape["text"], True, color), corner)
    pygame.display.flip()


@cache
def font(size: int) -> pygame.font.Font:
    return pygame.font.Font(None, size * 3 // 2)  # pygame shrinks its default font to two thirds
