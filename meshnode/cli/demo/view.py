"""The demo as it looks in a terminal."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from meshnode.cli.demo.match import Demo
from meshnode.game import terminal
from meshnode.game.view import seat_color
from meshnode.ticks.records import STATUS_NAMES

FRAMES_PER_SECOND = 10
MAX_COLUMNS = 84
MAX_PICTURE_ROWS = 18
MIN_PICTURE_ROWS = 8
_OTHER_ROWS = 8  # borders, headings and the verdict


@contextmanager
def showing(match: Demo) -> Iterator[None]:
    # Drawing runs in a thread. It must yield quickly, or its time would show up as latency.
    sys.setswitchinterval(0.0002)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a terminal that has no block characters
    console = Console()
    with Live(
        console=console, refresh_per_second=FRAMES_PER_SECOND, get_renderable=lambda: _frame(match, console)
    ):
        yield


def _frame(match: Demo, console: Console) -> RenderableType:
    if match.newest is None:
        return Text(f"Starting {match.players} node processes on loopback...")
    width = min(console.width, MAX_COLUMNS)
    runner = match.seats[0].runner
    with match.lock:
        shapes = runner.game.view(runner.state) if runner else []
        stage, nodes, verdict = _score(match) if runner else _inputs(match), _nodes(match), _verdict(match)
    if shapes:
        rows = max(MIN_PICTURE_ROWS, min(MAX_PICTURE_ROWS, console.height - match.players - _OTHER_ROWS))
        stage = terminal.draw(shapes, width - 2, rows)
    name = match.game.name.replace("_", " ") if match.game else "recorded play"
    title = Text(f"{name}: {match.players} processes, no server, {match.tick_rate} Hz")
    return Group(Panel(stage, title=title, width=width, padding=0, border_style="dim"), nodes, verdict)


def _score(match: Demo) -> RenderableType:
    runner = match.seats[0].runner
    return Text(f" score: {json.dumps(runner and runner.game.score(runner.state))}")


def _inputs(match: Demo) -> RenderableType:
    assert match.newest is not None and match.schema is not None
    record, lines = match.newest.record, Text(no_wrap=True, overflow="ellipsis")
    for player, status, payload in zip(match.newest.players, record.statuses, record.payloads, strict=True):
        given = match.schema.decode(payload)[0]
        parts = [f"{name}={value}" for name, value in given.controls.items()]
        lines.append(f" player {player:<2}", seat_color(player))
        lines.append(f" {STATUS_NAMES[status]:<9}", "dim")
        lines.append(" ".join([*parts, *(f"{command['name']}!" for command in given.commands)]) + "\n")
    lines.rstrip()
    return lines


def _nodes(match: Demo) -> Table:
    common = min(seat.tick for seat in match.seats)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("node", "pid", "tick", "final in", "p99", "delay"):
        table.add_column(heading, justify="right")
    table.add_column(f"hash of tick {max(common, 0)}")
    for seat in match.seats:
        digest = seat.hash_at(common) or b""
        table.add_row(
            Text(f"● {seat.index}", seat_color(seat.index)),
            str(seat.process.pid),
            str(seat.tick),
            f"{seat.latencies.percentile_ms(50):.1f} ms",
            f"{seat.latencies.percentile_ms(99):.1f} ms",
            str(seat.input_delay),
            Text(digest.hex()[:16], "green" if digest == match.seats[0].hash_at(common) else "red"),
        )
    return table


def _verdict(match: Demo) -> Text:
    if not match.is_complete:
        return Text(f"\n {match.share_on_time:.1%} of inputs on time. Ctrl-C stops.", "dim")
    if not match.agreed:
        return Text("\n The nodes' games differ. `meshnode synctest` finds out why.", "bold red")
    median_ms = match.latencies().percentile_ms(50)
    agreement = f"All {match.players} nodes agreed on {match.ticks} ticks"
    return Text(f"\n {agreement}, final in a median of {median_ms:.1f} ms.", "bold green")
