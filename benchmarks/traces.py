"""Recorded and generated play through real sidecars."""

import asyncio
from dataclasses import dataclass

from meshnode.testing import sidecars

TAIL_SECONDS = 1  # after the trace, for commands that missed their tick


@dataclass
class Played:
    ticks_are_equal: bool
    share_on_time: float
    commands: int
    commands_arrived_once: bool


async def play_trace(trace, tick_rate, ticks=None, **session):
    """Every player names the tick of each input, and sends it a second ahead."""
    ticks = min(ticks or trace.ticks, trace.ticks)
    schema = trace.schema
    expected = [
        [schema.decode(payload)[0] for payload in trace.payloads(seat)[:ticks]]
        for seat in range(trace.players)
    ]
    commands = [[command for given in row for command in given.commands] for row in expected]
    async with sidecars(trace.players, tick_rate=tick_rate, schema=schema.json, **session) as nodes:
        finals = [feed(node, row[:ticks], tick_rate) for node, row in zip(nodes, trace.inputs, strict=True)]
        timeout_s = 60 + 2 * ticks / tick_rate

        def arrived(final, seat):
            return [command for tick in final for command in tick["inputs"][seat]["commands"]]

        await nodes[0].until(
            lambda: len(finals[0]) >= ticks + TAIL_SECONDS * tick_rate, "the last tick", timeout_s
        )
        await nodes[0].until(
            lambda: all(len(arrived(finals[0], seat)) >= len(row) for seat, row in enumerate(commands)),
            "the last command",
        )
        last = len(finals[0])
        await asyncio.gather(
            *(
                node.until(lambda final=final: len(final) >= last, "the last tick")
                for node, final in zip(nodes, finals, strict=True)
            )
        )
    on_time = sum(
        given["status"] == "fresh" and given["controls"] == expected[given["player"]][tick["tick"]].controls
        for tick in finals[0][:ticks]
        for given in tick["inputs"]
    )
    return Played(
        all(final[:last] == finals[0][:last] for final in finals),
        on_time / (ticks * trace.players),
        sum(map(len, commands)),
        all(arrived(finals[0], seat) == row for seat, row in enumerate(commands)),
    )


def feed(node, inputs, tick_rate):
    """Keep a node supplied, and return the list that its ticks go into."""
    final, sent = [], 0

    def send_until(tick):
        nonlocal sent
        while sent < min(tick, len(inputs)):
            node.send("input", tick=sent, **inputs[sent])
            sent += 1

    def take(event):
        if event["event"] == "clock":
            send_until(event["next_tick"] + tick_rate)
        elif event["event"] == "tick":
            final.append(event)
        elif event["event"] in ("error", "ended"):
            node.events.append(event)

    node.on_event = take
    send_until(tick_rate)
    return final
