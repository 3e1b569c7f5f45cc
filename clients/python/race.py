"""A bot races with rollback, and prints the state's hash once a second.

    python race.py meshnode host --players 2 --schema ../race.schema.json

This is the bare protocol, as a model for a client in another language. A Python game has `meshnode.game`.
"""

import json
import random
import subprocess
import sys
from functools import reduce

from meshnode.game import Random

LAST_TICK = 300
sidecar = subprocess.Popen(sys.argv[1:], stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
distances, slots, rollbacks = [0] * 64, {}, 0


def send(op, **fields):
    if not sidecar.stdin.closed:
        print(json.dumps({"op": op, **fields}), file=sidecar.stdin, flush=True)


def obey(request):
    global distances
    if request["do"] == "advance":
        dice = Random(bytes.fromhex(request["seed"]))
        for given in request["inputs"]:
            if given["controls"].get("push"):
                distances[given["player"]] += 1 + dice.below(6)
    elif request["do"] == "save":
        slots[request["slot"]] = list(distances)
    elif request["do"] == "load":
        distances = list(slots[request["slot"]])
    elif request["do"] == "checksum":
        value = reduce(
            lambda total, distance: (total * 31 + distance) % 1000000007, slots[request["slot"]], 0
        )
        print(f"tick {request['tick']} hash {value}", flush=True)
        send("checksum", tick=request["tick"], value=str(value))


send("rollback", ignore=["order", "status", "final"])
for line in sidecar.stdout:
    event = json.loads(line)
    if event["event"] == "clock":
        send("input", controls={"push": random.random() < 0.5})
        send("advance")
    elif event["event"] == "frame":
        rollbacks += event["rollback"] > 0
        for request in event["requests"]:
            obey(request)
        if event["final_tick"] >= LAST_TICK:
            sidecar.stdin.close()  # the sidecar leaves
    elif event["event"] == "lobby":
        print("lobby", event["code"], flush=True)
    elif event["event"] in ("desync", "error"):
        print(event)
    elif event["event"] == "ended":
        print(f"ended after {rollbacks} rollbacks: {event['reason']}")
sys.exit(sidecar.wait())
