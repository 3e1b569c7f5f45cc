"""Whatever a game writes, however it is cut, the sidecar refuses a line at most once and goes on."""

import asyncio
import json
from types import SimpleNamespace

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from meshnode.inputs.traces import STRATEGY_SCHEMA
from meshnode.session.node import Node
from meshnode.sidecar.core import Sidecar
from meshnode.sidecar.events import Renderer
from meshnode.sidecar.ops import MATCH_OPS
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Settings, Terms

IDENTITY = Identity()
TERMS = Terms(Settings(schema=json.dumps(STRATEGY_SCHEMA)), (IDENTITY.public,), 1)

names = st.sampled_from(
    ["controls", "commands", "payload", "tick", "local", "data", "id", "ticks", "value", "name", "args"]
    + [each["name"] for kind in STRATEGY_SCHEMA.values() for each in kind]
)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | names | st.just("AAER"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner, max_size=3),
    max_leaves=6,
)
ops = st.builds(
    lambda op, fields: json.dumps({"op": op, **fields}).encode(),
    st.sampled_from([*MATCH_OPS, "input", "input", "input"]),
    st.dictionaries(names, values, max_size=2),
)
lines = st.lists(ops | st.binary(max_size=20).map(lambda line: line.replace(b"\n", b"")), max_size=8)


async def answers(pieces):
    written = []
    sidecar = Sidecar(Renderer(raw_inputs=False))
    sidecar.channel = SimpleNamespace(write=written.append, set_reading=lambda reading: None)
    sidecar.attach(SimpleNamespace(engine=Node(TERMS, IDENTITY), wake=lambda: None), TERMS)
    for piece in pieces:
        sidecar.feed(piece)
    return sorted(
        (json.loads(line) for line in b"".join(written).splitlines()), key=lambda error: error["line"]
    )


@settings(
    max_examples=200, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
@given(lines)
def test_a_line_gets_at_most_one_error_however_it_is_cut(lines):
    data = b"".join(line + b"\n" for line in lines)
    errors = asyncio.run(answers([data]))
    assert len({error["line"] for error in errors}) == len(errors)
    cut = asyncio.run(answers([data[at : at + 3] for at in range(0, len(data), 3)]))
    assert [error["line"] for error in cut] == [error["line"] for error in errors]
