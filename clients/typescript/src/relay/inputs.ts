/** Turns whatever the game says into one signed input per tick, each command chained once. */

import { type Bytes, concat, EMPTY, equal, type Identity } from "./crypto.js";
import { FOLLOWS, IS_REPEAT, readInput, signInput } from "./formats.js";
import type { Rules } from "./rules.js";

const MAX_AHEAD_SECONDS = 3;
const MAX_QUEUED_INPUTS = 4096;

interface Given {
  payload: Bytes; // all that the game gave for one tick, so that a tap within it is kept
  held: Bytes; // what it held down last, which is what repeats
}

export class Inputs {
  nextTick = 0;
  /** Signed, and their ticks not yet final. */
  readonly open = new Map<number, Bytes>();
  readonly #named = new Map<number, Given>();
  readonly #unnamed: Given[] = [];
  readonly #late: Bytes[] = []; // commands that missed their tick, oldest first
  readonly #carried = new Map<number, Bytes>(); // the commands of open inputs
  #held = EMPTY;
  #heldSinceTick = -1;

  constructor(
    private readonly identity: Identity,
    private readonly session: Bytes,
    private readonly rules: Rules,
    private readonly tickRate: number,
  ) {}

  /** Whether something that the game gave has yet to be sent, or a command to be chained. */
  get isBusy(): boolean {
    return this.#named.size + this.#unnamed.length + this.#late.length + this.#carried.size > 0;
  }

  give(payload: Bytes, tick?: number): void {
    if (!this.tickRate) throw new Error("this match has no ticks, so it takes no input");
    if (this.#unnamed.length + this.#late.length >= MAX_QUEUED_INPUTS) {
      throw new Error(`${MAX_QUEUED_INPUTS} inputs already wait for a tick, which is the limit`);
    }
    const given = { payload, held: this.rules.held(payload) };
    if (tick === undefined) {
      const both = this.#gather(this.#unnamed.at(-1), given);
      if (both) this.#unnamed.pop();
      this.#unnamed.push(both ?? given);
    } else if (
      !Number.isInteger(tick) ||
      tick < 0 ||
      tick > this.nextTick + MAX_AHEAD_SECONDS * this.tickRate
    ) {
      throw new Error(
        `tick ${tick} is not between 0 and ${MAX_AHEAD_SECONDS} s past the next tick, ${this.nextTick}`,
      );
    } else if (tick < this.nextTick) {
      this.#lapse(tick, given);
    } else {
      const both = this.#gather(this.#named.get(tick), given);
      if (!both) throw new Error(`tick ${tick} already has an input, and both do not fit in one`);
      this.#named.set(tick, both);
    }
  }

  /** The input for `nextTick`, which then moves on. */
  sign(): Bytes {
    const { rules } = this;
    const tick = this.nextTick++;
    const named = this.#takeNamed(tick);
    let given = this.#unnamed.shift();
    const both = named && this.#gather(given, named);
    if (named && !both) this.#lapse(tick, given!);
    given = both ?? named ?? given;
    const isRepeat = !given && !this.#late.length;
    let payload = this.#held;
    if (given) {
      payload = rules.overlay(this.#held, given.payload);
      [this.#held, this.#heldSinceTick] = [rules.overlay(this.#held, given.held), tick];
    }
    if (this.#late.length) payload = this.#withLate(payload);
    // While commands are on their way, one empty slot voids every input sent since. So none is chained twice.
    const flags = (isRepeat ? IS_REPEAT : 0) | (this.#carried.size ? FOLLOWS : 0);
    const message = signInput(this.identity, this.session, tick, concat(Uint8Array.of(flags), payload));
    const carried = rules.carried(payload);
    if (carried.length) this.#carried.set(tick, carried);
    this.open.set(tick, message);
    return message;
  }

  /** Take this player's slot of a final tick. */
  settle(tick: number, slot: Bytes): void {
    const [message, named] = [this.open.get(tick), this.#takeNamed(tick)];
    if (named) this.#lapse(tick, named);
    this.nextTick = Math.max(this.nextTick, tick + 1);
    this.open.delete(tick);
    const ticks = [tick];
    const follows = (later: number) =>
      this.open.has(later) && readInput(this.open.get(later)!).flags & FOLLOWS;
    while (message && !slot.length && follows(tick + ticks.length)) ticks.push(tick + ticks.length);
    const commands = ticks.flatMap((each) => (this.#carried.has(each) ? [this.#carried.get(each)!] : []));
    ticks.forEach((each) => this.#carried.delete(each));
    if (message && !equal(message, slot)) this.#late.unshift(...commands);
  }

  #takeNamed(tick: number): Given | undefined {
    const named = this.#named.get(tick);
    this.#named.delete(tick);
    return named;
  }

  #gather(earlier: Given | undefined, later: Given): Given | null {
    if (!earlier) return later;
    const payload = this.rules.gather(earlier.payload, later.payload);
    return payload && { payload, held: this.rules.overlay(earlier.held, later.held) };
  }

  #lapse(tick: number, { payload, held }: Given): void {
    const carried = this.rules.carried(payload);
    if (carried.length) this.#late.push(carried);
    if (tick >= this.#heldSinceTick)
      [this.#held, this.#heldSinceTick] = [this.rules.overlay(this.#held, held), tick];
  }

  /** Late commands go first. If any of them must wait, the payload's own commands wait behind them. */
  #withLate(payload: Bytes): Bytes {
    const { rules } = this;
    let front = this.#late.shift()!;
    for (
      let joined;
      this.#late.length && (joined = rules.gather(front, this.#late[0]!));
      this.#late.shift()
    ) {
      front = joined;
    }
    const whole = this.#late.length ? null : rules.gather(front, payload);
    if (whole) return whole;
    if (rules.carried(payload).length) this.#late.push(rules.carried(payload));
    return rules.gather(front, rules.held(payload)) ?? front;
  }
}
