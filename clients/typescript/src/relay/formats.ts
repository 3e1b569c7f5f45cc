/** What travels on the signed chain, as MessagePack arrays. docs/signed-chain.md defines each. */

import { decode } from "@msgpack/msgpack";

import {
  type Bytes,
  concat,
  EMPTY,
  hash,
  type Identity,
  littleEndian,
  readNumber,
  tagged,
} from "./crypto.js";

export const [IS_REPEAT, HAS_SHARE, FOLLOWS] = [1, 2, 4];
export const SIGNATURE_BYTES = 65;
const SHARE_BYTES = 68;
const INPUT_HEAD_BYTES = 6;

/** The chain does not check out. The message names the link and the fault. */
export class ChainError extends Error {}

export enum ItemKind {
  Post = 1,
  Draw = 2,
  Ready = 3,
  Pause = 4,
  Checksum = 6,
  Share = 32,
  Header = 33,
}

export type Header = [isTick: boolean, number: number, inputsHash: Bytes, previous: Bytes, signature: Bytes];
export type Item =
  | [ItemKind.Post, packed: Bytes]
  | [ItemKind.Draw, id: string]
  | [ItemKind.Ready]
  | [ItemKind.Pause, paused: boolean]
  | [ItemKind.Checksum, tick: number, value: string]
  | [ItemKind.Share, share: Bytes]
  | [ItemKind.Header, ...Header];
export type Member = [seat: number, key: Bytes, eventKey: Bytes];
export type Statement = [
  session: Bytes,
  epoch: number,
  rosterHash: Bytes,
  lineage: Bytes,
  position: number,
  ticks: number,
  hash: Bytes,
  closing: [roster: Member[], stateHash: Bytes, isHandover: boolean] | null,
  snapshot: Bytes,
];
export type Checkpoint = [statement: Statement, signatures: Bytes[], relaySignature: Bytes];
export type WireLink = [
  number: number,
  inputs: Bytes[] | null,
  extras: Bytes,
  previous: Bytes,
  signature: Bytes,
];
type WireExtras = [
  position: number,
  timeNs: number,
  dueNs: number | null,
  notes: [batch: Bytes, signature: Bytes, seat: number, timeNs: number][],
  seated: Bytes[],
  joined: number[],
  left: number[],
  checkpoint: Checkpoint | null,
  ask: Statement | null,
  end: string | null,
];

const DEFAULT_SETTINGS = {
  name: "",
  tick_rate: 60,
  schema: "",
  input_delay: "auto" as number | "auto",
  stall_timeout_ms: 60_000,
  window_kib: 192,
  open_seats: 0,
  relay_key: EMPTY,
};

export type Genesis = ReturnType<typeof readGenesis>;
export type Link = ReturnType<typeof readLink>;
export type Input = ReturnType<typeof readInput>;

export function readGenesis(encoded: Bytes) {
  const [[settings, seats, founders]] = decode(encoded) as [[object, Bytes[], number]];
  return {
    session: tagged("session", encoded),
    settings: { ...DEFAULT_SETTINGS, ...settings },
    seats,
    founders,
  };
}

export function headerOf([number, inputs, extras, previous, signature]: WireLink): Header {
  const framed = (inputs ?? []).flatMap((input) => [littleEndian(input.length), input]);
  return [inputs !== null, number, hash(...framed, extras), previous, signature];
}

export function headerDigest(session: Bytes, [isTick, number, inputsHash, previous]: Header): Bytes {
  const signed = concat(session, littleEndian(number), inputsHash, previous);
  return isTick ? hash(signed) : tagged("interlude", signed);
}

export function readLink(wire: WireLink, header: Header) {
  const [number, inputs, extras, previous, signature] = wire;
  const [position, timeNs, dueNs, wireNotes, seated, joined, left, checkpoint, ask, end] = decode(
    extras,
  ) as WireExtras;
  const notes = wireNotes.map(([batch, signature, seat, timeNs]) => {
    const [first, items] = decode(batch) as [number, Item[]];
    return { batch, signature, seat, timeNs, first, items };
  });
  const roster = { seated, joined, left, checkpoint, ask };
  return { number, inputs, header, previous, signature, position, timeNs, dueNs, notes, end, ...roster };
}

export function signInput(identity: Identity, session: Bytes, tick: number, payload: Bytes): Bytes {
  const signature = identity.sign(hash(session, littleEndian(tick), payload));
  return concat(littleEndian(tick), littleEndian(payload.length, 2), payload, signature);
}

export function readInput(message: Bytes) {
  const signed = message.subarray(INPUT_HEAD_BYTES, -SIGNATURE_BYTES);
  const flags = signed[0] ?? 0;
  const gameStart = flags & HAS_SHARE ? 1 + SHARE_BYTES : 1;
  return {
    isWellFormed: signed.length >= gameStart && readNumber(message, 4, 2) === signed.length,
    tick: readNumber(message),
    flags,
    share: signed.subarray(1, gameStart),
    payload: signed.subarray(gameStart),
    signature: message.subarray(-SIGNATURE_BYTES),
    digest: (session: Bytes) => hash(session, message.subarray(0, 4), signed),
  };
}

export function unpackMessages(packed: Bytes): Bytes[] {
  const count = readNumber(packed);
  let end = 4 + 4 * count;
  if (end > packed.length) throw new ChainError("a batch of messages is malformed");
  return Array.from({ length: count }, (_, at) =>
    packed.subarray(end, (end += readNumber(packed, 4 + 4 * at))),
  );
}

export const supermajority = (members: number) => Math.floor((2 * members) / 3) + 1;
