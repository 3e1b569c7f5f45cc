import type { Event } from "../protocol.js";
import type { Genesis, Link, Statement } from "./formats.js";
import { type Rules, rulesFor } from "./rules.js";
import { Stream } from "./stream.js";
import { Checkpoints, Verifier } from "./verifier.js";

/** All that a watcher does with a chain. */
export class Follower {
  readonly rules: Rules;
  readonly verifier: Verifier;
  readonly stream: Stream;
  readonly #checkpoints: Checkpoints;

  constructor(genesis: Genesis, emit: (event: Event) => void) {
    this.rules = rulesFor(genesis.settings.schema);
    this.verifier = new Verifier(genesis);
    this.stream = new Stream(genesis, this.rules, emit);
    this.#checkpoints = new Checkpoints(genesis.session, this.verifier);
  }

  /** Check the next link and give its events. Returns what players are asked to sign, if anything. */
  follow(link: Link): Statement | null {
    this.verifier.accept(link);
    if (link.checkpoint) this.#checkpoints.follow(link.checkpoint);
    this.stream.follow(link, this.verifier.roster);
    return link.ask && this.#checkpoints.complete(link.ask, this.stream.records, this.stream.hash);
  }
}
