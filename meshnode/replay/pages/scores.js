import { byId, duration, element, getJson, playerName, scoreText } from "./common.js";

function row(entry) {
  const link = element("a", "", "Watch");
  link.href = `replays/${entry.id}`;
  const names = entry.players.flatMap((player) => [", ", element("bdi", "", playerName(player))]).slice(1);
  const signers = entry.players.length === 1 ? "solo" : `${entry.vouched_by.length} of ${entry.players.length}`;
  return element(
    "tr",
    "",
    element("td", "figures strong", scoreText(entry.score)),
    element("td", "", entry.name ?? entry.session.slice(0, 8)),
    element("td", "", ...names),
    element("td", "quiet", signers),
    element("td", "quiet figures", duration(entry.ticks, entry.tick_rate)),
    element("td", "", link),
  );
}

try {
  const { game, scores } = await getJson("scores");
  byId("title").textContent = game;
  document.title = `${game} · scores`;
  byId("rows").append(...scores.map(row));
  byId("notice").textContent = scores.length ? "" : `None yet. Play with --record FILE --upload ${location.href}`;
} catch (error) {
  byId("notice").textContent = `The scores could not be loaded: ${error.message}`;
}
