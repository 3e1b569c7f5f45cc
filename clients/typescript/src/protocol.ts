/** The objects of the sidecar protocol. Bytes are base64; keys, hashes and seeds are hex. */

export interface Command {
  name: string;
  args: Record<string, unknown>;
}

export type Op =
  | { op: "input"; controls?: object; commands?: Command[]; payload?: string; tick?: number; local?: number }
  | { op: "send" | "say"; data: string }
  | { op: "draw"; id: string }
  | { op: "input_delay"; ticks: number | "auto" }
  | { op: "checksum"; tick: number; value: string }
  | { op: "snapshot"; tick: number; data: string }
  | { op: "score"; value: unknown; tick?: number }
  | { op: "kick"; player: number }
  | ({ op: "rollback" } & RollbackOptions)
  | { op: "ready" | "pause" | "resume" | "leave" | "start" | "lock" | "advance" };

export interface RollbackOptions {
  max_prediction?: number;
  save_every?: number;
  checksum_every?: number;
  /** Fields that the game never reads. They are left out, so a wrong guess at them costs no rollback. */
  ignore?: ("order" | "status" | "final")[];
}

/** Has `controls` and `commands` where the sidecar decodes inputs, and `payload` otherwise. */
export interface PlayerInput {
  player: number;
  local?: number;
  status: "fresh" | "repeated" | "missing";
  controls?: Record<string, unknown>;
  commands?: Command[];
  payload?: string;
}

export interface Message {
  index: number;
  from: number;
  time_ns: number;
  data: string;
}

export interface Draw {
  id: string;
  from: number;
  value: string;
}

export interface Tick {
  tick: number;
  time_ns: number;
  seed: string;
  order: number[];
  joined: number[];
  left: number[];
  inputs: PlayerInput[];
}

/** A tick to step under rollback. It may be a guess. */
export interface Step extends Tick {
  final: boolean;
  resimulating: boolean;
  messages: Message[];
  draws: Draw[];
}

export type Request =
  | { do: "save" | "load" | "checksum"; slot: number; tick: number }
  | { do: "restore"; tick: number; data: string }
  | ({ do: "advance" } & Step);

export interface Frame {
  predicted_tick: number;
  final_tick: number;
  rollback: number;
  speed: number;
  requests: Request[];
}

interface Events {
  lobby: { code: string; players: { key: string; name: string }[] };
  lobby_message: { from: number; data: string };
  started: {
    session: string;
    you: number | null;
    players: string[];
    mode: "mesh" | "relay";
    tick_rate: number;
    input_delay: number;
    name: string;
    founders: number;
    seats: number;
    schema: object | null;
  };
  clock: { next_tick: number; due_in_us: number; input_delay: number };
  input: PlayerInput & { tick: number };
  seed: { tick: number; seed: string };
  tick: Tick & { hash: string };
  message: Message & { tick: number | null };
  draw: Draw & { tick: number | null };
  roster: { index: number; joined: number[]; left: number[] };
  frame: Frame;
  paused: { paused: boolean; tick: number; player: number };
  snapshot: { tick: number; data: string; players: number[] };
  desync: { tick: number; players: number[] };
  status: {
    mode: "mesh" | "relay" | "stalled";
    missing: number[];
    links: { player: number; path: string; rtt_ms: number | null }[];
  };
  uploaded: { url: string };
  error: { message: string };
  ended: { reason: string; last_tick: number | null };
}

export type Event = { [Name in keyof Events]: { event: Name } & Events[Name] }[keyof Events];

export function toBase64(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

export function fromBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
