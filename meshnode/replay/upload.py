"""Sending a recording to a score service."""

from os import PathLike
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from meshnode.replay import ReplayError
from meshnode.replay.scores import Claim, show

TIMEOUT_SECONDS = 300
CONNECT_SECONDS = 15
_MAX_ANSWER_BYTES = 1 << 20


class _Answer(Struct):
    id: Annotated[str, Meta(pattern=r"^[0-9a-f]*\Z")] = ""
    reason: str = ""


def check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_usable = False
    if not is_usable or parts.query or parts.fragment:
        raise ReplayError(f"{url!r} is not the address of a score service, such as http://127.0.0.1:8400")


async def upload(url: str, path: str | PathLike[str], claim: Claim | None = None) -> str:
    """Returns the link to the recording's page. With no `claim`, the one in the file is checked, if any."""
    import aiohttp

    check_url(url)
    replays = url.rstrip("/") + "/replays"
    query = {"score": show(claim.score), "tick": show(claim.tick)} if claim else {}
    timeout = aiohttp.ClientTimeout(total=TIMEOUT_SECONDS, connect=CONNECT_SECONDS)
    again = "The file is kept, and `meshnode replay upload` can send it again"
    with open(path, "rb") as file:
        try:
            async with (
                aiohttp.ClientSession(timeout=timeout) as client,
                client.post(replays, params=query, data=file, allow_redirects=False) as response,
            ):
                body = b""
                while len(body) < _MAX_ANSWER_BYTES and (more := await response.content.readany()):
                    body += more
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ReplayError(f"{path}: no upload to {url}: {str(error) or 'timed out'}. {again}") from None
    try:
        answer = msgspec.json.decode(body, type=_Answer)
    except (ValueError, RecursionError):
        answer = _Answer()
    if answer.reason:
        raise ReplayError(f"{path}: {url} refused it: {answer.reason}")
    if not answer.id:
        raise ReplayError(f"{path}: {url} is not a score service (HTTP {response.status}). {again}")
    return f"{replays}/{answer.id}"
