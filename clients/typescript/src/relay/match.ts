/** A client from the start of its match to the end: it follows the chain, and says its part. No I/O. */

import { type Event, fromBase64, type Op } from "../protocol.js";
import { Clock, MAX_INPUT_DELAY_TICKS } from "./clock.js";
import { type Bytes, concat, EMPTY, equal, type Identity, littleEndian } from "./crypto.js";
import { Follower } from "./follower.js";
import {
  ChainError,
  type Genesis,
  type Item,
  ItemKind,
  type Link,
  readInput,
  type WireLink,
} from "./formats.js";
import { Inputs } from "./inputs.js";
import { Notes } from "./notes.js";
import { statementDigest } from "./verifier.js";

export enum Frame {
  Hello = 0,
  Sync = 1,
  Inputs = 2,
  Submit = 3,
  Vouch = 4,
  Welcome = 8,
  Head = 9,
  Links = 10,
  Previews = 11,
  Refusal = 12,
}
export type Reply =
  | [Frame.Welcome, genesis: Bytes, signatures: Bytes[], seats: Bytes[], position: number]
  | [Frame.Head, position: number, sentNs: number, timeNs: number, typicalRttMs: number, silent: number[]]
  | [Frame.Links, links: WireLink[]]
  | [Frame.Previews, messages: Bytes[]]
  | [Frame.Refusal, reason: string];

const [WATCH, PLAY, LEAVE] = [0, 1, 2];
const HEARTBEAT_MS = 200;
const RESEND_MS = 1000;
const SLOWEST_BYTES_PER_MS = 100;
const STALLED_AFTER_MS = 1000;
const STATUS_INTERVAL_MS = 1000;
const COMPARE_INTERVAL_MS = 5000;
const LEAVE_FLUSH_MS = 2500;
const LEAVE_LIMIT_MS = 6000;
const SLICE_MS = 8; // of checking links, before the page gets a turn
const MAX_WAITING_LINKS = 16_384;
const MAX_MESSAGE_BYTES = 1 << 20;
const MAX_LABEL_CHARS = 256;
const EVERYTHING = 2 ** 32 - 1;

export interface Outlet {
  emit(event: Event): void;
  transmit(frame: unknown[]): void;
}

export class Match {
  readonly #follower: Follower;
  readonly #clock: Clock;
  readonly #inputs: Inputs;
  readonly #notes: Notes;
  readonly #seed = crypto.getRandomValues(new Uint8Array(32));
  readonly #waiting: WireLink[] = [];
  #head: number;
  #wish: number;
  #silent: number[] = [];
  #seededTick = -1;
  #sharedRound = -1;
  #comparedRecords = 0;
  #announcedSendMs: number | null = null;
  #servedMs = performance.now();
  #leavingMs: number | null = null;
  #endReason: string | null = null;
  readonly #nextMs = { sync: 0, resend: 0, status: 0, compare: 0 };

  /** `backlog` is how many links came before this client. It says nothing until it has them. */
  constructor(
    private readonly genesis: Genesis,
    private readonly identity: Identity,
    private readonly seat: number | null,
    private readonly backlog: number,
    private readonly outlet: Outlet,
  ) {
    const { session, settings } = genesis;
    this.#follower = new Follower(genesis, outlet.emit);
    this.#clock = new Clock(settings.tick_rate, settings.input_delay);
    this.#inputs = new Inputs(identity, session, this.#follower.rules, settings.tick_rate);
    this.#notes = new Notes(identity, session, settings.window_kib << 10);
    this.#head = backlog;
    this.#wish = seat === null ? WATCH : PLAY;
  }

  get lastTick(): number | null {
    const { ticks } = this.#follower.verifier;
    return ticks ? ticks - 1 : null;
  }

  /** Throws if the op is wrong. */
  obey(op: Op): void {
    if (op.op === "leave") this.#leavingMs ??= performance.now();
    else if (this.seat === null) throw new Error("a spectator only watches");
    else if (op.op === "input") this.#inputs.give(this.#follower.rules.encode(op), op.tick);
    else if (op.op === "input_delay") this.#clock.wantedDelay = checkedDelay(op.ticks);
    else if (this.#notes.isFull) throw new Error("16 MiB already wait to be ordered, which is the limit");
    else if (op.op !== "snapshot") this.#notes.add(itemOf(op)); // the relay serves a joiner the whole chain
  }

  receive(reply: Reply): void {
    const { verifier, stream } = this.#follower;
    if (reply[0] === Frame.Links && this.#waiting.length < MAX_WAITING_LINKS) {
      this.#waiting.push(...reply[1]);
    } else if (reply[0] === Frame.Head) {
      const [, position, sentNs, timeNs, typicalRttMs, silent] = reply;
      if (!this.#clock.isSet) this.#nextMs.sync = 0; // tick 0 waits for every founder's round trip
      this.#clock.hear(sentNs / 1e6, timeNs / 1e6, performance.now(), typicalRttMs);
      [this.#head, this.#silent] = [Math.max(this.#head, position), silent];
      if (this.#head <= verifier.position) this.#servedMs = performance.now();
    } else if (reply[0] === Frame.Previews && this.#isCurrent) {
      for (const message of reply[1]) {
        const ahead = readInput(message).tick - verifier.ticks;
        const isOpen = ahead >= 0 && ahead < 2 * this.genesis.settings.tick_rate + MAX_INPUT_DELAY_TICKS;
        const seat = isOpen ? verifier.preview(message) : null;
        if (seat !== null) stream.provisional(seat, readInput(message)).forEach(this.outlet.emit);
      }
    }
  }

  /** Do what is due. Returns when to be called again, or why the match is over. Throws ChainError. */
  poll(): number | string {
    const { verifier } = this.#follower;
    const wasBehind = !this.#isCurrent && this.#waiting.length > 0;
    for (const untilMs = performance.now() + SLICE_MS; this.#waiting.length && performance.now() < untilMs;) {
      const link = verifier.open(this.#waiting.shift()!);
      this.#head = Math.max(this.#head, link.position + 1);
      if (link.position === verifier.position) this.#follow(link);
      if (this.#endReason !== null) return this.#endReason;
    }
    const nowMs = performance.now();
    if (wasBehind && !this.#waiting.length) this.#nextMs.sync = 0;
    const sendMs = this.seat !== null && this.#isPlaying ? this.#speak(this.seat, nowMs) : null;
    if (this.#leavingMs !== null && this.#hasLeft(nowMs - this.#leavingMs, nowMs)) return "left";
    if (nowMs - this.#servedMs > this.genesis.settings.stall_timeout_ms) {
      return this.#head > verifier.position ? "the relay withholds the chain" : "the relay does not answer";
    }
    if (this.#isDue("sync", nowMs, HEARTBEAT_MS)) this.#sync(nowMs);
    if (this.#isDue("status", nowMs, STATUS_INTERVAL_MS)) this.#report(nowMs);
    return this.#waiting.length ? nowMs : Math.min(this.#nextMs.sync, sendMs ?? Infinity);
  }

  /** Whether it is near enough to the newest link for what it says of ticks to be of use. */
  get #isCurrent(): boolean {
    const behind = Math.max(this.#head - this.#follower.verifier.position, this.#waiting.length);
    return behind <= Math.max(this.genesis.settings.tick_rate, 16);
  }

  get #resendMs(): number {
    return RESEND_MS + this.#notes.flyingBytes / SLOWEST_BYTES_PER_MS;
  }

  get #isPlaying(): boolean {
    const { position, roster } = this.#follower.verifier;
    return position >= this.backlog && roster.includes(this.seat!);
  }

  #isDue(task: "sync" | "resend" | "status" | "compare", nowMs: number, intervalMs: number): boolean {
    if (nowMs < this.#nextMs[task]) return false;
    this.#nextMs[task] = nowMs + intervalMs;
    return true;
  }

  #follow(link: Link): void {
    const { verifier, stream } = this.#follower;
    const { seat, outlet } = this;
    const isOwnTime = link.position >= this.backlog; // rather than an earlier client's with this key
    const statement = this.#follower.follow(link);
    this.#servedMs = performance.now();
    this.#clock.setDue(verifier.ticks, link.dueNs);
    this.#endReason = link.end;
    if (link.inputs && this.#isCurrent) {
      const [first, last] = [
        Math.max(this.#seededTick, link.number) + 1,
        link.number + this.genesis.settings.tick_rate,
      ];
      for (let tick = first; tick <= last; tick++)
        outlet.emit({ event: "seed", tick, seed: stream.seed(tick) });
      this.#seededTick = last;
    }
    if (seat === null) return;
    if (link.inputs) {
      const slot = link.inputs[verifier.roster.indexOf(seat)];
      this.#inputs.settle(link.number, slot ?? EMPTY);
      if (isOwnTime) this.#clock.observe(slot?.length === 0);
      if (!this.#notes.flying.length) this.#nextMs.resend = this.#servedMs + this.#resendMs;
    }
    if (verifier.position >= this.backlog && !equal(verifier.seats[seat] ?? EMPTY, this.identity.key)) {
      throw new ChainError(`it does not give this player seat ${seat}`);
    }
    if (statement && verifier.position >= this.backlog && this.#isCurrent) {
      outlet.transmit([
        Frame.Vouch,
        link.position,
        statement,
        this.identity.sign(statementDigest(statement)),
      ]);
    }
    for (const note of isOwnTime ? link.notes.filter((each) => each.seat === seat) : []) {
      this.#nextMs.resend = this.#servedMs + this.#resendMs;
      if (!this.#notes.settle(note.signature))
        this.#endReason = "another node with this key has taken the seat";
    }
    if (isOwnTime && this.#wish === LEAVE && link.left.includes(seat)) this.#endReason = "left";
  }

  /** Send what is due, and return when the next input is. */
  #speak(seat: number, nowMs: number): number | null {
    const { verifier, stream } = this.#follower;
    const { beacon } = stream;
    const { transmit } = this.outlet;
    if (this.#isDue("resend", nowMs, this.#resendMs)) {
      // Nothing has moved for a while, as after a reconnection.
      for (const message of this.#inputs.open.values()) transmit([Frame.Inputs, [message]]);
      for (const note of this.#notes.flying) transmit([Frame.Submit, note]);
    }
    const sendMs = this.#isCurrent ? this.#sendInputs(seat, nowMs) : null;
    if (beacon.awaits(seat) && beacon.round !== this.#sharedRound) {
      this.#sharedRound = beacon.round;
      this.#notes.add([ItemKind.Share, beacon.share(seat, this.#seed)]);
    }
    // Show the others a link as it came here. If they got another, they hold proof against the relay.
    if (stream.records !== this.#comparedRecords && this.#isDue("compare", nowMs, COMPARE_INTERVAL_MS)) {
      this.#comparedRecords = stream.records;
      this.#notes.add([ItemKind.Header, ...verifier.newest!]);
    }
    for (let note; (note = this.#notes.sign(verifier.nextItems[seat] ?? 0));) {
      transmit([Frame.Submit, note]);
      if (this.#notes.flying.length === 1) this.#nextMs.resend = nowMs + this.#resendMs;
    }
    return sendMs;
  }

  #sendInputs(seat: number, nowMs: number): number | null {
    const { verifier, stream } = this.#follower;
    const [inputs, input_delay] = [this.#inputs, this.#clock.inputDelay];
    // In a stall, run only so far ahead of what is final.
    const limit = verifier.ticks + input_delay + 1.5 * this.genesis.settings.tick_rate;
    let sendMs;
    while (
      (sendMs = inputs.nextTick <= limit ? this.#clock.sendMs(inputs.nextTick) : null) !== null &&
      sendMs <= nowMs
    ) {
      const message = inputs.sign();
      verifier.trust(inputs.nextTick - 1, seat, message);
      this.outlet.transmit([Frame.Inputs, [message]]);
      stream.provisional(seat, readInput(message)).forEach(this.outlet.emit);
      this.#announcedSendMs = null;
    }
    if (sendMs !== null && Math.abs(sendMs - (this.#announcedSendMs ?? Infinity)) > 1) {
      const due_in_us = Math.floor((sendMs - nowMs) * 1000);
      this.outlet.emit({ event: "clock", next_tick: inputs.nextTick, due_in_us, input_delay });
      this.#announcedSendMs = sendMs;
    }
    return sendMs;
  }

  #hasLeft(waitedMs: number, nowMs: number): boolean {
    const isFlushed = !this.#notes.isBusy && (!this.#inputs.isBusy || this.#follower.stream.isPaused);
    if (this.#wish === PLAY && (isFlushed || waitedMs > LEAVE_FLUSH_MS))
      [this.#wish, this.#nextMs.sync] = [LEAVE, 0];
    const isOut = this.seat === null || (this.#wish === LEAVE && !this.#isPlaying);
    return isOut || nowMs - this.#servedMs > LEAVE_FLUSH_MS || waitedMs > LEAVE_LIMIT_MS;
  }

  #sync(nowMs: number): void {
    const { position } = this.#follower.verifier;
    const until = this.#head > position && !this.#waiting.length ? EVERYTHING : position;
    const rttMs = this.#clock.isSet ? Math.min(Math.floor(this.#clock.rttMs), 60_000) : null;
    this.outlet.transmit([Frame.Sync, position, until, Math.floor(nowMs * 1e6), rttMs, this.#wish]);
  }

  #report(nowMs: number): void {
    const others = (seats: number[]) => seats.filter((seat) => seat !== this.seat);
    const rtt_ms = Math.round(this.#clock.rttMs * 10) / 10;
    this.outlet.emit({
      event: "status",
      mode: nowMs - this.#servedMs > STALLED_AFTER_MS ? "stalled" : "relay",
      missing: others(this.#silent),
      links: others(this.#follower.verifier.roster).map((player) => ({ player, path: "relay", rtt_ms })),
    });
  }
}

function checkedDelay(ticks: number | "auto"): number | "auto" {
  if (ticks === "auto" || (Number.isInteger(ticks) && ticks >= 0 && ticks <= MAX_INPUT_DELAY_TICKS))
    return ticks;
  throw new Error(`the input delay must be "auto" or 0 to ${MAX_INPUT_DELAY_TICKS} ticks`);
}

/** Checked here, since the relay would drop a malformed note and every later one would wait behind it. */
function itemOf(op: Op): Item {
  const label = (text: string) => {
    if (typeof text === "string" && text.length <= MAX_LABEL_CHARS && !/\p{Surrogate}/u.test(text))
      return text;
    throw new Error(`expected a string of at most ${MAX_LABEL_CHARS} characters`);
  };
  switch (op.op) {
    case "send": {
      const data = fromBase64(op.data);
      if (data.length > MAX_MESSAGE_BYTES) throw new Error("the message is over the limit of 1 MiB");
      return [ItemKind.Post, concat(littleEndian(1), littleEndian(data.length), data)];
    }
    case "draw":
      return [ItemKind.Draw, label(op.id)];
    case "checksum":
      if (!Number.isSafeInteger(op.tick) || op.tick < 0) throw new Error(`there is no tick ${op.tick}`);
      return [ItemKind.Checksum, op.tick, label(String(op.value))];
    case "ready":
      return [ItemKind.Ready];
    case "pause":
    case "resume":
      return [ItemKind.Pause, op.op === "pause"];
    default:
      throw new Error("the relay client has no such op");
  }
}
