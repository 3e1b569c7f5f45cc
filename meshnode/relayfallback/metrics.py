"""A relay's state in Prometheus's text format. It names no code, key or address."""

import time
from collections import Counter
from collections.abc import Mapping

from meshnode.relayfallback.relay import Relay

REFUSALS = ("connections", "lobbies", "ops", "players", "rate", "stored_bytes", "strangers", "wrong_codes")


def render(relay: Relay) -> str:
    rooms = Counter(place.room.runs_on for place in relay.lobbies.places.values())
    sessions = {"lobby": rooms[None], "mesh": rooms["mesh"], "chain": rooms["relay"]}
    connections = {"link": len(relay.origins), "tunnel": len(relay.tunnels), "browser": len(relay.browsers)}
    stored = {"running": relay.matches.stored_bytes(), "finished": relay.archive.log_bytes()}
    counts = relay.counts
    return "".join(
        [
            _metric("sessions", "Sessions open now.", sessions, "state"),
            _metric("connections", "Connections open now.", connections, "kind"),
            _metric("members", "Players and spectators in a session.", len(relay.lobbies.visits)),
            _metric("stored_bytes", "The size of signed chains.", stored, "state"),
            _metric("carried_packets_total", "Packets carried between members.", counts["carried_packets"]),
            _metric("carried_bytes_total", "Bytes carried between members.", counts["carried_bytes"]),
            _metric(
                "match_frames_total", "Frames of the relay's own sent to members.", counts["match_frames"]
            ),
            _metric("rulings_total", "Rulings on handovers stored.", relay.matches.rulings),
            _metric(
                "refusals_total", "Refusals, by limit.", {x: relay.refusals[x] for x in REFUSALS}, "limit"
            ),
            _metric("cpu_seconds_total", "Processor time used.", round(time.process_time(), 3)),
        ]
    )


def _metric(name: str, meaning: str, value: float | Mapping[str, int], label: str = "") -> str:
    name = f"meshnode_relay_{name}"
    lines = [f"# HELP {name} {meaning}", f"# TYPE {name} {'counter' if name.endswith('_total') else 'gauge'}"]
    if isinstance(value, Mapping):
        lines += [f'{name}{{{label}="{key}"}} {each}' for key, each in value.items()]
    else:
        lines.append(f"{name} {value}")
    return "\n".join(lines) + "\n"
