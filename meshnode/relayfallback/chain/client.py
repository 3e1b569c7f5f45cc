"""A player's or spectator's node on the signed chain. It gives a game the same events as a mesh node."""

import os
from collections.abc import Callable

import msgspec

from meshnode.relayfallback.chain import frames
from meshnode.relayfallback.chain.links import MALFORMED, encode
from meshnode.relayfallback.chain.participant import Participant
from meshnode.ticks.inputclock import MAX_QUEUED_INPUTS
from meshnode.ticks.items import Input
from meshnode.ticks.notices import Ended, Started, Waiting
from meshnode.ticks.player import Player
from meshnode.ticks.rules import InputRules
from meshnode.trust.checkpoint import Charter, TrustError, founding_digest
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Genesis, Terms
from meshnode.units import MS_NS, SECOND_NS

HELLO_INTERVAL_NS = 100 * MS_NS


class ChainClient(Player):
    """An `Engine` whose only peer is the relay. It finds out whether it founds, joins or rejoins."""

    def __init__(
        self,
        terms: Terms,
        identity: Identity,
        rules: InputRules,
        *,
        spectate: bool = False,
        entropy: Callable[[int], bytes] = os.urandom,
    ) -> None:
        super().__init__(terms.settings, rules, spectate=spectate)
        self.outgoing: list[tuple[bytes, bytes]] = []
        self._terms = terms
        self._identity = identity
        self._rules = rules
        self._seed = entropy(32)
        self._hello = frames.Hello(spectate)
        self._hello_ns: int | None = None  # when it is next due
        self._heard_ns: int | None = None
        self._missing: tuple[int, ...] = ()
        self._participant: Participant | None = None
        self._has_ended = False

    def receive(self, peer: bytes, frame: bytes, now_ns: int) -> None:
        if peer != self._terms.settings.relay_key or self._has_ended:
            return
        try:
            reply = frames.decode_reply(frame)
        except MALFORMED:
            return
        self._heard_ns = now_ns
        try:
            if isinstance(reply, frames.Refusal):
                self._end(f"the relay refused: {reply.reason}")
            elif self._participant is not None:
                self._participant.receive(reply, now_ns)
                self._end(self._participant.end_reason)
            elif isinstance(reply, frames.Welcome):
                self._take_welcome(reply, now_ns)
        except TrustError as error:
            self._end(f"the relay's chain is false: {error}")

    def poll(self, now_ns: int) -> int:
        if self._has_ended:
            return now_ns + SECOND_NS
        if self._participant is None:
            return self._knock(now_ns)
        deadline_ns = self._participant.poll(now_ns)
        self.outgoing += [(self._terms.settings.relay_key, frame) for frame in self._participant.outgoing]
        self._participant.outgoing.clear()
        self._end(self._participant.end_reason)
        return deadline_ns

    def input(self, payload: bytes, tick: int | None = None) -> None:
        if self._participant is not None and self._participant.inputs.backlog >= MAX_QUEUED_INPUTS:
            raise ValueError(f"{MAX_QUEUED_INPUTS} late inputs already wait for a tick, which is the limit")
        super().input(payload, tick)

    def snapshot(self, tick: int, data: bytes) -> None:
        """Not needed here: the relay serves a joiner the whole chain."""

    def send_input(self, item: Input) -> Input:
        assert self._participant is not None
        return self._participant.sign_input(item)

    def _knock(self, now_ns: int) -> int:
        if self._heard_ns is None:
            self._heard_ns = now_ns
        if self.leaving:
            self._end("left")
        elif now_ns - self._heard_ns > self._terms.settings.stall_timeout_ms * MS_NS:
            self._end("the relay does not answer")
        if self._hello_ns is None or now_ns >= self._hello_ns:
            self._hello_ns = now_ns + HELLO_INTERVAL_NS
            self.outgoing.append((self._terms.settings.relay_key, encode(self._hello)))
        return self._hello_ns

    def _take_welcome(self, welcome: frames.Welcome, now_ns: int) -> None:
        terms, key = self._terms, self._identity.public
        try:
            genesis = msgspec.msgpack.decode(welcome.genesis, type=Genesis)
        except MALFORMED:
            raise TrustError("its genesis is malformed") from None
        if genesis != Genesis(terms, (b"",) * terms.founders, genesis.nonce):
            raise TrustError("it runs a match with other settings or players")
        if welcome.seats[: len(terms.seats)] != terms.seats:
            raise TrustError("it seats other players")
        if missing := tuple(seat for seat, signature in enumerate(welcome.signatures) if not signature):
            if key in terms.seats[: terms.founders] and not self.spectate:
                signed = frames.Hello(False, self._identity.sign(founding_digest(genesis)))
                if signed != self._hello:
                    self._hello, self._hello_ns = signed, None
            missing = tuple(
                seat for seat in missing if self.spectate or terms.seats[seat : seat + 1] != (key,)
            )
            if missing and missing != self._missing:
                self._missing = missing
                self.events.append(Waiting(missing))
        elif self.spectate or key in welcome.seats:
            charter = Charter(genesis, welcome.signatures)
            charter.verify()
            seat = None if self.spectate else welcome.seats.index(key)
            self.events.append(Started(charter, seat, welcome.seats, "relay", self.input_delay))
            self._participant = Participant(
                self, genesis, self._identity, self._rules, seat, self._seed, welcome.position, now_ns
            )

    def _end(self, reason: str | None) -> None:
        if reason is not None and not self._has_ended:
            self._has_ended = True
            self.events.append(Ended(reason, self._participant.last_tick if self._participant else None))
