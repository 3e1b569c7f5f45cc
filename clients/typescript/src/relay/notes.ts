/** Whatever a player says other than an input, from the game's op until the chain holds it. */

import { encode } from "@msgpack/msgpack";

import { type Bytes, equal, type Identity, tagged } from "./crypto.js";
import type { Item } from "./formats.js";

const MAX_QUEUED_BYTES = 16 << 20;
const MAX_NOTES_IN_FLIGHT = 64;
const MAX_BATCH_ITEMS = 1024;
const BATCH_TARGET_BYTES = 1 << 19;

const sizeOf = (item: Item) => 64 + ((item[1] as Bytes | undefined)?.length ?? 0);

export class Notes {
  readonly flying: [batch: Bytes, signature: Bytes][] = [];
  readonly #queue: Item[] = [];
  #queuedBytes = 0;
  #nextItem: number | null = null;

  constructor(
    private readonly identity: Identity,
    private readonly session: Bytes,
    private readonly windowBytes: number,
  ) {}

  get isBusy(): boolean {
    return this.#queue.length + this.flying.length > 0;
  }

  get flyingBytes(): number {
    return this.flying.reduce((sum, [batch]) => sum + batch.length, 0);
  }

  get isFull(): boolean {
    return this.#queuedBytes > MAX_QUEUED_BYTES;
  }

  add(item: Item): void {
    this.#queue.push(item);
    this.#queuedBytes += sizeOf(item);
  }

  /** The next note, if there is one and room for it. `chained` counts this seat's items in the chain. */
  sign(chained: number): [Bytes, Bytes] | null {
    if (
      !this.#queue.length ||
      this.flying.length >= MAX_NOTES_IN_FLIGHT ||
      this.flyingBytes > this.windowBytes
    )
      return null;
    let [count, size] = [0, 0];
    while (count < Math.min(this.#queue.length, MAX_BATCH_ITEMS) && size < BATCH_TARGET_BYTES) {
      size += sizeOf(this.#queue[count++]!);
    }
    const first = this.#nextItem ?? chained;
    const batch = encode([first, this.#queue.splice(0, count)]);
    this.#nextItem = first + count;
    this.#queuedBytes -= size;
    this.flying.push([batch, this.identity.sign(tagged("note", this.session, batch))]);
    return this.flying.at(-1)!;
  }

  /** Take one of this seat's notes from the chain. False if this client did not send it. */
  settle(signature: Bytes): boolean {
    const sent = this.flying.shift();
    return !!sent && equal(sent[1], signature);
  }
}
