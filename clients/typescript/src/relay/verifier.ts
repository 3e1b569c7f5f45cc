/** Checks links in order, trusting nothing but the genesis. */

import { encode } from "@msgpack/msgpack";

import { type Bytes, EMPTY, equal, hex, isSignedBy, recover, tagged } from "./crypto.js";
import {
  ChainError,
  type Checkpoint,
  FOLLOWS,
  type Genesis,
  type Header,
  headerDigest,
  headerOf,
  ItemKind,
  type Link,
  type Member,
  readInput,
  readLink,
  SIGNATURE_BYTES,
  type Statement,
  supermajority,
  type WireLink,
} from "./formats.js";

const REMEMBERED_LINKS = 4096;

const nameOf = ([isTick, number]: Header) => `${isTick ? "tick" : "interlude"} ${number}`;

export class Verifier {
  position = 0;
  ticks = 0;
  readonly seats: Bytes[];
  roster: number[];
  readonly nextItems: number[] = [];
  newest: Header | null = null;
  /** Inputs of open ticks whose signatures are known to be good, by tick and seat. */
  readonly checked = new Map<number, Bytes[]>();
  #previous: Bytes = new Uint8Array(SIGNATURE_BYTES);
  #timeNs = 0;
  #present: number[] = [];
  readonly #signatures = new Map<string, Bytes>();

  constructor(private readonly genesis: Genesis) {
    this.seats = [...genesis.seats];
    this.roster = Array.from({ length: genesis.founders }, (_, seat) => seat);
  }

  /** Check that the relay signed a link of this match, wherever it belongs. */
  open(wire: WireLink): Link {
    const header = headerOf(wire);
    if (!this.#isSigned(header)) {
      throw new ChainError(`${nameOf(header)} was changed: the relay's signature does not fit it`);
    }
    this.#refuseSecondVersion(header);
    return readLink(wire, header);
  }

  /** Check an opened link as the one at `position`, and move past it. */
  accept(link: Link): void {
    const name = nameOf(link.header);
    if (!equal(link.previous, this.#previous)) {
      throw new ChainError(`the relay signed two versions of the link before ${name}`);
    }
    if (link.number !== (link.inputs ? this.ticks : this.position)) {
      throw new ChainError(`the relay signed ${name} out of turn`);
    }
    this.#acceptNotes(link, name);
    this.#acceptRoster(link, name);
    if (link.inputs) this.#acceptInputs(link.number, link.inputs);
    [this.#previous, this.newest] = [link.signature, link.header];
    this.position++;
    this.#signatures.set(name, link.signature.slice());
    if (this.#signatures.size > REMEMBERED_LINKS)
      this.#signatures.delete(this.#signatures.keys().next().value!);
  }

  /** The seat of an input for an open tick, if it is that seat's first. */
  preview(message: Bytes): number | null {
    const input = readInput(message);
    const key = input.isWellFormed ? recover(input.digest(this.genesis.session), input.signature) : EMPTY;
    const seat = this.seats.findIndex((each) => equal(each, key));
    if (seat < 0 || this.checked.get(input.tick)?.[seat]) return null;
    this.trust(input.tick, seat, message);
    return seat;
  }

  trust(tick: number, seat: number, message: Bytes): void {
    if (!this.checked.has(tick)) this.checked.set(tick, []);
    this.checked.get(tick)![seat] = message;
  }

  members(seats: number[]): Member[] {
    return seats.map((seat) => [seat, this.seats[seat]!, EMPTY]);
  }

  #isSigned(header: Header): boolean {
    return isSignedBy(this.genesis.settings.relay_key, headerDigest(this.genesis.session, header), header[4]);
  }

  #refuseSecondVersion(header: Header): void {
    const known = this.#signatures.get(nameOf(header));
    if (known && !equal(known, header[4]) && this.#isSigned(header)) {
      throw new ChainError(
        `the relay signed two versions of ${nameOf(header)}: ${hex(known)} and ${hex(header[4])}`,
      );
    }
  }

  #acceptNotes(link: Link, name: string): void {
    for (const { batch, signature, seat, timeNs, first, items } of link.notes) {
      const digest = tagged("note", this.genesis.session, batch);
      if (!this.roster.includes(seat) || !isSignedBy(this.seats[seat], digest, signature)) {
        throw new ChainError(`${name} holds a forged note of player ${seat}`);
      }
      if (first !== (this.nextItems[seat] ?? 0) || timeNs <= this.#timeNs) {
        throw new ChainError(`${name} holds a note of player ${seat} out of order`);
      }
      [this.nextItems[seat], this.#timeNs] = [first + items.length, timeNs];
      for (const item of items)
        if (item[0] === ItemKind.Header) this.#refuseSecondVersion(item.slice(1) as Header);
    }
    if (link.timeNs <= this.#timeNs) throw new ChainError(`time runs backwards in ${name}`);
    this.#timeNs = link.timeNs;
  }

  #acceptRoster({ inputs, seated, joined, left }: Link, name: string): void {
    if (!seated.length && !joined.length && !left.length) return;
    const count = this.seats.push(...seated);
    const isFull = count > this.genesis.seats.length + this.genesis.settings.open_seats;
    if (
      inputs ||
      isFull ||
      new Set(this.seats.map(hex)).size < count ||
      joined.some((seat) => !this.seats[seat])
    ) {
      throw new ChainError(`${name} changes the roster against the rules`);
    }
    const roster = new Set([...this.roster, ...joined]);
    this.roster = [...roster].filter((seat) => !left.includes(seat)).sort((a, b) => a - b);
  }

  #acceptInputs(tick: number, inputs: Bytes[]): void {
    if (!this.genesis.settings.tick_rate || !inputs.length || inputs.length !== this.roster.length) {
      throw new ChainError(`tick ${tick} does not list exactly the joined players`);
    }
    this.roster.forEach((seat, place) => {
      const message = inputs[place]!;
      if (!message.length) return;
      const input = readInput(message);
      const isSigned = () =>
        isSignedBy(this.seats[seat], input.digest(this.genesis.session), input.signature);
      if (!equal(message, this.checked.get(tick)?.[seat] ?? EMPTY) && !(input.isWellFormed && isSigned())) {
        throw new ChainError(`tick ${tick} holds a forged input: player ${seat} did not sign it`);
      }
      if (input.tick !== tick) {
        throw new ChainError(
          `tick ${tick} holds a moved input: player ${seat} signed it for tick ${input.tick}`,
        );
      }
      if (input.flags & FOLLOWS && !this.#present.includes(seat)) {
        throw new ChainError(`tick ${tick} holds an input of player ${seat} without the one that it follows`);
      }
    });
    this.#present = this.roster.filter((_, place) => inputs[place]!.length);
    this.checked.delete(this.ticks++);
  }
}

export const statementDigest = (statement: Statement) => tagged("checkpoint", encode(statement));

/** What players sign for replays. This one signs only what is true, and holds others to the same stream. */
export class Checkpoints {
  #epoch = 0;
  #roster: Member[];
  #lineage: Bytes;
  #asked: Bytes = EMPTY;

  constructor(
    private readonly session: Bytes,
    private readonly verifier: Verifier,
  ) {
    this.#roster = verifier.members(verifier.roster);
    this.#lineage = session;
  }

  /** Fill in what the relay cannot know, since it reads no payload. */
  complete(ask: Statement, position: number, hash: Bytes): Statement {
    const closing = ask[7];
    const proven = [
      this.session,
      this.#epoch,
      tagged("roster", encode(this.#roster)),
      this.#lineage,
    ] as const;
    const joined = this.verifier.members(this.verifier.roster).map((member) => hex(encode(member)));
    if (
      !equal(encode(ask), encode([...proven, 0, 0, new Uint8Array(32), closing, EMPTY])) ||
      closing?.[0].some((member) => !joined.includes(hex(encode(member))))
    ) {
      throw new ChainError("the relay asks for a checkpoint of a false roster");
    }
    const statement: Statement = [...proven, position, this.verifier.ticks, hash, closing, EMPTY];
    this.#asked = statementDigest(statement);
    return statement;
  }

  follow([statement, signatures]: Checkpoint): void {
    const [digest, closing] = [statementDigest(statement), statement[7]];
    if (!equal(digest, this.#asked)) throw new ChainError("a checkpoint is of another stream than this one");
    const keys = signatures.map((signature) => hex(recover(digest, signature)));
    const signers = this.#roster.filter(([, key]) => keys.includes(hex(key)));
    const quorum = supermajority(this.#roster.length);
    const isEnough = closing?.[2]
      ? equal(encode(signers), encode(closing[0])) && signers.length > this.#roster.length - quorum
      : signers.length >= quorum;
    if (!isEnough) throw new ChainError("a checkpoint lacks the signatures that it needs");
    this.#asked = EMPTY;
    if (!closing) return;
    this.#epoch++;
    this.#roster = closing[0];
    if (closing[2]) this.#lineage = digest;
  }
}
