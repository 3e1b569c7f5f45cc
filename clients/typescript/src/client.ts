import type { Event, Op } from "./protocol.js";

/** A game's end of a match. The last event is always `ended`, also when the connection is lost. */
export abstract class Client {
  #events: Event[] = [];
  #taken = 0; // of #events, since `shift` copies a long array each time
  #hasLeft = false;
  #hasEnded = false;
  #wake = () => {};

  /** Ops after `leave` are dropped, so a frame loop may run on until `ended`. */
  send(op: Op): void {
    if (!this.#hasLeft && !this.#hasEnded) this.deliver(op);
    this.#hasLeft ||= op.op === "leave";
  }

  /** Leave the match. Events go on until `ended`. */
  leave(): void {
    this.send({ op: "leave" });
  }

  /** Every event that has come since the last call. Never waits. */
  poll(): Event[] {
    const events = this.#events.slice(this.#taken);
    [this.#events, this.#taken] = [[], 0];
    this.onPolled();
    return events;
  }

  /** Events as they come, for one reader at a time. A loop that is left early may be entered again. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Event, void> {
    while (this.unread || !this.#hasEnded) {
      if (this.unread) {
        const event = this.#events[this.#taken++]!;
        if (this.#taken > this.unread) [this.#events, this.#taken] = [this.#events.slice(this.#taken), 0];
        yield event;
      } else {
        this.onPolled();
        await new Promise<void>((resolve) => (this.#wake = resolve));
      }
    }
  }

  protected get unread(): number {
    return this.#events.length - this.#taken;
  }

  protected get hasEnded(): boolean {
    return this.#hasEnded;
  }

  protected abstract deliver(op: Op): void;

  protected onPolled(): void {}

  protected emit(event: Event): void {
    if (this.#hasEnded) return;
    this.#hasEnded = event.event === "ended";
    this.#events.push(event);
    this.#wake();
  }

  protected lose(reason: string): void {
    this.emit({ event: "ended", reason, last_tick: null });
  }
}
