"""What a sidecar adds, seen from each client: python -m benchmarks.clients [BYTES] (after `make clients`).

One player sends a message and waits until it is final. The same is timed with the node inside the game's own
process, and half of the difference is the cost each way. A machine's wake-up times drift, so the clients take
turns, for several rounds.
"""

import asyncio
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import meshnode
from meshnode.session.driver import run_loop
from meshnode.sidecar.child import Child
from meshnode.testing import sidecars
from meshnode.testing.folder import write_session
from tests.clients.toolchains import MESHNODE, ROOT, example, run, tool, typescript

COUNT, ROUNDS = 200, 5
SIZE_BYTES = int(sys.argv[1]) if sys.argv[1:] else 128
WEBSOCKET_PING = """
import { attach } from "meshnode-client";
const sidecar = await attach(process.argv[1]), timesUs = [];
while (timesUs.length < %d) {
  await new Promise((resolve) => setTimeout(resolve, 2));
  const sentMs = performance.now();
  sidecar.send({ op: "send", data: btoa(" ".repeat(%d)) });
  for await (const { event } of sidecar) if (event === "message") break;
  timesUs.push((performance.now() - sentMs) * 1000);
}
sidecar.leave();
console.log(`median ${Math.round(timesUs.sort((a, b) => a - b)[timesUs.length >> 1])} us`);
"""
SIGNATURE_COSTS = """
import { Identity, recover } from "./dist/relay/crypto.js";
const identity = new Identity(), digest = new Uint8Array(32).fill(7), signature = identity.sign(digest);
const timeMs = (action) => {
  const startMs = performance.now();
  for (let count = 0; count < 300; count++) action();
  return ((performance.now() - startMs) / 300).toFixed(2);
};
const [signMs, checkMs] = [timeMs(() => identity.sign(digest)), timeMs(() => recover(digest, signature))];
console.log(`relay client: ${signMs} ms to sign, ${checkMs} ms to check a signature`);
"""


async def in_process_us(files):
    times_us = []
    async with meshnode.connect(files.session, key=files.keys[0]) as session:
        batches = session.batches()
        for _ in range(COUNT):
            await asyncio.sleep(0.002)
            sent_ns = time.perf_counter_ns()
            await session.send(bytes(SIZE_BYTES))
            await anext(batches)
            times_us.append((time.perf_counter_ns() - sent_ns) / 1000)
    return statistics.median(times_us)


def python_us(command):
    child, times_us = Child(command), []
    for _ in range(COUNT):
        time.sleep(0.002)
        sent_ns = time.perf_counter_ns()
        child.op("send", data=bytes(SIZE_BYTES))
        child.flush()
        while not any(line["event"] == "message" for line in child.read(None)):
            pass
        times_us.append((time.perf_counter_ns() - sent_ns) / 1000)
    child.close()
    return statistics.median(times_us)


def printed_us(*command):
    return int(re.search(r"median (\d+) us", run(*command, cwd=typescript()))[1])


def attached_us(command_for):
    async def measure():
        async with sidecars(1, options=["--listen"], tick_rate=0) as (node,):
            return await asyncio.to_thread(printed_us, *command_for(await node.first("listening")))

    return run_loop(measure())


def first_line_s(command):
    started = time.perf_counter()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline()
        elapsed_s = time.perf_counter() - started
        process.kill()
    return elapsed_s


def main(files):
    solo = ["run", files.session, "--key", files.keys[0]]
    node = [
        tool("node"),
        "--experimental-websocket",
        "--input-type=module",
        "-e",
        WEBSOCKET_PING % (COUNT, SIZE_BYTES),
    ]
    ways = {
        "in process": lambda: run_loop(in_process_us(files)),
        "python, pipes": lambda: python_us([*MESHNODE, *solo]),
        "typescript, WebSocket": partial(attached_us, lambda at: [*node, at["url"]]),
    }
    for language in ("typescript", "csharp", "rust"):
        ping = [*example(language, "ping", optimised=True), str(COUNT), str(SIZE_BYTES)]
        ways[f"{language}, pipes"] = partial(printed_us, *ping, *MESHNODE, *solo)
        ways[f"{language}, TCP"] = partial(
            attached_us, lambda at, ping=ping: [*ping, "attach", str(at["port"]), at["token"]]
        )
    rounds = [{label: measure() for label, measure in ways.items()} for _ in range(ROUNDS)]
    for label in ways:
        added_us = sorted((each[label] - each["in process"]) / 2 for each in rounds)
        print(
            f"{label:<24} round trip {statistics.median(each[label] for each in rounds):4.0f} us, "
            f"adds {statistics.median(added_us):4.0f} us each way ({added_us[0]:.0f} to {added_us[-1]:.0f})"
        )

    print(run(*node[:-1], SIGNATURE_COSTS, cwd=typescript()), end="")

    folder_build = shutil.which("meshnode", path=ROOT / "dist/meshnode")
    for label, program in [("installed", MESHNODE), *[("folder build", [folder_build])] * bool(folder_build)]:
        for options in ([], ["--listen"]):
            times_s = sorted(first_line_s([*program, *solo, *options]) for _ in range(7))
            print("first line,", label, *options, f"median {times_s[3]:.2f} s, worst {times_s[-1]:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(write_session(Path(folder), 1, tick_rate=0))
