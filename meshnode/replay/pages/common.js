// Everything from a recording reaches the page through `element` or `textContent`, so it stays text.

export const byId = (id) => document.getElementById(id);

export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

export async function getJson(url) {
  const response = await fetch(url);
  const body = await response.json();
  if (!response.ok) throw new Error(body.reason);
  return body;
}

export function duration(ticks, tickRate) {
  const seconds = tickRate ? Math.floor(ticks / tickRate) : 0;
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

export const playerName = (player) => player.name || `Player ${player.player}`;

export const isRecord = (value) => typeof value === "object" && value !== null && !Array.isArray(value);

export function scoreText(score) {
  if (score === undefined || score === null) return "–";
  const nested = (value) => (typeof value === "object" && value !== null ? `(${scoreText(value)})` : scoreText(value));
  if (Array.isArray(score)) return score.map(nested).join(", ");
  if (!isRecord(score)) return String(score);
  const field = ([name, value]) => `${name} ${isRecord(value) ? nested(value) : scoreText(value)}`;
  return Object.entries(score).map(field).join(" · ");
}
