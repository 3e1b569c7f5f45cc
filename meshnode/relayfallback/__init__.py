"""The relay and its clients: lobbies, hole punching, carried packets and the signed chain."""
