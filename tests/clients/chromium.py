"""Headless Chromium that can reach only loopback."""

from contextlib import asynccontextmanager

from playwright.async_api import async_playwright, expect

from tests.clients.toolchains import tool

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 90_000

expect.set_options(timeout=PATIENCE_MS)


@asynccontextmanager
async def new_page(**options):
    """Fails the test if a script throws."""
    program = tool("chromium", "chromium-browser", "google-chrome")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=OFFLINE)
        page, errors = await browser.new_page(**options), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: errors.append(error))
        yield page
        await browser.close()
    assert not errors
