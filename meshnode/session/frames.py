"""Everything that one node says to another. A frame is a list of these parts; docs/wire.md has the layout."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from meshnode.dag.wire import WireEvent
from meshnode.gossip.parity import Parity
from meshnode.gossip.repair import Have, Want
from meshnode.gossip.routes import Wishes
from meshnode.trust.checkpoint import Charter, Checkpoint, Statement
from meshnode.trust.terms import MAX_PLAYERS, Count, Digest, Member

Short = Annotated[bytes, Meta(max_length=65)]
Shorts = Annotated[tuple[Short, ...], Meta(max_length=MAX_PLAYERS)]
Instant = Annotated[int, Meta(ge=-(2**62), le=2**62)]


class Heartbeat(Struct, tag=4, array_like=True, gc=False):
    process: Short  # the start of the sender's event key, which a restart changes
    sent_ns: Instant  # on the sender's own clock
    echo_ns: Instant | None  # the `sent_ns` of the last heartbeat that it got from the receiver
    held_ns: Instant  # how long ago that was
    start_ns: Instant | None  # when the session started on its clock, if it is a member
    session: Short  # the start of the session id; empty before the start
    epoch: Count
    logged: Count  # the position of its newest checkpoint
    lineage: Short  # the start of it; before the start, of a hash of the sender's view of the barrier


class Founding(Struct, tag=5, array_like=True, gc=False):
    """The sender's view of the start barrier, by seat. Empty entries are unknown."""

    terms: Shorts  # a short hash of each setting, so that a difference can be named
    event_keys: Shorts
    signatures: Shorts  # of the genesis that these event keys make


class Vote(Struct, tag=6, array_like=True, gc=False):
    """A member's signature on a statement, which the receiver works out for itself."""

    digest: Digest
    signature: Short
    closes: bool  # then it is passed on to those who have no link to its signer


class Proposal(Struct, tag=7, array_like=True, gc=False):
    """A stalled or restarted member says that it is here, and which closing it would sign."""

    where: Digest  # a hash of the lineage and the epoch
    member: Member
    counter: Count
    frozen: bool
    statement: Statement | None
    vote: Short  # its signature on `statement`, once it has frozen for it
    signature: Short  # on all the above


class Fetch(Struct, tag=8, array_like=True, gc=False):
    """Asks for the stream from a position on. With nothing new, the answer waits for the next checkpoint."""

    epoch: Count
    lineage: Digest
    position: Count
    takes_snapshot: bool
    needs_state: bool


class Segment(Struct, array_like=True, gc=False):
    first: Count  # the position of its first record
    records: list[bytes]
    checkpoint: Checkpoint | None  # at the end of the records, or a closing before it


class Chunk(Struct, tag=9, array_like=True, gc=False):
    segments: list[Segment]
    state: bytes = b""  # what the sender's newest epoch started from


class Shortcut(Struct, tag=10, array_like=True, gc=False):
    """Starts a joiner at a snapshot: the roster's history, then a checkpoint that claims the snapshot."""

    checkpoints: list[Checkpoint]
    data: bytes


class Welcome(Struct, tag=11, array_like=True, gc=False):
    charter: Charter


class Ticket(Struct, tag=12, array_like=True, gc=False):
    """Asks the members for a seat in the next epoch."""

    epoch: Count
    event_key: Digest
    signature: Short


Part = (
    WireEvent
    | Have
    | Want
    | Wishes
    | Parity
    | Heartbeat
    | Founding
    | Vote
    | Proposal
    | Fetch
    | Chunk
    | Shortcut
    | Welcome
    | Ticket
)

decode_frame = msgspec.msgpack.Decoder(Annotated[list[Part], Meta(max_length=15)]).decode
