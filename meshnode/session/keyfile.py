"""A player's secret key on disk: one line, with the format's name and version, then the key in hex."""

import os
import re
from pathlib import Path

from meshnode.trust.identity import Identity

LABEL = "meshnode-secret-key-1"
MAX_FILE_BYTES = 4096


def create_key(path: Path) -> Identity:
    """Write a new key that only its owner can read. Never replaces a file, nor follows a link."""
    identity = Identity()
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        raise ValueError(f"{path}: already exists, and a key is never written over a file") from None
    with open(descriptor, "w", encoding="ascii") as file:
        file.write(f"{LABEL} {identity.secret.hex()}\n")
        file.flush()
        os.fsync(file.fileno())
    return identity


def load_key(path: Path) -> Identity:
    """No error quotes the file, which may hold a secret."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        found = re.fullmatch(rf"\s*{LABEL}\s+([0-9a-f]{{64}})\s*", file.read(MAX_FILE_BYTES), re.IGNORECASE)
    if found is None:
        raise ValueError(f"{path}: not a secret key file; `meshnode keygen FILE` makes one")
    try:
        return Identity(bytes.fromhex(found[1]))
    except ValueError:
        raise ValueError(f"{path}: the key is damaged, since it is no secp256k1 secret") from None
