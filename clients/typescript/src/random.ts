const rotate = (word: number, bits: number) => (word << bits) | (word >>> (32 - bits));

/** The numbers that follow from a tick's `seed` or a draw's `value`: xoshiro128** 1.1, as in every client. */
export class Random {
  #words: [number, number, number, number];

  constructor(hex: string) {
    const word = (place: number) =>
      parseInt(
        hex
          .slice(8 * place, 8 * place + 8)
          .match(/../g)!
          .reverse()
          .join(""),
        16,
      );
    this.#words = [word(0), word(1), word(2), word(3)];
  }

  nextU32(): number {
    let [a, b, c, d] = this.#words;
    c ^= a;
    d ^= b;
    this.#words = [a ^ d, b ^ c, c ^ (b << 9), rotate(d, 11)];
    return Math.imul(rotate(Math.imul(b, 5), 7), 9) >>> 0;
  }

  /** From 0 up to `bound`, without bias. */
  below(bound: number): number {
    if (!Number.isInteger(bound) || bound < 1 || bound > 2 ** 32) {
      throw new RangeError("the bound must be a whole number from 1 to 2^32");
    }
    for (;;) {
      const value = this.nextU32();
      if (value < 2 ** 32 - (2 ** 32 % bound)) return value % bound;
    }
  }

  /** From 0 up to 1. */
  random(): number {
    return ((this.nextU32() >>> 5) * 2 ** 26 + (this.nextU32() >>> 6)) / 2 ** 53;
  }

  shuffle(items: unknown[]): void {
    for (let last = items.length - 1; last > 0; last--) {
      const other = this.below(last + 1);
      [items[last], items[other]] = [items[other], items[last]];
    }
  }
}
