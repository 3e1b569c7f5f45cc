"""A relay's URL: `ws://HOST:PORT/KEY`. Nodes use the same host and port for UDP, and pin the key."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

from meshnode.net.address import format_address
from meshnode.relayfallback.codes import parse_prefix, prefix_of

_DEFAULT_PORTS = {"ws": 80, "wss": 443}


class RelayUrl(NamedTuple):
    scheme: str
    host: str
    port: int
    key: bytes
    prefix: str = ""  # of every code that this relay gives

    @classmethod
    def parse(cls, text: str) -> "RelayUrl":
        """Raises ValueError."""
        try:
            parts = urlsplit(text.strip())
            if parts.scheme not in _DEFAULT_PORTS or not parts.hostname:
                raise ValueError("it must start with ws://HOST or wss://HOST")
            if not re.fullmatch("0[23][0-9a-fA-F]{64}", key := parts.path.strip("/")):
                raise ValueError("it must end with the relay's key, 66 hex digits")
            prefix = parse_prefix(parse_qs(parts.query).get("prefix", [""])[0])
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
        except ValueError as error:
            advice = "use the whole URL that `meshnode relay` printed"
            raise ValueError(f"{text!r:.200} is not a relay's URL: {error}; {advice}") from None
        return cls(parts.scheme, parts.hostname, port, bytes.fromhex(key), prefix)

    @property
    def place(self) -> str:
        return format_address((self.host, self.port))

    @property
    def tunnel(self) -> str:
        return f"{self.scheme}://{self.place}/{self.key.hex()}/tunnel"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.place}/{self.key.hex()}" + (
            f"?prefix={self.prefix}" if self.prefix else ""
        )


def parse_relays(texts: Iterable[str]) -> list[RelayUrl]:
    """Raises ValueError."""
    urls = list(dict.fromkeys(map(RelayUrl.parse, texts)))
    if len({url.prefix for url in urls}) < len(urls):
        raise ValueError("several relays can share players only if each has its own --code-prefix")
    return urls


def relay_for(code: str, urls: Sequence[RelayUrl]) -> RelayUrl:
    """The relay that gave a code. Raises ValueError."""
    for url in urls:
        if url.prefix == prefix_of(code) or len(urls) == 1:
            return url
    raise ValueError(f"none of these relays gives codes like {code}")
