"""Links between nodes: one UDP socket, QUIC connections, hole punching and LAN discovery."""
