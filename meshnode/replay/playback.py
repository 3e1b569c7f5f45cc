"""Running a game on a recording."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from meshnode.game import Game, Runner
from meshnode.game.errors import GameError
from meshnode.game.module import describe
from meshnode.inputs import SchemaError, rules_for
from meshnode.replay import ReplayError
from meshnode.replay.recording import Recording
from meshnode.ticks.notices import Ended, GameEvent, Started
from meshnode.ticks.stream import Final, Tick
from meshnode.trust.checkpoint import Checkpoint


def playable_events(recording: Recording) -> Iterator[Final]:
    """The events, whose inputs keep to the schema. A lone player could sign a stick pushed too far."""
    try:
        clean = rules_for(recording.settings.schema).clean
    except SchemaError as error:
        raise ReplayError(f"its schema is refused: {error}") from None
    for event in recording.walk():
        if isinstance(event, Tick) and tuple(map(clean, event.record.payloads)) != event.record.payloads:
            raise ReplayError(f"tick {event.number} has an input that the schema does not allow")
        if not isinstance(event, Checkpoint):
            yield event


def as_spectated(recording: Recording) -> Iterator[GameEvent]:
    """What a spectator's node gave its game. Nothing comes until the whole file has been verified."""
    deque(playable_events(recording), maxlen=0)
    header, ticks = recording.header, recording.stream.point.ticks
    keys = dict(enumerate(recording.genesis.terms.seats))
    keys |= {seat: member.identity for seat, member in recording.players.items()}
    yield Started(header.charter, None, tuple(keys[seat] for seat in sorted(keys)), header.mode, 0)
    yield from playable_events(recording)
    yield Ended(recording.end.reason if recording.end else "cut short", ticks - 1 if ticks else None)


@contextmanager
def blaming(game: Game, recording: Recording) -> Iterator[None]:
    """Whatever the game's code raises in here becomes a ReplayError that says where."""
    try:
        yield
    except ReplayError:
        raise
    except GameError as error:
        raise ReplayError(str(error)) from error
    except (Exception, SystemExit) as error:
        where = f"at tick {recording.last_tick.number}" if recording.last_tick else "at the start"
        raise ReplayError(f"{game.name} failed {where}: {describe(error, game.path)}") from error


def steps(recording: Recording, game: Game) -> Iterator[Runner]:
    """The game at the start, and after each tick. Use it inside `blaming`."""
    runner = Runner(game, recording.genesis.terms)
    yield runner
    for event in playable_events(recording):
        if runner.feed(event):
            yield runner
