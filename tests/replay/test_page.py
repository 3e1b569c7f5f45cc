import pytest
from playwright.async_api import expect

from meshnode.replay.upload import upload
from tests.clients.chromium import new_page
from tests.replay.matches import TALLY_PATH, tally_match

MARKUP = """<img src=x onerror="window.ran=1">&amp;</script>"""


@pytest.fixture
async def page():
    async with new_page(reduced_motion="reduce") as page:  # so that it starts paused
        yield page


async def color_at(page, x, y):
    return await page.locator("canvas").evaluate(
        """(canvas, [x, y]) => {
            const scale = canvas.width / 640;
            const [r, g, b] = canvas.getContext("2d").getImageData(x * scale, y * scale, 1, 1).data;
            return r << 16 | g << 8 | b;
        }""",
        [x, y],
    )


async def test_from_the_list_to_playing_pausing_and_seeking(tmp_path, start_service, page):
    script, url = tally_match(ticks=3600, name=MARKUP).leave(), start_service(TALLY_PATH)
    names = {script.identities[1].public: MARKUP}
    await upload(url, script.record(tmp_path / "r", claim=script.score(), names=names))
    await page.goto(url)
    await expect(page.locator("tbody td").nth(0)).to_have_text(str(script.score()))
    await expect(page.locator("tbody td").nth(2)).to_have_text(f"Player 0, {MARKUP}")
    assert await page.locator("img").count() == 0
    await page.get_by_text("Watch").click()

    tick = page.locator("#tick")
    await expect(tick).to_have_text("Start")
    for selector, text in {"h1": MARKUP, "#badge": "Verified", "li:last-child .name": MARKUP}.items():
        await expect(page.locator(selector)).to_have_text(text)
    await expect(page.locator("#claimed, #reached")).to_have_text([str(script.score())] * 2)
    assert await page.locator("img").count() == 0

    await page.locator("#seek").fill("1800")
    await expect(tick).to_have_text("Tick 1799")
    await expect(page.locator("#now")).to_have_text(f"Score: {script.score(ticks=1800)}")
    places = [(50, 50), (320, 180), (500, 300), (620, 100)]
    assert [await color_at(page, *place) for place in places] == [1800, 0xFF0000, 0x00FF00, 0x101418]
    await page.keyboard.press("ArrowLeft")
    await expect(tick).to_have_text("Tick 1798")

    await page.locator("#speed").select_option("0.25")
    await page.get_by_role("button", name="Play").click()
    await expect(tick).not_to_have_text("Tick 1798")
    await page.get_by_role("button", name="Pause").click()
    some_frames = "async () => { for (let i = 0; i < 5; i++) await new Promise(requestAnimationFrame) }"
    await page.evaluate(some_frames)
    paused_at = await page.locator("#seek").input_value()
    await page.evaluate(some_frames)
    assert await page.locator("#seek").input_value() == paused_at

    await page.locator("#speed").select_option("16")
    await page.get_by_role("button", name="Play").click()
    await expect(page.locator("#time")).to_have_text("1:00 / 1:00")
    await expect(page.locator("#play")).to_have_text("Play")
    assert await color_at(page, 50, 50) == 3600


async def test_view_shows_a_wrong_claim_against_the_true_score(tmp_path, start_server, page):
    script = tally_match().leave()
    url = start_server(
        "view", script.record(tmp_path / "r", claim=MARKUP), "--game", TALLY_PATH, "--no-browser"
    )
    await page.goto(url)
    await expect(page.locator("#tick")).to_have_text("Start")
    await expect(page.locator("#badge, #claimed, #reached")).to_have_text(
        ["Rejected", MARKUP, str(script.score())]
    )
    assert await page.locator("img").count() == 0
    root = url.partition("/replays")[0]
    assert (await page.request.get(f"{root}/scores")).status == 404
    assert (await page.request.post(f"{root}/replays")).status == 404
