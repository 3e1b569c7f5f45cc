"""Run seeded fault schedules, and check safety and progress after each.

python -m simulations.faults                 10,000 schedules
python -m simulations.faults --first 17 --count 1      replay one, with its story
"""

import argparse
import os
import sys
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from meshnode.sim.audit import Violation
from meshnode.sim.chain import ChainTrial
from meshnode.sim.nat_match import LadderTrial
from meshnode.sim.trial import Trial

KINDS: dict[str, type[Trial]] = {
    "mesh": Trial,
    "chain": ChainTrial,
    "ladder": LadderTrial,
}


def attempt(kind: str, seed: int) -> tuple[Counter[str], str | None]:
    """What the schedule covered, and what went wrong."""
    trial = KINDS[kind](seed)
    try:
        trial.run()
    except Violation as violation:
        return trial.tally, "\n".join([f"seed {seed}: {violation}", *trial.story])
    except Exception:
        return trial.tally, "\n".join([f"seed {seed}: a node crashed", *trial.story, traceback.format_exc()])
    return trial.tally, None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kind", choices=KINDS, default="mesh")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    options = parser.parse_args()
    covered: Counter[str] = Counter()
    violations = 0
    with ProcessPoolExecutor(options.jobs) as pool:
        seeds = range(options.first, options.first + options.count)
        results = pool.map(partial(attempt, options.kind), seeds, chunksize=4)
        for done, (tally, failure) in enumerate(results, 1):
            covered += tally
            if failure:
                violations += 1
                print(failure, end="\n\n", flush=True)
            if done % 250 == 0:
                print(f"{done:,} so far, {violations} violations", file=sys.stderr)
    for what, count in sorted(covered.items()):
        print(f"{count:8,}  {what}")
    print(f"{options.count:,} schedules, {violations} violations")
    return 1 if violations else 0


if __name__ == "__main__":
    sys.exit(main())
