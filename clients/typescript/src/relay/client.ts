/** A player with no sidecar: one WebSocket to a relay, through its lobby and onto its signed chain. */

import { decode, encode } from "@msgpack/msgpack";

import { Client } from "../client.js";
import { fromBase64, type Op } from "../protocol.js";
import { type Bytes, EMPTY, equal, hex, Identity, isSignedBy, tagged, unhex } from "./crypto.js";
import { ChainError, readGenesis } from "./formats.js";
import { Frame, Match, type Reply } from "./match.js";

const PROTOCOL = 1;
const HELLO_INTERVAL_MS = 200;
const REDIAL_MS = 500;
const FIRST_PATIENCE_MS = 5000;
const MAX_UNWELCOMED_MS = 60_000;
const MAX_UNSENT_BYTES = 4 << 20; // past this frames are dropped, and sent again later
const MAX_EARLY_OPS = 65_536;
const MAX_UNREAD_EVENTS = 1 << 20;
const LOBBY_OPS = ["start", "lock", "kick", "say"];

interface Options {
  /** The relay's URL, which ends in its key. */
  relay: string;
  name?: string;
  /** The game's build. Players' builds must match. */
  build?: string;
  /** A secret key, such as `storedKey()`. The default is a new one. */
  key?: Uint8Array;
  /** The `SCHEMA` of the generated accessors. A joiner that gives one is refused by a match with another. */
  schema?: string;
  /** For Node 20, which has none of its own. */
  WebSocket?: typeof WebSocket;
}

export interface JoinOptions extends Options {
  spectate?: boolean;
}

export interface HostOptions extends Options {
  players: number;
  /** Settings of the match under the names of the session file, such as `tick_rate`. */
  settings?: object;
}

export function join(code: string, options: JoinOptions): Client {
  return new RelayClient(options, code, null);
}

export function host(options: HostOptions): Client {
  const { players, settings, schema = "", build = "" } = options;
  return new RelayClient(options, null, { op: "host", players, settings: { ...settings, schema, build } });
}

class RelayClient extends Client {
  readonly #identity: Identity;
  readonly #relayKey: Bytes;
  #socket!: WebSocket;
  #isAdmitted = false;
  #terms: Bytes | null = null;
  #founding = EMPTY;
  #match: Match | null = null;
  readonly #early: Op[] = [];
  #heardMs = performance.now();
  #welcomedMs = Infinity;
  #patienceMs = FIRST_PATIENCE_MS;
  #helloMs = 0;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(
    private readonly options: JoinOptions,
    private code: string | null,
    private readonly opening: object | null,
  ) {
    super();
    const key = /\/([0-9a-f]{66})\/?(\?|$)/i.exec(options.relay.trim())?.[1];
    if (!key) throw new Error("a relay's URL looks like ws://HOST:PORT/KEY");
    this.#relayKey = unhex(key);
    this.#identity = new Identity(options.key);
    this.#dial();
  }

  protected deliver(op: Op): void {
    if (op.op === "leave" && !this.#match) {
      this.#say(op);
      return this.#end("left");
    }
    try {
      if (LOBBY_OPS.includes(op.op) && this.#isAdmitted) this.#say(op);
      else if (this.#match && !LOBBY_OPS.includes(op.op)) this.#match.obey(op);
      else if (this.#early.length < MAX_EARLY_OPS) this.#early.push(structuredClone(op));
      else throw new Error(`${MAX_EARLY_OPS} ops already wait for the start, which is the limit`);
    } catch (error) {
      this.emit({ event: "error", message: `${op.op}: ${(error as Error).message}` });
    }
    if (op.op !== "input") this.#pollIn(0);
  }

  #dial(): void {
    const socket = (this.#socket = new (this.options.WebSocket ?? WebSocket)(this.options.relay.trim()));
    socket.binaryType = "arraybuffer";
    // A hidden tab's timers are slowed, but its messages are not. So each one drives the clock too.
    socket.onmessage = ({ data }) => this.#turn(() => this.#receive(data));
    socket.onerror = () => {}; // a close follows
    socket.onclose = () => {
      if (this.#terms) this.#redial();
      else this.#end("the connection to the relay failed");
    };
  }

  #redial(): void {
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    [this.#isAdmitted, this.#heardMs] = [false, performance.now()];
    setTimeout(() => this.hasEnded || this.#dial(), REDIAL_MS);
  }

  #turn(action: () => void): void {
    if (this.hasEnded) return;
    try {
      action();
      this.#poll();
    } catch (error) {
      const fault = error instanceof ChainError ? error.message : `it is malformed (${error})`;
      this.#end(`the relay's chain is false: ${fault}`);
    }
  }

  #poll(): void {
    const nowMs = performance.now();
    if (this.hasEnded) return;
    if (this.#terms && nowMs - this.#heardMs > this.#patienceMs) {
      // A change of network closes nothing. Patience grows, in case a long frame is just slow to come.
      this.#patienceMs *= 2;
      this.#redial();
    }
    if (this.#match) {
      const next = this.#match.poll();
      if (typeof next === "string") this.#end(next);
      else if (this.unread > MAX_UNREAD_EVENTS) this.#end("the game does not read its events");
      else this.#pollIn(next - performance.now());
    } else if (this.#terms && nowMs - this.#welcomedMs > MAX_UNWELCOMED_MS) {
      this.#end("the relay does not answer");
    } else if (this.#terms) {
      if (nowMs >= this.#helloMs) {
        this.#helloMs = nowMs + HELLO_INTERVAL_MS;
        this.#transmit([Frame.Hello, !!this.options.spectate, this.#founding]);
      }
      this.#pollIn(this.#helloMs - nowMs);
    }
  }

  #pollIn(delayMs: number): void {
    clearTimeout(this.#timer);
    if (!this.hasEnded) this.#timer = setTimeout(() => this.#turn(() => {}), Math.ceil(Math.max(0, delayMs)));
  }

  #receive(data: string | ArrayBuffer): void {
    this.#heardMs = performance.now();
    if (typeof data === "string") return this.#takeLobbyEvent(JSON.parse(data));
    const reply = decode(new Uint8Array(data)) as Reply;
    if (reply[0] === Frame.Refusal) this.#end(`the relay refused: ${reply[1]}`);
    else if (this.#match) this.#match.receive(reply);
    else if (reply[0] === Frame.Welcome && this.#terms) this.#takeWelcome(this.#terms, reply);
  }

  #takeLobbyEvent(event: any): void {
    const { name = "", build = "", schema, spectate = false } = this.options;
    if (event.event === "challenge") {
      const signature = this.#identity.sign(tagged("relay-login", this.#relayKey, unhex(event.nonce)));
      this.#say({ op: "login", key: hex(this.#identity.key), signature: hex(signature) });
      const request =
        this.code === null ? this.opening : { op: "join", code: this.code, spectate, build, schema };
      this.#say({ ...request, protocol: PROTOCOL, name });
    } else if (event.event === "refused") {
      this.#end(event.reason);
    } else if (event.event === "match") {
      if (event.mode !== "relay") return this.#end("the match runs as a mesh, which a browser cannot join");
      this.#terms ??= fromBase64(event.terms);
      this.#welcomedMs = performance.now();
      this.#admit();
    } else if (["lobby", "lobby_message", "error"].includes(event.event)) {
      this.emit(event);
      if (event.event !== "lobby") return;
      this.code = event.code;
      this.#admit();
    }
  }

  #admit(): void {
    this.#isAdmitted = true;
    this.#sendEarly();
  }

  #sendEarly(): void {
    for (const op of this.#early.splice(0)) this.deliver(op);
  }

  #takeWelcome(
    terms: Bytes,
    [, encoded, signatures, seats, position]: Extract<Reply, [Frame.Welcome, ...any]>,
  ): void {
    this.#welcomedMs = performance.now();
    const genesis = readGenesis(encoded);
    const { session, settings, founders } = genesis;
    if (!equal(encoded.subarray(1, 1 + terms.length), terms) || !equal(settings.relay_key, this.#relayKey)) {
      throw new ChainError("it runs a match with other settings or players");
    }
    if (
      genesis.seats.some((key, seat) => !equal(key, seats[seat] ?? EMPTY)) ||
      signatures.length !== founders
    ) {
      throw new ChainError("it seats other players");
    }
    const seat = this.options.spectate ? null : seats.findIndex((key) => equal(key, this.#identity.key));
    const digest = tagged("founding", session);
    if (signatures.some((signature) => !signature.length)) {
      const founding = seat !== null && seat >= 0 && seat < founders ? this.#identity.sign(digest) : EMPTY;
      if (!equal(founding, this.#founding)) [this.#founding, this.#helloMs] = [founding, 0];
      return;
    }
    if (seat === -1) return;
    if (!signatures.every((signature, founder) => isSignedBy(seats[founder], digest, signature))) {
      throw new ChainError("its genesis is not signed by every founder");
    }
    this.emit({
      event: "started",
      session: hex(session),
      you: seat,
      players: seats.map(hex),
      mode: "relay",
      tick_rate: settings.tick_rate,
      input_delay: settings.input_delay === "auto" ? 0 : settings.input_delay,
      name: settings.name,
      founders,
      seats: genesis.seats.length + settings.open_seats,
      schema: settings.schema ? JSON.parse(settings.schema) : null,
    });
    const outlet = { emit: this.emit.bind(this), transmit: this.#transmit.bind(this) };
    this.#match = new Match(genesis, this.#identity, seat, position, outlet);
    this.#sendEarly();
  }

  #say(op: object): void {
    if (this.#socket.readyState === this.#socket.OPEN) this.#socket.send(JSON.stringify(op));
  }

  #transmit(frame: unknown[]): void {
    const socket = this.#socket;
    const hasRoom = socket.readyState === socket.OPEN && socket.bufferedAmount < MAX_UNSENT_BYTES;
    if (this.#isAdmitted && hasRoom) socket.send(encode(frame));
  }

  #end(reason: string): void {
    this.emit({ event: "ended", reason, last_tick: this.#match?.lastTick ?? null });
    clearTimeout(this.#timer);
    this.#socket.onclose = null;
    this.#socket.close();
  }
}
