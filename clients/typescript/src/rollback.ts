import type { Client } from "./client.js";
import { type Frame, fromBase64, type RollbackOptions, type Step } from "./protocol.js";

export interface Game<State> {
  /** Change the state by one tick. */
  step(state: State, tick: Step): void;
  /** Called only with states that are final. */
  checksum(state: State, tick: number): string;
  /** The default is `structuredClone`. */
  copy?(state: State): State;
  /** Read what another player's game gave in a `snapshot` op. */
  restore?(data: Uint8Array): State;
}

/** Obeys the sidecar's requests. Each frame: send an input, send `advance`, and `obey` the `frame` event. */
export class Rollback<State> {
  readonly #slots: State[] = [];

  constructor(
    private readonly client: Client,
    private readonly game: Game<State>,
    public state: State,
    options: RollbackOptions = {},
  ) {
    client.send({ op: "rollback", ...options });
  }

  obey(frame: Frame): void {
    const { game } = this;
    const copy = (state: State) => (game.copy ? game.copy(state) : structuredClone(state));
    for (const request of frame.requests) {
      switch (request.do) {
        case "advance":
          game.step(this.state, request);
          break;
        case "save":
          this.#slots[request.slot] = copy(this.state);
          break;
        case "load":
          this.state = copy(this.#slots[request.slot]!);
          break;
        case "checksum": {
          const value = game.checksum(this.#slots[request.slot]!, request.tick);
          this.client.send({ op: "checksum", tick: request.tick, value });
          break;
        }
        case "restore":
          if (!game.restore)
            throw new Error("the match goes on from a snapshot, but the game has no restore");
          this.state = game.restore(fromBase64(request.data));
      }
    }
  }
}
