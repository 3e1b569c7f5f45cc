"""Finds a lobby's host on the local network, by multicast DNS.

An advertisement does not hold the code. It holds a slow hash of the code and the host's key, so a joiner
recognises the right host, and gives the code to no other.
"""

import asyncio
import contextlib
import hashlib
import ipaddress
import os
from collections.abc import AsyncIterator, Sequence

from zeroconf import InterfaceChoice, ServiceStateChange
from zeroconf.asyncio import AsyncServiceBrowser, AsyncServiceInfo, AsyncZeroconf

from meshnode.net.address import HostPort

SERVICE = "_meshnode._udp.local."
MAX_LOBBIES_TRIED = 256


def seal(code: str, key: bytes) -> bytes:
    return hashlib.scrypt(code.encode(), salt=key, n=1 << 13, r=8, p=1, dklen=16).hex().encode()


def _zeroconf(bind_host: str) -> AsyncZeroconf:
    """On the interface that has this address, or on all."""
    is_wide = ipaddress.ip_address(bind_host).is_unspecified
    return AsyncZeroconf(InterfaceChoice.All if is_wide else [bind_host])


@contextlib.asynccontextmanager
async def advertised(
    code: str, key: bytes, addresses: Sequence[HostPort], bind_host: str
) -> AsyncIterator[None]:
    name = os.urandom(8).hex()
    service = AsyncServiceInfo(
        SERVICE,
        f"{name}.{SERVICE}",
        port=addresses[0][1],
        parsed_addresses=[host for host, _ in addresses],
        properties={"key": key.hex(), "seal": await asyncio.to_thread(seal, code, key)},
        server=f"{name}.local.",
    )
    async with _zeroconf(bind_host) as zeroconf:
        # The name is random, so the second spent in asking whether it is taken can be saved.
        await zeroconf.async_register_service(service, cooperating_responders=True)
        yield


async def find(code: str, bind_host: str) -> tuple[bytes, list[HostPort]]:
    """The key and addresses of the host with this code. Waits until there is one."""
    found: asyncio.Future[tuple[bytes, list[HostPort]]] = asyncio.get_running_loop().create_future()
    checks: dict[str, asyncio.Task[None]] = {}

    async def check(name: str) -> None:
        service = AsyncServiceInfo(SERVICE, name)
        if not await service.async_request(zeroconf.zeroconf, 3000) or not service.port:
            return
        with contextlib.suppress(ValueError):
            key = bytes.fromhex(service.decoded_properties.get("key") or "")
            if (
                service.properties.get(b"seal") == await asyncio.to_thread(seal, code, key)
                and not found.done()
            ):
                found.set_result((key, [(host, service.port) for host in service.parsed_addresses()]))

    def on_change(name: str, state_change: ServiceStateChange, **_: object) -> None:
        if (
            state_change is ServiceStateChange.Added
            and name not in checks
            and len(checks) < MAX_LOBBIES_TRIED
        ):
            checks[name] = asyncio.create_task(check(name))

    async with (
        _zeroconf(bind_host) as zeroconf,
        AsyncServiceBrowser(zeroconf.zeroconf, SERVICE, handlers=[on_change]),
    ):
        try:
            return await found
        finally:
            for each in checks.values():
                each.cancel()
