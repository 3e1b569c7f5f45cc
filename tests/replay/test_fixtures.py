"""Files as users have them. If one fails, fix the reader: a fixture is never made again."""

import json
from base64 import b64decode
from pathlib import Path

import msgspec
import pytest

from meshnode.replay.container import PREAMBLE, VERSION
from meshnode.replay.sections import Expander
from meshnode.replay.verdict import verify
from tests.replay.matches import TALLY

FIXTURES = Path(__file__).with_name("fixtures")
VERDICTS = json.loads((FIXTURES / "verdicts.json").read_text())


@pytest.mark.parametrize(("name", "expected"), VERDICTS.items())
def test_a_stored_recording_gives_its_stored_verdict(name, expected):
    verdict = verify(FIXTURES / name, TALLY if "score" in expected else None)
    assert expected.items() <= msgspec.to_builtins(verdict).items()


def test_every_version_has_a_fixture():
    versions = {(FIXTURES / name).read_bytes()[len(PREAMBLE) - 1] for name in VERDICTS}
    assert versions == set(range(1, VERSION + 1))


@pytest.mark.parametrize(
    "section",
    [
        "ActNLc7Iy09JVcilEgMA",
        "AkJaaDMxQVkmU1kZ+lonAAAakYBAAAZDiAAgACClUYaEMCP47Go5GRyOxkZHhdyRThQkBn6WicA=",
        "A+AAUAAQAAA2mnOEW2M3fl92Bc5v4AAAAA==",
        "BOAAUAARAAA2v/5c4YA+C22S3M8g4fYAAAA=",
    ],
)
def test_each_compression_method_keeps_its_number(section):
    assert Expander(1000).expand(b64decode(section)) == b"meshnode " * 9
