"""Checks a relay's whole log, with every player's signature on every input, which a replay leaves out."""

import gzip
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import msgspec

from meshnode.relayfallback.chain.follower import Follower
from meshnode.relayfallback.chain.links import MALFORMED, Link, decode_extras, decode_link
from meshnode.relayfallback.chain.store import Log
from meshnode.relayfallback.chain.verifier import ChainError
from meshnode.ticks.notices import Ended, GameEvent
from meshnode.ticks.rules import InputRules
from meshnode.trust.checkpoint import Charter

MAGIC = b"meshnode chain log 1\n"
MAX_ENTRY_BYTES = 4 << 20


def export_log(log: Log, path: Path | str) -> None:
    """Write a new gzip file: `MAGIC`, then the charter and each link behind its length (u32)."""
    if log.charter is None:
        raise ValueError("the relay has no log of that match")
    with gzip.open(path, "xb", compresslevel=1) as file:  # signatures do not shrink
        file.write(MAGIC)
        for entry in chain([log.charter], log.read()):
            file.write(len(entry).to_bytes(4, "little") + entry)


def read_log(path: Path | str) -> tuple[Charter, Iterator[bytes]]:
    """An exported log, not yet checked. The links are read as they are asked for."""
    entries = _entries(path)
    try:
        return msgspec.msgpack.decode(next(entries, b""), type=Charter), entries
    except (msgspec.DecodeError, RecursionError):
        raise ChainError(f"{path} does not start with a charter") from None


def _entries(path: Path | str) -> Iterator[bytes]:
    try:
        with gzip.open(path) as file:
            if file.read(len(MAGIC)) != MAGIC:
                raise ChainError(f"{path} is not a chain log that this release can read")
            while prefix := file.read(4):
                length = int.from_bytes(prefix, "little")
                if length > MAX_ENTRY_BYTES:
                    raise ChainError(f"{path} is damaged: it holds an entry of {length} bytes")
                yield file.read(length)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ChainError(f"{path} is damaged, or not a chain log: {error}") from None


def audit(charter: Charter, links: Iterable[bytes], rules: InputRules) -> Iterator[GameEvent]:
    """What a spectator was given, then `Ended` if the log is whole. Raises TrustError at the first fault."""
    charter.verify()
    follower = Follower(charter.genesis, rules)
    tip, decoded = follower.tip, map(_decode, links)
    for link in decoded:
        header, extras = follower.verifier.open(link)
        if extras.position < tip.position:
            raise ChainError(f"{header.name} is in the log twice")
        if extras.position > tip.position:
            is_tick = link.inputs is not None and link.number > tip.ticks
            absent = f"tick {tip.ticks}" if is_tick else f"the link at position {tip.position}"
            if any(_position(later) == tip.position for later in decoded):
                raise ChainError(f"{absent} was reordered: it comes after {header.name}")
            raise ChainError(f"{absent} was deleted: the log goes on with {header.name}")
        yield from follower.follow(link, header, extras)
        follower.ledger.problems.clear()
    if tip.end is not None:
        yield Ended(tip.end, tip.ticks - 1 if tip.ticks else None)


def _decode(encoded: bytes) -> Link:
    try:
        return decode_link(encoded)
    except MALFORMED as error:
        raise ChainError(f"the log holds something that is not a link: {error}") from None


def _position(link: Link) -> int | None:
    try:
        return decode_extras(link.extras).position
    except MALFORMED:
        return None
