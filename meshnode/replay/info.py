"""What a recording holds, in brief."""

from collections import Counter
from typing import Any

import msgspec

from meshnode.replay.container import VERSION
from meshnode.replay.recording import Recording
from meshnode.replay.verdict import summarize
from meshnode.ticks.records import STATUS_NAMES
from meshnode.ticks.stream import Draw, Messages, Tick
from meshnode.trust.checkpoint import Checkpoint


def describe(recording: Recording) -> dict[str, Any]:
    counts, statuses = Counter(messages=0, draws=0, checkpoints=0), Counter[int]()
    rosters: list[dict[str, Any]] = [{"tick": 0, "players": sorted(recording.players), "handover": False}]
    for event in recording.walk():
        match event:
            case Tick():
                statuses.update(event.record.statuses)
            case Messages():
                counts["messages"] += event.count
            case Draw():
                counts["draws"] += 1
            case Checkpoint(statement):
                counts["checkpoints"] += 1
                if statement.closing and statement.changes_trust:
                    players = [member.seat for member in statement.closing.roster]
                    rosters.append(
                        {"tick": statement.ticks, "players": players, "handover": statement.is_handover}
                    )
    settings, verdict = recording.settings, summarize(recording, recording.claim)
    return {
        **msgspec.to_builtins(verdict),
        "version": VERSION,
        "bytes": recording.size_bytes,
        "mode": recording.header.mode,
        "seconds": round(verdict.ticks / settings.tick_rate, 3) if settings.tick_rate else None,
        "inputs": {name: statuses[status] for status, name in enumerate(STATUS_NAMES)},
        **counts,
        "rosters": rosters,
        "settings": msgspec.structs.asdict(settings) | {"relay_key": settings.relay_key.hex()},
    }
