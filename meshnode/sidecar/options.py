"""The options that `run`, `host` and `join` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

if TYPE_CHECKING:
    from meshnode.net.udp import Impairment
    from meshnode.trust.identity import Identity

Quic = Annotated[Literal["qh3", "aioquic"] | None, Option(help="The QUIC engine. [default: qh3]")]
Lag = Annotated[float, Option(min=0, max=5000, metavar="MS", help="Delay every packet sent, for testing.")]
Jitter = Annotated[float, Option(min=0, max=5000, metavar="MS", help="Add up to this much more delay.")]
Loss = Annotated[float, Option(min=0, max=0.9, metavar="SHARE", help="Drop packets sent: 0.05 is 5%.")]


@dataclass(frozen=True)
class SidecarOptions:
    key: Annotated[Path | None, Option(metavar="FILE", help="Your secret key, from `meshnode keygen`.")] = (
        None
    )
    name: Annotated[str, Option(help="Your name, shown in lobbies and replays.")] = ""
    build: Annotated[str, Option(metavar="ID", help="The game's build. Players' builds must match.")] = ""
    record: Annotated[Path | None, Option(metavar="FILE", help="Record the match as a replay.")] = None
    upload: Annotated[str | None, Option(metavar="URL", help="Send the replay to a score service.")] = None
    listen: Annotated[bool, Option("--listen", help="Serve the game on loopback TCP and WebSocket.")] = False
    attach_wait: Annotated[
        float, Option(min=0, metavar="SECONDS", help="With --listen: leave after this long with no game.")
    ] = 15
    raw_inputs: Annotated[bool, Option("--raw-inputs", help="Give inputs as payloads, not decoded.")] = False
    native_events: Annotated[bool, Option("--native-events", hidden=True)] = False  # for a Python parent
    quic: Quic = None
    lag: Lag = 0
    jitter: Jitter = 0
    loss: Loss = 0

    def identity(self) -> "Identity":
        """The key in the file, or a new one for this match."""
        from meshnode.session.keyfile import load_key
        from meshnode.trust.identity import Identity

        return load_key(self.key) if self.key else Identity()

    def impairment(self) -> "Impairment | None":
        from meshnode.net.udp import Impairment

        if not (self.lag or self.jitter or self.loss):
            return None
        return Impairment(lag_ms=self.lag, jitter_ms=self.jitter, loss=self.loss)
