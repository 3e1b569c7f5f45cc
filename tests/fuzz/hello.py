"""An admitted peer signs near misses of hello packets. A node must keep its link to a third."""

from meshnode.net import hello as packets
from meshnode.trust.identity import Identity
from tests.net.wire import MS, Wire

IDENTITIES = [Identity(bytes([number]) * 32) for number in (1, 2, 3)]


def bend(dice, packet, cheat, victim):
    message = packets.decode(packet) if packet.startswith(packets.HELLO) else None
    if message is None or dice.one_in(4):
        return packet[: packets.TAG_BYTES] + dice.bend_packed(packet[packets.TAG_BYTES :])
    message = dice.bend_struct(message)
    if isinstance(message, packets.Card):
        message.signature = cheat.identity.sign(packets.card_digest(message.certificate))
    elif isinstance(message, packets.Dial):
        message.signature = cheat.identity.sign(packets.dial_digest(victim.engine.certificate, message))
    return packets.encode(message)


def hello(dice):
    wire, engine = Wire(), dice.pick(["qh3", "qh3", "qh3", "aioquic"])
    first = dice.below(2)
    victim, cheat = wire.host(engine, IDENTITIES[first]), wire.host("qh3", IDENTITIES[1 - first])
    friend, put = wire.host("qh3", IDENTITIES[2]), wire.put

    def put_bent(packet, source, to):
        is_bent = source == cheat.address and dice.one_in(2)
        put(bend(dice, packet, cheat, victim) if is_bent else packet, source, to)

    wire.put = put_bent
    wire.introduce(victim, friend)
    wire.introduce(victim, cheat)
    for _ in range(6):
        cheat.endpoint.remove_peer(victim.key)
        wire.introduce(victim, cheat)
        wire.run(15 * MS)
    wire.run_until(lambda: wire.linked(victim, friend))
    friend.endpoint.send(victim.key, b"still here")
    wire.run_until(lambda: b"still here" in victim.frames)
