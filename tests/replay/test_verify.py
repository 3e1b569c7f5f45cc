from io import BytesIO
from types import SimpleNamespace

import pytest
from msgspec import UNSET
from msgspec.structs import replace

from meshnode.game import Game
from meshnode.replay.blocks import pack_rows
from meshnode.replay.container import End, Header, Kind, Writer, frame_bytes, read_frames
from meshnode.replay.recording import Recording
from meshnode.replay.scores import Claim
from meshnode.replay.verdict import verify, verify_file
from meshnode.ticks.notices import Checkpointed
from meshnode.ticks.records import DrawRecord, MessagesRecord, RosterRecord, TickRecord, pack_messages
from meshnode.trust.checkpoint import Checkpoint
from meshnode.trust.identity import Identity
from tests.replay.matches import TALLY, Script, tally_match


def check(data, game=None):
    return verify_file(BytesIO(data), game, None)


def frames(data):
    return list(read_frames(BytesIO(data)))


def checkpoints_of(script):
    return [event.checkpoint for event in script.events if isinstance(event, Checkpointed)]


def records_of(script):
    return [final.record for final in script.finals]


def rewrite(script, *, records=None, checkpoints=None, charter=None, signer=None):
    """A well-formed, freshly signed file, as a player could make with its own key."""
    file, signer = BytesIO(), signer or script.identities[0]
    writer = Writer(file, Header(charter or script.events[0].charter, "mesh", packed=True))
    writer.rows(pack_rows(records or records_of(script)))
    for checkpoint in checkpoints or checkpoints_of(script):
        writer.checkpoint(checkpoint)
    writer.end(End(signer.public, "left", None, {}, b"", None), signer)
    return file.getvalue()


def eventful_match():
    script = tally_match(3, 70, late=1, name="friday")
    script.append(MessagesRecord(1, 5_000, pack_messages([b"gg", b""])))
    script.append(DrawRecord(2, "loot", bytes(range(32))))
    script.reseat([0, 1, 2, 3])
    script.play([None] * 200).reseat([0, 1, 3])
    script.play([None] * 10).reseat([0, 3], handover=True)
    return script.play([None] * 10).leave()


def test_a_recording_gives_back_every_event_seed_and_hash(tmp_path):
    script = eventful_match()
    with script.record(tmp_path / "r").open("rb") as file:
        walked = list(Recording(file).walk())
    assert [each for each in walked if not isinstance(each, Checkpoint)] == script.finals
    needed = [each for each in checkpoints_of(script) if each.statement.changes_trust]
    assert [each for each in walked if isinstance(each, Checkpoint)] == needed


def test_the_verdict_says_who_vouches_for_how_much(tmp_path):
    script = eventful_match()
    verdict = verify(script.record(tmp_path / "r", names={script.identities[3].public: "Di"}), TALLY)
    assert (verdict.valid, verdict.complete, verdict.ticks) == (True, True, 290)
    assert (verdict.hash, verdict.score) == (script.finals[-1].hash.hex(), script.score())
    assert (verdict.vouched_by, verdict.recorded_by, verdict.players[3].name) == ([0, 3], 0, "Di")
    assert [each.signed_ticks for each in verdict.players] == [290, 270, 270, 290]
    assert verdict.proves.startswith("Players 0 and 3 vouch")
    assert "Player 2 signed the first 270 of 290 ticks" in verdict.proves


def test_a_single_player_is_told_what_it_does_not_prove(tmp_path):
    verdict = verify(tally_match(1).leave().record(tmp_path / "r"), TALLY)
    assert "proves only that these inputs give this score" in verdict.proves


def test_an_end_signed_by_an_outsider_is_pointed_out():
    verdict = check(rewrite(tally_match().leave(), signer=Identity()))
    assert (verdict.valid, verdict.recorded_by) == (True, None)
    assert "someone who did not play" in verdict.proves


def test_a_session_of_messages_only(tmp_path):
    script = Script(2, tick_rate=0)
    script.append(MessagesRecord(0, 1, pack_messages([b"a"])))
    script.reseat([0])
    script.append(RosterRecord((), (1,)))
    verdict = verify(script.leave().record(tmp_path / "r"))
    assert (verdict.valid, verdict.complete, verdict.ticks, verdict.hash) == (True, True, 0, None)


@pytest.mark.parametrize("is_complete", [True, False])
def test_changing_any_one_byte_is_refused(tmp_path, is_complete):
    script = tally_match(ticks=60)
    data = (script.leave() if is_complete else script).record(tmp_path / "r").read_bytes()
    assert check(data).valid
    for at in range(len(data)):
        verdict = check(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :])
        assert not verdict.valid and verdict.reason, at


def test_changing_a_byte_and_mending_its_crc_is_refused(tmp_path):
    data = tally_match(ticks=60).leave().record(tmp_path / "r", claim=5).read_bytes()
    for frame in frames(data):
        for at, byte in enumerate(frame.body):
            body = frame.body[:at] + bytes([byte ^ 1 << at % 8]) + frame.body[at + 1 :]
            verdict = check(data[: frame.start] + frame_bytes(frame.kind, body) + data[frame.stop :])
            assert not verdict.valid and verdict.reason, (frame.kind, at)


def test_a_finished_file_that_is_cut_or_extended_is_refused(tmp_path):
    data = tally_match().leave().record(tmp_path / "r").read_bytes()
    assert not any(check(data[:length]).valid for length in range(len(data)))
    assert "cut off" in check(data[:-1]).reason
    assert "added after" in check(data + b"\n").reason
    assert "out of place" in check(data + frame_bytes(Kind.BLOCK, b"")).reason


def test_a_file_in_progress_is_valid_wherever_it_stops(tmp_path):
    script = tally_match(ticks=100)
    data = script.record(tmp_path / "r").read_bytes()
    ends = [frame.stop for frame in frames(data) if frame.kind == Kind.CHECKPOINT]
    for length in [*range(frames(data)[0].stop, len(data), 13), *ends]:
        verdict, ticks = check(data[:length], TALLY), 30 * sum(end <= length for end in ends)
        assert (verdict.valid, verdict.complete, verdict.ticks) == (True, False, ticks)
        assert verdict.score == (script.score(ticks=ticks) if ticks else 0)
    assert "cut short" in verdict.proves


def test_a_player_cannot_alter_the_ticks_and_sign_again():
    script, other = tally_match().leave(), tally_match(seed=1).leave()
    records = records_of(script)
    assert check(rewrite(script)).valid

    def reason(altered):
        return check(rewrite(script, records=altered, checkpoints=checkpoints_of(script)[-1:])).reason

    def with_tick(at, **changes):
        return [*records[:at], replace(records[at], **changes), *records[at + 1 :]]

    assert (
        reason(records[:40] + records[41:])
        == "it has 99 ticks in 99 records, where the players signed 100 in 100"
    )
    assert "no checkpoint covers" in reason([*records, records[-1]])
    for altered in (
        records[:40] + records_of(other)[40:50] + records[50:],
        with_tick(7, payloads=(b"\0\1\x09", b"\0\1\x09")),
        with_tick(7, order=records[7].order[::-1]),
        with_tick(7, statuses=b"\0\1"),
        with_tick(60, span_key=bytes(16)),
    ):
        assert reason(altered) == "its first 100 ticks are not those that the players signed"


def test_signatures_of_another_match_or_too_few_are_refused():
    script, other = tally_match().leave(), tally_match(seed=1).leave()
    first, *_, last = checkpoints_of(script)
    stranger = Identity().sign(last.statement.digest)
    for checkpoints, reason in [
        (checkpoints_of(other), "from another match"),
        ([replace(last, signatures=last.signatures[:1])], "lacks a supermajority"),
        ([replace(last, signatures=last.signatures[:1] * 2)], "signature of no member"),
        ([replace(last, signatures=(last.signatures[0], stranger))], "signature of no member"),
        ([checkpoints_of(script)[1], first, last], "out of order"),
    ]:
        assert reason in check(rewrite(script, checkpoints=checkpoints)).reason
    unsigned = replace(script.events[0].charter, signatures=other.events[0].charter.signatures)
    assert "not signed by every founder" in check(rewrite(script, charter=unsigned)).reason


def test_no_change_of_roster_can_be_left_out():
    script = eventful_match()
    needed = [each for each in checkpoints_of(script) if each.statement.changes_trust]
    for omitted in needed[:-1]:
        verdict = check(rewrite(script, checkpoints=[each for each in needed if each is not omitted]))
        assert "roster's history" in verdict.reason


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (TickRecord(b"\0", (b"\0\1\x63",), (0,)), "schema does not allow"),
        (TickRecord(b"\0\0", (b"", b""), (0, 1)), "one input for each player"),
        (TickRecord(b"\7", (b"",), (0,)), "one input for each player"),
        (TickRecord(b"\0", (), (0,)), "one input for each player"),
        (MessagesRecord(0, 0, b"\xff\xff\xff\xff"), "not a batch"),
    ],
)
def test_a_lone_player_cannot_sign_what_no_node_would_give(record, reason):
    script = tally_match(1, 0)
    script.append(record)
    assert reason in check(rewrite(script.leave()), TALLY).reason


def test_a_claim_is_compared_with_the_score(tmp_path):
    script = tally_match().leave()
    score, earlier = script.score(), script.score(ticks=50)
    assert verify(script.record(tmp_path / "true", claim=score), TALLY).valid
    assert verify(script.record(tmp_path / "early", claim=earlier, claim_tick=49), TALLY).score == score
    assert verify(tmp_path / "early", TALLY).valid

    verdict = verify(script.record(tmp_path / "false", claim=score + 1), TALLY)
    assert (verdict.valid, verdict.claimed, verdict.score) == (False, score + 1, score)
    assert verdict.reason == f"the claimed score is {score + 1}, but the inputs give {score}"
    assert not verify(tmp_path / "true", TALLY, Claim(0)).valid
    assert "it has 100 ticks" in verify(tmp_path / "true", TALLY, Claim(score, 100)).reason

    unchecked = verify(tmp_path / "false")
    assert unchecked.score is UNSET and "has not been checked" in unchecked.proves


def test_a_game_that_fails_or_does_not_fit_is_named(tmp_path):
    path = tally_match().leave().record(tmp_path / "r")
    broken = Game(SimpleNamespace(init=int, step=lambda state, tick: 1 // (tick.number - 12)))
    assert "game failed at tick 12: ZeroDivisionError" in verify(path, broken).reason
    assert "SCHEMA of horse_race" in verify(path, Game.load("horse_race")).reason


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"", "empty"),
        (b'{"event":"tick"}\n', "not a meshnode recording"),
        (b"MESHPLAY\2", "format version 2"),
        (b"MESHPLAY\1\1", "stops before the start"),
    ],
)
def test_other_files_are_named_for_what_they_are(data, reason):
    assert reason in check(data).reason
