"""Every measure of the node, with its baseline from the same run: python -m benchmarks"""

import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import faults, plots, resources
from benchmarks.exchange import exchange_ms
from benchmarks.latency import message_latency, tick_latency
from benchmarks.modelled import modelled_latency
from benchmarks.raft import raft
from benchmarks.throughput import throughput
from benchmarks.traces import play_trace
from meshnode.inputs import Schema
from meshnode.inputs.traces import read_trace, strategy_trace
from meshnode.session.driver import run_loop

DOOM = Path(__file__).parents[2] / "shared/data/traces/doom_deathmatch_4p.jsonl"
SESSIONS = {"no ticks": {"tick_rate": 0}, "60 Hz ticks": {}}
FEATURES = (
    "links",
    "rollback",
    "replay speed",
    "clients",
    "relay",
    "growth",
)  # each is a command of its own too


def show(measure, result, target=""):
    print(f"{measure:<48} {result:<58} {target and 'target: ' + target}".rstrip(), flush=True)


def spread(latencies, unit_ms=None):
    median_ms = latencies.percentile_ms(50)
    in_units = f" = {median_ms / unit_ms:.1f} E (E = {unit_ms:.2f} ms)" if unit_ms else ""
    return f"median {median_ms:g} ms{in_units}, p99 {latencies.percentile_ms(99):g} ms"


def messages(seconds, quic):
    for players in (4, 8, 16):
        unit_ms = exchange_ms(players)
        plots.LATENCY["7 E"][players] = 7 * unit_ms
        for label, settings in SESSIONS.items():
            found = run_loop(message_latency(players, seconds or 4, options=["--quic", quic], **settings))
            show(f"send to final, {players} nodes, {label}", spread(found, unit_ms), "7 E; p99 3 x median")
            plots.LATENCY[f"measured, {label}"][players] = found.percentile_ms(50)
    show("  PySyncObj, 8 nodes", spread(raft(8, seconds or 4, flood=False)[1]))


def modelled(seconds, quic):
    for players in (4, 8, 16, 32):
        for label, settings in SESSIONS.items():
            found = modelled_latency(players, 0.3, quic=quic, **settings)
            show(f"modelled, a core each, {players} nodes, {label}", spread(found), "50 ms" * (players == 32))
            plots.LATENCY[f"modelled with a core each, {label}"][players] = found.percentile_ms(50)


def ticks(seconds, quic):
    for players, tick_rate, target in ((2, 60, ""), (4, 60, ""), (8, 60, "7 E"), (16, 60, "")):
        _ticks(players, tick_rate, target, seconds or 4, quic)


def crowd(seconds, quic):
    _ticks(32, 20, "20 Hz", seconds or 8, quic)


def _ticks(players, tick_rate, target, seconds, quic):
    unit_ms = exchange_ms(players)
    found, rate, on_time = run_loop(
        tick_latency(players, seconds, tick_rate=tick_rate, options=["--quic", quic])
    )
    show(f"input to final, {players} nodes, {tick_rate} Hz", spread(found, unit_ms), target)
    show("", f"{rate:.1f} ticks a second, {on_time:.1%} of inputs on time")


def flood(seconds, quic):
    baseline, found = raft(8, seconds or 4, flood=True)
    show("128-byte messages, 8 nodes: PySyncObj", f"{baseline:,.0f}/s, {spread(found)}")
    plots.THROUGHPUT["PySyncObj"] = found.percentile_ms(50), baseline
    for label, settings, target in (
        ("default", {}, "10 x PySyncObj; median 100 ms"),
        ("default, each message unpacked", {"read_all": True}, ""),
        ("default, packets as between machines", {"narrow": True}, ""),
        ("window_kib = 16", {"window_kib": 16}, ""),
        ("window_kib = 448", {"window_kib": 448}, "290,000/s"),
        ("window_kib = 1024", {"window_kib": 1024}, ""),
    ):
        rate, found = throughput(8, seconds or 4, quic=quic, **settings)
        show(f"  {label}", f"{rate:,.0f}/s = {rate / baseline:.1f} x, {spread(found)}", target)
        plots.THROUGHPUT[label] = found.percentile_ms(50), rate


def cost(seconds, quic):
    for label, conditions, target in (
        ("60 Hz, 25 ms one way", {"lag_ms": 25}, "10% of a core; 800 kbit/s"),
        ("60 Hz, 25 ms one way, 5% loss", {"lag_ms": 25, "loss": 0.05}, "1,200 kbit/s"),
        ("60 Hz, loopback", {}, "25% of a core"),
        ("idle, no ticks", {"tick_rate": 0}, "1% of a core"),
    ):
        used = run_loop(resources.usage(8, seconds or 15, options=["--quic", quic], **conditions))
        show(
            f"per node, 8 nodes, {label}",
            f"{used.core_share:.1%} of a core, {used.kbit_up:,.0f} kbit/s up",
            target,
        )


def memory(seconds, quic):
    used = run_loop(resources.usage(8, seconds or 40, lag_ms=25, options=["--quic", quic]))
    show(
        "resident MB over the run, 8 nodes, 60 Hz",
        " ".join(f"{mb:.1f}" for mb in used.resident_mb),
        "80, flat",
    )
    show("longest collector pause", f"{used.longest_collection_ms:.1f} ms", "5 ms")


def start(seconds, quic):
    times_s = sorted(run_loop(resources.first_line_s(["--quic", quic])) for _ in range(9))
    show("launch to first line", f"median {times_s[4]:.2f} s, worst {times_s[-1]:.2f} s", "0.4 s")


def crashes(seconds, quic):
    options = ["--quic", quic]
    for label, players, leave, target in (
        ("one of 4 killed", 4, False, "250 ms"),
        ("one of 3 killed", 3, False, ""),
        ("one of 2 leaves", 2, True, ""),
    ):
        gap_ms = run_loop(faults.longest_gap_ms(players, leave=leave, options=options))
        show(f"longest gap between ticks, {label}", f"{gap_ms:.0f} ms", target)
    for players in (4, 2):
        show(
            f"restarted player of {players} is back in",
            f"{run_loop(faults.return_s(players, options=options)):.1f} s",
            "6 s",
        )


def traces(seconds, quic):
    runs = [("strategy, 6 nodes, 30 Hz, 5% loss", strategy_trace(30 * round(seconds or 30)), 30, 0.05)]
    if DOOM.exists():
        runs.append(
            ("Doom, 4 nodes, 35 Hz", read_trace(DOOM, Schema.load(DOOM.with_suffix(".schema.json"))), 35, 0)
        )
    for label, trace, tick_rate, loss in runs:
        played = run_loop(
            play_trace(
                trace,
                tick_rate,
                seconds and round(seconds * tick_rate),
                options=["--quic", quic, "--loss", loss],
            )
        )
        assert played.ticks_are_equal and played.commands_arrived_once, played
        result = f"ticks equal, {played.share_on_time:.2%} on time, {played.commands} commands each once"
        show(label, result, "" if loss else "99.5% on time")


def features(seconds, quic):
    for command in FEATURES:
        print(f"\npython -m benchmarks.{command}", flush=True)
        subprocess.run([sys.executable, "-m", *f"benchmarks.{command}".split()], check=True)


GROUPS = {
    each.__name__: each
    for each in (messages, modelled, ticks, crowd, flood, cost, memory, start, crashes, traces, features)
}


def main(
    groups: Annotated[
        list[str] | None, typer.Argument(help=f"Any of {', '.join(GROUPS)}; by default all.")
    ] = None,
    seconds: Annotated[float | None, typer.Option(help="The length of each run.")] = None,
    quic: str = "qh3",
    plot: Annotated[Path | None, typer.Option(help="Draw latency and throughput into this PNG file.")] = None,
):
    """E is one bare signed all-to-all exchange among as many processes. Run on an otherwise idle machine."""
    if unknown := set(groups or ()) - GROUPS.keys():
        raise typer.BadParameter(f"there is no group {unknown.pop()!r}")
    for name in groups or GROUPS:
        GROUPS[name](seconds, quic)
    if plot:
        plots.draw(plot)


if __name__ == "__main__":
    typer.run(main)
