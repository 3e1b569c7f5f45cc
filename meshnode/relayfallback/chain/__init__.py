"""The signed chain: a relay orders the match, and every client checks its work.

Players sign inputs and notes (`links`). The relay's `Sequencer` seals them into signed links, which
are stored (`store`) and then sent (`frames`). A `Verifier` checks each link and a `Follower` turns it
into the records that the mesh would give. `ChainClient` is a player's node; `audit` checks a whole log.
"""
