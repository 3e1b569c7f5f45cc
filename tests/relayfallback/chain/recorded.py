"""The matches of the published vectors, and the means to rewrite them as a cheating relay would."""

import json
from pathlib import Path

import msgspec

from meshnode.inputs import rules_for
from meshnode.relayfallback.chain.audit import audit
from meshnode.relayfallback.chain.links import decode_extras, decode_link, encode, sign_link
from meshnode.trust.checkpoint import Charter
from meshnode.trust.identity import Identity
from meshnode.trust.terms import Genesis

VECTORS = json.loads((Path(__file__).parents[3] / "clients/vectors.json").read_bytes())["chain"]


class Recorded:
    def __init__(self, name="ticks"):
        self.vectors = vectors = VECTORS[name]
        self.relay = Identity(bytes.fromhex(vectors["relay_secret"]))
        self.players = [Identity(bytes.fromhex(secret)) for secret in vectors["player_secrets"]]
        self.genesis = msgspec.msgpack.decode(bytes.fromhex(vectors["genesis"]), type=Genesis)
        self.session = self.genesis.session_id
        self.charter = Charter(self.genesis, tuple(map(bytes.fromhex, vectors["signatures"])))
        self.rules = rules_for(self.genesis.terms.settings.schema)
        self.links = [decode_link(bytes.fromhex(entry["link"])) for entry in vectors["links"]]

    def position(self, tick):
        return self.find(lambda link, _: link.inputs is not None and link.number == tick)

    def find(self, fits):
        return next(at for at, link in enumerate(self.links) if fits(link, decode_extras(link.extras)))

    def resigned(self, position, *, inputs=None, session=None, previous=None, **extras):
        """Another version of a link, with the relay's true signature."""
        link = self.links[position]
        changed = msgspec.structs.replace(decode_extras(link.extras), **extras)
        inputs = link.inputs if inputs is None else inputs
        return sign_link(
            self.relay, session or self.session, link.number, inputs, changed, previous or link.previous
        )

    def audit(self, links=None):
        return list(audit(self.charter, map(encode, self.links if links is None else links), self.rules))
