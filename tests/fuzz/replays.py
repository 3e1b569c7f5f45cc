"""Recordings with right CRCs and signatures around wrong contents. Each gets a verdict."""

from functools import cache
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from meshnode.replay.blocks import pack_rows
from meshnode.replay.container import PREAMBLE, End, Header, Kind, Writer, frame_bytes, read_frames
from meshnode.replay.sections import DAMAGE, STORED, Expander
from meshnode.replay.verdict import verify_file
from meshnode.ticks.records import DrawRecord, MessagesRecord, RosterRecord, TickRecord, pack_messages
from tests.replay.matches import TALLY, Script, tally_match

RECORDS = [
    TickRecord(b"\0", (TALLY.schema.encode({"push": 3}),), (0,), (), (), bytes(16)),
    TickRecord(b"\1\2", (b"", b""), (1, 0), (1,)),
    MessagesRecord(0, 5, pack_messages([b"gg", b""])),
    DrawRecord(0, "loot", bytes(32)),
    RosterRecord((1,), (0,)),
]


def with_sections_open(tree):
    """So that a change lands in a column, and is not just caught by its compressor."""
    if isinstance(tree, list):
        return [with_sections_open(each) for each in tree]
    try:
        return bytes([STORED]) + Expander(1 << 20).expand(tree) if isinstance(tree, bytes) else tree
    except DAMAGE:
        return tree


@cache
def genuine():
    script = tally_match(3, 40, late=1)
    for record in RECORDS[2:4]:
        script.append(record)
    script.reseat([0, 1, 2, 3])
    script.play([None] * 20).reseat([0, 1, 3])
    with TemporaryDirectory() as folder:
        data = script.play([None] * 5).leave().record(Path(folder, "replay")).read_bytes()
    header, parts = Header(script.events[0].charter, "mesh"), []
    for frame in list(read_frames(BytesIO(data)))[1:]:
        if frame.kind == Kind.BLOCK:
            parts.append(
                (frame.kind, msgspec.msgpack.encode(with_sections_open(msgspec.msgpack.decode(frame.body))))
            )
        elif frame.kind == Kind.CHECKPOINT:
            parts.append((frame.kind, Expander(1 << 20).expand(frame.body, header.quotable)))
    verdict = verify_file(BytesIO(assemble(msgspec.msgpack.encode(header), parts)), TALLY, None)
    assert verdict.valid and verdict.ticks == 65, verdict
    return msgspec.msgpack.encode(header), parts, data, verdict


def assemble(header, parts):
    frames = [(Kind.HEADER, header), *parts]
    return PREAMBLE + b"".join(
        frame_bytes(kind, body if kind == Kind.BLOCK else bytes([STORED]) + body) for kind, body in frames
    )


def tampered(dice):
    header, parts, data, _ = genuine()
    if dice.one_in(12):
        return dice.bend_bytes(data)
    parts = list(parts)
    for _ in range(1 + dice.below(2)):
        place = dice.pick([0, 0, 0, *range(len(parts))])
        parts[place] = (parts[place][0], dice.bend_packed(parts[place][1]))
    return assemble(dice.bend_packed(header) if dice.one_in(12) else header, parts)


def self_signed(dice):
    """One who plays alone can sign anything."""
    schema = (
        dice.bend_json(TALLY.schema_json).decode(errors="replace") if dice.one_in(8) else TALLY.schema_json
    )
    script, file = Script(1, late=1, tick_rate=dice.pick([60, 60, 1, 0]), schema=schema), BytesIO()
    for _ in range(dice.below(6)):
        record = dice.pick([RECORDS[0], *RECORDS])
        record = dice.bend_struct(record) if dice.one_in(2) else record
        if script.stream.tick_rate or not isinstance(record, TickRecord):
            script.append(record)
    script.checkpoint()
    writer, signer = Writer(file, Header(script.events[0].charter, "mesh", packed=True)), script.identities[0]
    writer.rows(pack_rows([final.record for final in script.finals]))
    writer.checkpoint(script.events[-1].checkpoint)
    end = End(signer.public, "left", None, {signer.public: "Al"}, b"[1,2.5]", dice.pick([None, 0]))
    writer.end(dice.bend_struct(end) if dice.one_in(2) else end, signer)
    return file.getvalue()


def replays(dice):
    is_tampered = dice.one_in(2)
    data = tampered(dice) if is_tampered else self_signed(dice)
    verdict = verify_file(BytesIO(data), TALLY if dice.one_in(2) else None, None)
    msgspec.json.encode(verdict)
    if is_tampered and verdict.valid and verdict.ticks == genuine()[3].ticks:
        assert verdict.hash == genuine()[3].hash
