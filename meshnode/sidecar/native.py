"""A node's events whole, for a Python parent that wants the very objects back."""

from collections.abc import Iterable, Iterator
from typing import Any, get_args

import msgspec

from meshnode.sidecar.events import Renderer
from meshnode.ticks.notices import GameEvent

_KINDS = {kind.__name__: kind for kind in get_args(GameEvent)}


class NativeRenderer(Renderer):
    def objects(self, events: Iterable[GameEvent]) -> Iterator[object]:
        for event in events:
            yield {"event": "native", "kind": type(event).__name__, "value": event}


def read_native(line: dict[str, Any]) -> GameEvent:
    """The event in a decoded line whose "event" is "native"."""
    event: GameEvent = msgspec.convert(line["value"], _KINDS[line["kind"]])
    return event
