/** From verified links to the events, seeds and hashes that a native player derives from them. */

import { encode } from "@msgpack/msgpack";

import { type Event, type PlayerInput, toBase64 } from "../protocol.js";
import { Beacon } from "./beacon.js";
import { type Bytes, EMPTY, hash, hex, littleEndian, tagged, utf8 } from "./crypto.js";
import {
  ChainError,
  type Genesis,
  type Input,
  IS_REPEAT,
  type Item,
  ItemKind,
  type Link,
  readInput,
  unpackMessages,
} from "./formats.js";
import type { Rules } from "./rules.js";

const STATUSES = ["fresh", "repeated", "missing"] as const;
const MISSING = 2;
const [TICK_RECORD, MESSAGES_RECORD, DRAW_RECORD, ROSTER_RECORD] = [0, 1, 2, 3];
const MAX_DRAWS = 100_000;
const MAX_OPEN_DRAWS = 4096;
const RESERVED_DRAWS = 2000;
const CHECKSUM_WINDOW_SECONDS = 5;

export class Stream {
  hash: Bytes;
  records = 0;
  isPaused = false;
  readonly beacon: Beacon;
  readonly #rate: number;
  #ticks = 0;
  #messages = 0;
  #roster: number[];
  #announced: number[];
  #turns: number[] = [];
  readonly #spanKeys: Bytes[];
  readonly #drawn = new Set<string>();
  readonly #openedBy = new Map<number, number>();
  readonly #draws = new Map<string, { from: number; isInRound: boolean }>();
  readonly #checksums = new Map<number, Map<number, string>>();
  readonly #desynced = new Set<number>();

  constructor(
    { session, settings, founders }: Genesis,
    private readonly rules: Rules,
    private readonly emit: (event: Event) => void,
  ) {
    this.hash = tagged("chain", session);
    this.beacon = new Beacon(tagged("beacon", session));
    this.#rate = settings.tick_rate;
    this.#spanKeys = [tagged("span", session).subarray(0, 16)];
    this.#roster = this.#announced = Array.from({ length: founders }, (_, seat) => seat);
  }

  /** The seed of the newest tick, or of one at most a second after it. */
  seed(tick: number): string {
    return hex(hash(utf8("meshnode/seed"), this.#spanKeys[this.#span(tick)]!, littleEndian(tick, 8)));
  }

  /** An input as the game is shown it, before it is final. */
  provisional(player: number, input: Input): Event[] {
    const entries = this.#show(player, input.flags & IS_REPEAT, this.rules.clean(input.payload));
    return entries.map((entry) => ({ event: "input", tick: input.tick, ...entry }));
  }

  /** `roster` is who has joined as of the end of the link. */
  follow(link: Link, roster: number[]): void {
    const { beacon } = this;
    for (const { seat, items, timeNs } of link.notes)
      for (const item of items) this.#apply(seat, item, timeNs);
    this.#roster = roster;
    if (!this.#rate && String(roster) !== String(this.#announced)) {
      const [joined, left] = this.#announce();
      this.#record([ROSTER_RECORD, joined, left]);
      this.emit({ event: "roster", index: this.#messages, joined, left });
    }
    if (link.inputs && this.isPaused)
      throw new ChainError(`the relay closed tick ${link.number} during a pause`);
    const inputs = link.inputs?.map((message) => (message.length ? readInput(message) : null));
    inputs?.forEach((input, place) => input && beacon.add(roster[place]!, input.share));
    if (beacon.close(roster, link.timeNs)) this.#settleDraws();
    if (inputs) this.#closeTick(inputs);
    for (const tick of this.#checksums.keys()) {
      if (this.#isRecent(tick)) break;
      this.#compareChecksums(tick);
    }
    const isForSpan = inputs && link.number % (2 * this.#rate) === this.#rate >> 1;
    if (beacon.openedNs === null && (this.#draws.size || isForSpan)) {
      beacon.openedNs = link.timeNs;
      for (const draw of this.#draws.values()) draw.isInRound = true;
    }
  }

  get #step(): number | null {
    return this.#rate ? this.#ticks : null;
  }

  #span(tick: number): number {
    return Math.floor(tick / (2 * this.#rate)) % 2;
  }

  #record(record: unknown[]): void {
    this.hash = hash(this.hash, encode(record));
    this.records++;
  }

  #apply(from: number, item: Item, time_ns: number): void {
    if (item[0] === ItemKind.Post) {
      this.#record([MESSAGES_RECORD, from, time_ns, item[1]]);
      for (const data of unpackMessages(item[1]).map(toBase64)) {
        this.emit({ event: "message", index: this.#messages++, from, tick: this.#step, time_ns, data });
      }
    } else if (item[0] === ItemKind.Share) {
      this.beacon.add(from, item[1]);
    } else if (item[0] === ItemKind.Draw) {
      const short = hex(tagged("draw id", utf8(item[1])).subarray(0, 8));
      const isFull = this.#drawn.size >= MAX_DRAWS || this.#draws.size >= MAX_OPEN_DRAWS;
      const opened = this.#openedBy.get(from) ?? 0;
      if (this.#drawn.has(short) || (isFull && opened >= RESERVED_DRAWS)) return;
      this.#openedBy.set(from, opened + 1);
      this.#drawn.add(short);
      this.#draws.set(item[1], { from, isInRound: false });
    } else if (item[0] === ItemKind.Pause && this.#rate && item[1] !== this.isPaused) {
      this.isPaused = item[1];
      this.emit({ event: "paused", paused: item[1], tick: this.#ticks, player: from });
    } else if (item[0] === ItemKind.Checksum && item[1] < this.#ticks && this.#isRecent(item[1])) {
      const values = this.#checksums.get(item[1]) ?? new Map<number, string>();
      this.#checksums.set(item[1], values.set(from, values.get(from) ?? item[2]));
      if (this.#roster.every((seat) => values.has(seat))) this.#compareChecksums(item[1]);
    }
  }

  #settleDraws(): void {
    for (const [id, { from, isInRound }] of this.#draws) {
      if (!isInRound) continue;
      const value = tagged("draw", this.beacon.value, utf8(id));
      this.#draws.delete(id);
      this.#record([DRAW_RECORD, from, id, value]);
      this.emit({ event: "draw", id, from, tick: this.#step, value: hex(value) });
    }
  }

  #closeTick(given: (Input | null)[]): void {
    const [tick, rate, roster] = [this.#ticks++, this.#rate, this.#roster];
    const statuses = given.map((input) => (input ? input.flags & IS_REPEAT : MISSING));
    const payloads = given.map((input) => (input ? this.rules.clean(input.payload) : EMPTY));
    const missing = roster.filter((_, place) => !given[place]);
    const order = [...this.#fairOrder(tick).filter((seat) => !missing.includes(seat)), ...missing];
    const [joined, left] = this.#announce();
    const spanKey = tick % (2 * rate) === rate ? tagged("span", this.beacon.value).subarray(0, 16) : EMPTY;
    if (spanKey.length) this.#spanKeys[1 - this.#span(tick)] = spanKey;
    this.#record([TICK_RECORD, Uint8Array.from(statuses), payloads, order, joined, left, spanKey]);
    const time_ns = Number((BigInt(tick) * 1_000_000_000n) / BigInt(rate));
    const inputs = roster.flatMap((seat, place) => this.#show(seat, statuses[place]!, payloads[place]!));
    this.emit({
      event: "tick",
      tick,
      time_ns,
      seed: this.seed(tick),
      hash: hex(this.hash),
      order,
      joined,
      left,
      inputs,
    });
  }

  #show(player: number, status: number, payload: Bytes): PlayerInput[] {
    return this.rules.show(payload).map((shown) => ({ player, status: STATUSES[status]!, ...shown }));
  }

  #fairOrder(tick: number): number[] {
    const place = tick % (2 * this.#roster.length);
    if (!place || String(this.#announced) !== String(this.#roster)) {
      const block = tagged("turns", this.beacon.value, littleEndian(tick, 8));
      const ranked = this.#roster.map((seat) => [hex(hash(block, Uint8Array.of(seat))), seat] as const);
      this.#turns = ranked.sort(([a], [b]) => (a < b ? -1 : 1)).map(([, seat]) => seat);
    }
    const rotation = [...this.#turns.slice(place >> 1), ...this.#turns.slice(0, place >> 1)];
    return place % 2 ? rotation.reverse() : rotation;
  }

  #announce(): [joined: number[], left: number[]] {
    const [before, now] = [this.#announced, this.#roster];
    this.#announced = now;
    return [now.filter((seat) => !before.includes(seat)), before.filter((seat) => !now.includes(seat))];
  }

  #isRecent(tick: number): boolean {
    return tick >= this.#ticks - CHECKSUM_WINDOW_SECONDS * this.#rate;
  }

  /** Name those who differ from the majority, or everyone if there is none, once each. */
  #compareChecksums(tick: number): void {
    const values = [...this.#checksums.get(tick)!];
    this.#checksums.delete(tick);
    const isCommon = (value: string) =>
      2 * values.filter(([, other]) => other === value).length > values.length;
    const players = values.flatMap(([seat, value]) => (isCommon(value) ? [] : [seat])).sort((a, b) => a - b);
    if (players.every((seat) => this.#desynced.has(seat))) return;
    players.forEach((seat) => this.#desynced.add(seat));
    this.emit({ event: "desync", tick, players });
  }
}
