// The server runs the game and sends what `view` returned, in reels of frames. This only draws them.

import { byId, duration, element, getJson, isRecord, playerName, scoreText } from "./common.js";

const REELS_KEPT = 12;
const base = location.pathname;
const canvas = byId("canvas");
const seek = byId("seek");

const painters = {
  rect: (pen, { x, y, w, h }) => pen.fillRect(x, y, w, h),
  circle(pen, { x, y, r }) {
    pen.arc(x, y, Math.max(0, r), 0, 2 * Math.PI);
    pen.fill();
  },
  line(pen, { x, y, x2, y2, width }) {
    pen.lineWidth = width;
    pen.moveTo(x, y);
    pen.lineTo(x2, y2);
    pen.stroke();
  },
  text(pen, { x, y, text, size }) {
    pen.font = `${size}px system-ui, sans-serif`;
    pen.textBaseline = "top";
    pen.fillText(text, x, y);
  },
};

function paint(film, shapes) {
  const scale = (canvas.clientWidth * devicePixelRatio) / film.width;
  canvas.width = Math.round(film.width * scale);
  canvas.height = Math.round(film.height * scale);
  const pen = canvas.getContext("2d");
  pen.scale(scale, scale);
  for (const shape of [{ shape: "rect", x: 0, y: 0, w: film.width, h: film.height, color: film.background }, ...shapes]) {
    pen.fillStyle = pen.strokeStyle = shape.color;
    pen.beginPath();
    painters[shape.shape](pen, shape);
  }
}

function tell(message) {
  byId("notice").textContent = message;
}

function showScore(target, score) {
  const line = ([name, value]) => element("p", "", element("span", "quiet", `${name} `), scoreText(value));
  target.append(...(isRecord(score) ? Object.entries(score).map(line) : [scoreText(score)]));
  target.classList.toggle("large", !isRecord(score) && scoreText(score).length <= 8);
}

function showVerdict(verdict) {
  const [label, tone] = !verdict.valid ? ["Rejected", "bad"] : verdict.complete ? ["Verified", "good"] : ["Verified, cut short", "partial"];
  Object.assign(byId("badge"), { textContent: label, className: `badge ${tone}`, hidden: false });
  byId("home").hidden = !verdict.has_scores;
  byId("game").textContent = verdict.game;
  byId("title").textContent = verdict.name || "Replay";
  document.title = `${verdict.name || "Replay"} · ${verdict.game}`;
  byId("scores").classList.add(verdict.valid ? "good" : "bad");
  showScore(byId("claimed"), verdict.claimed);
  showScore(byId("reached"), verdict.score);
  if ("claimed_tick" in verdict) {
    byId("claimed-at").textContent = `at tick ${verdict.claimed_tick}`;
    byId("reached-at").textContent = `at the end, tick ${verdict.ticks - 1}`;
  }
  byId("proves").textContent = verdict.proves ?? `Rejected: ${verdict.reason}.`;

  for (const player of verdict.players) {
    const dot = element("span", "dot", player.player);
    dot.style.background = verdict.seat_colors[player.player % verdict.seat_colors.length];
    const key = element("code", "quiet", player.key.slice(0, 8));
    key.title = player.key;
    const hasSigned = verdict.vouched_by?.includes(player.player);
    const partly = player.signed_ticks ? `signed to ${duration(player.signed_ticks, verdict.tick_rate)}` : "no signature";
    const mark = element("span", hasSigned ? "signed" : "quiet", hasSigned ? "✓ signed" : partly);
    byId("players").append(element("li", "", dot, element("bdi", "name", playerName(player)), key, mark));
  }

  const recorder = verdict.players.find((player) => player.player === verdict.recorded_by);
  const facts = {
    Length: `${verdict.ticks.toLocaleString("en")} ticks at ${verdict.tick_rate} Hz`,
    "Recorded by": recorder ? playerName(recorder) : verdict.complete ? "a spectator" : "unknown",
    Ended: verdict.ended ?? "cut short",
    "Last hash": verdict.hash?.slice(0, 16) ?? "–",
  };
  for (const [name, value] of Object.entries(facts)) {
    byId("facts").append(element("dt", "quiet", name), element("dd", "", value));
  }
  Object.assign(byId("download"), { href: `${base}/file`, download: `${base.split("/").pop()}.replay` });
}

class Projector {
  position = 0; // in frames, with a fraction
  isPlaying = false;
  reels = new Map(); // by index: its frames, or null while they load
  shown = null;

  constructor(film, verdict) {
    this.film = film;
    this.verdict = verdict;
    this.last = film.frames - 1;
  }

  play(isPlaying) {
    if (isPlaying && this.position >= this.last) this.position = 0;
    this.isPlaying = isPlaying;
    byId("play").textContent = isPlaying ? "Pause" : "Play";
    if (isPlaying && this.hasFailed) this.retry();
  }

  seek(frame) {
    this.position = Math.max(0, Math.min(this.last, frame));
  }

  retry() {
    this.hasFailed = false;
    tell("");
  }

  reel(index) {
    if (!this.reels.has(index) && !this.hasFailed && index * this.film.reel_frames <= this.last) {
      if (this.reels.size >= REELS_KEPT) this.reels.delete(this.reels.keys().next().value);
      this.reels.set(index, null);
      getJson(`${base}/film/${index}`).then(
        (frames) => this.reels.has(index) && this.reels.set(index, frames),
        (error) => {
          this.reels.delete(index);
          this.hasFailed = true;
          this.play(false);
          tell(`Loading failed (${error.message}). Press Play to try again.`);
        },
      );
    }
    return this.reels.get(index);
  }

  // Time stands still while a reel loads, so nothing is skipped.
  advance(seconds) {
    const frame = Math.floor(this.position);
    const index = Math.floor(frame / this.film.reel_frames);
    const frames = this.reel(index);
    this.reel(index + 1);
    seek.value = frame;
    if (!frames) return;
    if (frame !== this.shown) this.show(frame, frames[frame % this.film.reel_frames]);
    if (!this.isPlaying) return;
    if (frame === this.last) return this.play(false);
    this.seek(this.position + (seconds * byId("speed").value * this.verdict.tick_rate) / this.film.stride);
  }

  show(frame, { shapes, score }) {
    const { ticks, tick_rate: rate } = this.verdict;
    const done = Math.min(ticks, frame * this.film.stride);
    this.shown = frame;
    paint(this.film, shapes);
    byId("time").textContent = `${duration(done, rate)} / ${duration(ticks, rate)}`;
    byId("tick").textContent = done ? `Tick ${done - 1}` : "Start";
    byId("now").textContent = score === null ? "" : `Score: ${scoreText(score)}`;
  }
}

function connectControls(projector) {
  const toggle = () => projector.play(!projector.isPlaying);
  seek.max = projector.last;
  seek.oninput = () => projector.seek(Number(seek.value));
  byId("play").onclick = toggle;
  byId("controls").disabled = false;
  new ResizeObserver(() => (projector.shown = null)).observe(canvas);
  addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (event.altKey || event.ctrlKey || event.metaKey || event.target.matches("select")) return;
    if (step) {
      projector.play(false);
      projector.seek(Math.floor(projector.position) + step);
    } else if (event.key === " " && !event.target.matches("button")) toggle();
    else return;
    event.preventDefault();
  });
}

try {
  const verdict = await getJson(`${base}/verdict`);
  showVerdict(verdict);
  const projector = new Projector(await getJson(`${base}/film`), verdict);
  tell(verdict.has_view ? "" : "This game has no view(state), so there is only its score to watch.");
  connectControls(projector);
  projector.play(!matchMedia("(prefers-reduced-motion: reduce)").matches);
  let before = performance.now();
  requestAnimationFrame(function animate(now) {
    projector.advance(Math.max(0, Math.min(0.25, (now - before) / 1000))); // a hidden tab gets no calls
    before = now;
    requestAnimationFrame(animate);
  });
} catch (error) {
  tell(`This replay cannot be shown: ${error.message}`);
}
