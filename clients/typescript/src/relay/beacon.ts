/** Randomness by commit and reveal: each share opens its sender's last commitment and makes the next. */

import { type Bytes, concat, EMPTY, equal, littleEndian, readNumber, tagged, utf8 } from "./crypto.js";

const ROUND_PATIENCE_NS = 1e9;

export class Beacon {
  round = 0;
  openedNs: number | null = 0;
  readonly #commitments = new Map<number, [round: number, commitment: Bytes]>();
  readonly #reveals = new Map<number, Bytes>(); // empty if it opened no commitment

  constructor(public value: Bytes) {}

  awaits(seat: number): boolean {
    return this.openedNs !== null && !this.#reveals.has(seat);
  }

  /** The answer to the open round of a player whose secrets all derive from `seed`. */
  share(seat: number, seed: Bytes): Bytes {
    const secret = (round: number) => tagged("secret", seed, utf8(String(round)));
    const last = this.#commitments.get(seat)?.[0] ?? -1;
    return concat(littleEndian(this.round), secret(last), tagged("commitment", secret(this.round)));
  }

  add(seat: number, share: Bytes): void {
    if (!share.length || !this.awaits(seat) || readNumber(share) !== this.round) return;
    const secret = share.subarray(4, 36);
    const opens = equal(tagged("commitment", secret), this.#commitments.get(seat)?.[1] ?? EMPTY);
    this.#reveals.set(seat, opens ? secret : EMPTY);
    this.#commitments.set(seat, [this.round, share.subarray(36)]);
  }

  /** Close the open round if its time has come. True if that gave a new value. */
  close(roster: number[], timeNs: number): boolean {
    if (this.openedNs === null) return false;
    const answers = roster.flatMap((seat) => (this.#reveals.has(seat) ? [this.#reveals.get(seat)!] : []));
    const faulty = Math.floor((roster.length - 1) / 3);
    const isOverdue = timeNs >= this.openedNs + ROUND_PATIENCE_NS && answers.length > faulty;
    if (!answers.length || (answers.length < roster.length && !isOverdue)) return false;
    this.round++;
    this.openedNs = null;
    this.#reveals.clear();
    const secrets = answers.filter((secret) => secret.length);
    if (secrets.length > faulty) this.value = tagged("beacon", this.value, ...secrets);
    return secrets.length > faulty;
  }
}
