"""Fuzz one target with atheris (`pip install atheris`). Other arguments go to libFuzzer.

python -m tests.fuzz gossip -max_total_time=600
python -m tests.fuzz gossip crash-5c01...       # run one finding again
"""

import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["meshnode"]):
    from tests.fuzz.dice import Dice
    from tests.fuzz.targets import TARGETS, seeded

if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
    sys.exit(f"{__doc__}\nThe targets are {', '.join(TARGETS)}.")
name, *arguments = sys.argv[1:]
target, size, _ = TARGETS[name]
if all(argument.startswith("-") for argument in arguments):
    corpus = Path("build", "fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for seed in range(20):
        (corpus / f"seed-{seed}").write_bytes(seeded(name, seed))
    arguments.append(str(corpus))
options = [f"-max_len={size}", "-len_control=0", "-print_final_stats=1"]
atheris.Setup([sys.argv[0], *options, *arguments], lambda data: target(Dice(data)))
atheris.Fuzz()
