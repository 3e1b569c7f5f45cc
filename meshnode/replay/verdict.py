"""What a recording proves, and on whose word."""

from os import PathLike
from typing import Any, BinaryIO

from msgspec import UNSET, Struct

from meshnode.game import Game
from meshnode.replay import ReplayError
from meshnode.replay.playback import blaming, steps
from meshnode.replay.recording import Recording
from meshnode.replay.scores import Claim, show


class Player(Struct):
    player: int
    key: str
    name: str  # as the recorder knew it; no other player has signed this
    signed_ticks: int  # how many of the ticks this player vouches for, from the first


class Verdict(Struct, omit_defaults=True):
    valid: bool
    complete: bool  # it has its signed end
    ticks: int
    hash: str | None  # the last tick's
    reason: str = ""  # why it is not valid
    score: Any = UNSET  # after the last tick
    claimed: Any = UNSET
    claimed_tick: int | None = None
    proves: str = ""
    vouched_by: list[int] = []  # the players who signed the last checkpoint
    recorded_by: int | None = None  # None if a spectator signed the end, or nobody did
    ended: str = ""
    players: list[Player] = []
    session: str = ""
    name: str = ""
    tick_rate: int | None = None


def refusal(reason: str) -> Verdict:
    return Verdict(valid=False, complete=False, ticks=0, hash=None, reason=reason)


def verify(path: str | PathLike[str], game: Game | None = None, claim: Claim | None = None) -> Verdict:
    """Check a recording. With a game, also score it, and compare `claim` or else the claim in the file."""
    with open(path, "rb") as file:
        return verify_file(file, game, claim)


def verify_file(
    file: BinaryIO, game: Game | None, claim: Claim | None, max_unpacked_bytes: int | None = None
) -> Verdict:
    try:
        recording = Recording(file, max_unpacked_bytes)
        claim = claim or recording.claim
        if game is None:
            recording.check()
        score, objection = (UNSET, "") if game is None else _play(recording, game, claim)
    except ReplayError as error:
        return refusal(str(error))
    verdict = summarize(recording, claim)
    verdict.score, verdict.valid, verdict.reason = score, not objection, objection
    verdict.proves = _what_it_proves(verdict) if verdict.valid else ""
    return verdict


def summarize(recording: Recording, claim: Claim | None) -> Verdict:
    """Of a recording that has been walked."""
    end, last_tick, settings = recording.end, recording.last_tick, recording.settings
    members = sorted(recording.players.values(), key=lambda member: member.seat)
    names = end.names if end else {}
    return Verdict(
        valid=True,
        complete=end is not None,
        ticks=recording.stream.point.ticks,
        hash=last_tick.hash.hex() if last_tick else None,
        claimed=claim.score if claim else UNSET,
        claimed_tick=claim.tick if claim else None,
        vouched_by=[member.seat for member in recording.vouchers],
        recorded_by=next((each.seat for each in members if end and each.identity == end.recorder), None),
        ended=end.reason if end else "",
        players=[
            Player(
                each.seat,
                each.identity.hex(),
                names.get(each.identity, ""),
                recording.signed_ticks.get(each.identity, 0),
            )
            for each in members
        ],
        session=recording.genesis.session_id.hex(),
        name=settings.name,
        tick_rate=settings.tick_rate,
    )


def _play(recording: Recording, game: Game, claim: Claim | None) -> tuple[Any, str]:
    """Walk the recording with the game. Returns the final score, and any objection to it or to the claim."""
    reached, claimed_tick = UNSET, claim.tick if claim else None
    try:
        with blaming(game, recording):
            for runner in steps(recording, game):
                if runner.tick == claimed_tick:
                    reached = game.score(runner.state)
            score = game.score(runner.state)
    except ReplayError as error:
        recording.check()  # if the file is false, that is the reason, whatever the game made of it
        return UNSET, str(error)
    if claimed_tick is None:
        reached = score
    if reached is UNSET:
        return score, f"the score is claimed for tick {claimed_tick}, and it has {runner.tick + 1} ticks"
    if claim is not None and claim.score != reached:
        return score, f"the claimed score is {show(claim.score)}, but the inputs give {show(reached)}"
    return score, ""


def _what_it_proves(verdict: Verdict) -> str:
    signers = verdict.vouched_by
    outcome = "this result" if verdict.score is UNSET else "this score"
    if not signers:
        return "Nothing yet: it stops before its first checkpoint."
    if len({each.key for each in verdict.players}) == 1:
        sentences = [
            f"A single-player recording proves only that these inputs give {outcome}.",
            "It does not prove who or what made them, or that its randomness was not picked.",
        ]
    else:
        vouch = "vouches" if len(signers) == 1 else "vouch"
        sentences = [f"{_name_all(signers).capitalize()} {vouch} for these inputs, and so for {outcome}."]
        sentences += [
            f"Player {each.player} signed the first {each.signed_ticks} of {verdict.ticks} ticks."
            for each in verdict.players
            if each.player not in signers and each.signed_ticks
        ]
    if not verdict.complete:
        sentences.append("It was cut short, so the match may have gone on.")
    elif verdict.recorded_by is None:
        sentences.append("Its end was chosen by someone who did not play, so the match may have gone on.")
    if verdict.claimed is not UNSET and verdict.score is UNSET:
        sentences.append("The claimed score has not been checked: that needs the game.")
    return " ".join(sentences)


def _name_all(seats: list[int]) -> str:
    *others, last = map(str, seats)
    return f"players {', '.join(others)} and {last}" if others else f"player {last}"
