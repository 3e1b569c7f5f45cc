"""What the scenarios share: their options, and how they print a table and save a plot."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from rich import box
from rich.console import Console
from rich.table import Table


def options(description: str | None, argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few short runs, with rough figures")
    parser.add_argument(
        "--out", type=Path, default=Path("build/plots"), help="the plot's folder (%(default)s)"
    )
    return parser.parse_args(argv)


def table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print Markdown. Floats are rounded to whole numbers."""
    shown = Table(*columns, box=box.MARKDOWN)
    for row in rows:
        shown.add_row(*(f"{cell:,.0f}" if isinstance(cell, float) else str(cell) for cell in row))
    Console(width=200).print(title, shown, highlight=False)


@contextmanager
def plot(folder: Path, name: str, panels: int = 1, height: float = 3.4) -> Iterator[Any]:
    """Yields a row of axes, then saves them as `sim-NAME.png`."""
    figure = Figure(figsize=(9, height), layout="constrained")
    yield figure.subplots(1, panels)
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"sim-{name}.png"
    figure.savefig(path, dpi=90)
    print(f"The plot is in {path}")
