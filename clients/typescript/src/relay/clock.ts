/** The chain's time as seen from here, and how early this player should send its inputs. In milliseconds. */

const RTT_SAMPLES = 9;
const JUMP_MS = 100;
export const MAX_INPUT_DELAY_TICKS = 120;

export class Clock {
  rttMs = 100;
  #offsetMs: number | null = null; // the chain's time less this client's
  #due: [tick: number, chainMs: number] | null = null;
  readonly #rttsMs: number[] = [];
  #forDistance = 0;
  #forMisses = 0;
  #seen = 0;
  #missed = 0;
  #badSeconds = 0;

  constructor(
    private readonly rate: number,
    public wantedDelay: number | "auto",
  ) {}

  get isSet(): boolean {
    return this.#offsetMs !== null;
  }

  get inputDelay(): number {
    const automatic = Math.min(this.#forDistance + this.#forMisses, MAX_INPUT_DELAY_TICKS);
    return this.wantedDelay === "auto" ? automatic : this.wantedDelay;
  }

  /** When to send the input for a tick, or null while ticks stand. */
  sendMs(tick: number): number | null {
    if (!this.#due || this.#offsetMs === null) return null;
    return this.#due[1] - this.#offsetMs + ((tick - this.#due[0] - this.inputDelay) * 1000) / this.rate;
  }

  setDue(tick: number, dueNs: number | null): void {
    this.#due = dueNs === null || !this.rate ? null : [tick, dueNs / 1e6];
  }

  /** The relay read its clock between `sentMs` and `nowMs`. The offset moves only as far as that demands. */
  hear(sentMs: number, chainMs: number, nowMs: number, typicalRttMs: number): void {
    if (this.#rttsMs.push(nowMs - sentMs) > RTT_SAMPLES) this.#rttsMs.shift();
    this.rttMs = [...this.#rttsMs].sort((a, b) => a - b)[(this.#rttsMs.length - 1) >> 1]!;
    const [least, most] = [chainMs - nowMs, chainMs - sentMs];
    const isNear =
      this.#offsetMs !== null && least - JUMP_MS < this.#offsetMs && this.#offsetMs < most + JUMP_MS;
    this.#offsetMs = isNear ? Math.min(Math.max(this.#offsetMs!, least), most) : (least + most) / 2;
    this.#forDistance = Math.round((Math.max(0, this.rttMs - typicalRttMs) * this.rate) / 2000);
  }

  /** Note a final tick. One hiccup changes nothing; misses second after second add delay. */
  observe(wasMissed: boolean): void {
    this.#missed += Number(wasMissed);
    if (++this.#seen < this.rate) return;
    this.#badSeconds = 20 * this.#missed > this.#seen ? this.#badSeconds + 1 : 0;
    if (this.#badSeconds > 1)
      this.#forMisses = Math.min(this.#forMisses + Math.ceil(this.rate / 30), this.rate >> 2);
    else if (!this.#missed) this.#forMisses = Math.max(0, this.#forMisses - 1);
    this.#seen = this.#missed = 0;
  }
}
