"""The signed chain, with a player or a relay that signs near misses."""

from meshnode.relayfallback.chain import frames, links
from meshnode.sim.chain import ChainMatch
from tests.fuzz import matches

CHEAT = 2


def bend_request(match, dice, frame):
    request, identity = frames.decode_request(frame), match.identities[CHEAT]
    session = match[CHEAT].started.charter.genesis.session_id
    if isinstance(request, frames.Inputs):
        for index, message in enumerate(request.messages):
            tick = max(0, links.input_tick(message) + dice.pick([0, 0, 0, 1, -1, 25, 2**31]))
            body = message[6:-65]
            body = dice.pick([dice.bend_bytes(body), dice.take(1) + body[1:] + matches.random_payload(dice)])
            request.messages[index] = links.sign_input(identity, session, tick, body)
    elif isinstance(request, frames.Submit):
        batch = links.read_note(request.note)
        header = links.Header(True, 0, bytes(32), links.NO_SIGNATURE, links.NO_SIGNATURE)
        extra = [links.Share(dice.take(4).ljust(links.SHARE_BYTES, b"\0")), header]
        batch.items[0] = dice.pick([*matches.game_items(dice, match[CHEAT].tick), *extra])
        encoded = dice.bend_packed(links.encode(batch)) if dice.one_in(2) else links.encode(batch)
        request.note = links.Note(encoded, identity.sign(links.note_digest(session, encoded)))
    elif isinstance(request, frames.Vouch):
        request = dice.bend_struct(request)
        request.signature = identity.sign(request.statement.digest)
    else:
        return dice.bend_packed(frame)
    return dice.bend_packed(links.encode(request)) if dice.one_in(8) else links.encode(request)


def bend_reply(match, dice, frame):
    reply = frames.decode_reply(frame)
    if not isinstance(reply, frames.Links) or not reply.links:
        return dice.bend_packed(frame)
    link = dice.bend_struct(reply.links[0]) if dice.one_in(3) else reply.links[0]
    link.extras = dice.bend_packed(link.extras)
    session = match[0].started.charter.genesis.session_id
    link.signature = match.relay_identity.sign(link.header().digest(session))
    return links.encode(frames.Links([link]))


def chain(dice):
    relay_lies = dice.one_in(3)
    match = ChainMatch(3, late_players=1, **matches.settings(dice))
    matches.show_as_lines(match[0])
    match.run_until(lambda: all(player.started for player in match))
    send = match.network.send

    def send_bent(sender, to, frame):
        if relay_lies and sender is match.relay_host and dice.one_in(12):
            frame = bend_reply(match, dice, frame)
        elif not relay_lies and sender is match.hosts[CHEAT] and dice.one_in(2):
            frame = bend_request(match, dice, frame)
        send(sender, to, frame)

    match.network.send = send_bent
    match.every(0.1, lambda: match[CHEAT].ended or match[CHEAT].send(b"chatter"))
    match.run_for(0.8)
    matches.show_as_lines(match.join(3))
    if dice.one_in(4):
        match.restart_relay()
    match.run_for(0.8)
    if relay_lies:  # then clients may end, but never crash
        return
    if match.terms.settings.late == "wait":
        match.kill(CHEAT)
    matches.assert_play_goes_on(match, [0, 1, 3])
    assert match.audit()
