/** Hashes, keys and signatures, in the forms that the signed chain uses. */

import { secp256k1 } from "@noble/curves/secp256k1.js";
import { equalBytes } from "@noble/curves/utils.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, hexToBytes, utf8ToBytes } from "@noble/hashes/utils.js";

export {
  bytesToHex as hex,
  concatBytes as concat,
  equalBytes as equal,
  hexToBytes as unhex,
  utf8ToBytes as utf8,
};

export type Bytes = Uint8Array;
export const EMPTY: Bytes = new Uint8Array(0);

export function littleEndian(number: number, size = 4): Bytes {
  return Uint8Array.from({ length: size }, (_, place) => Math.floor(number / 256 ** place) % 256);
}

export function readNumber(bytes: Bytes, at = 0, size = 4): number {
  return bytes.subarray(at, at + size).reduceRight((sum, byte) => sum * 256 + byte, 0);
}

export function hash(...parts: Bytes[]): Bytes {
  return sha256(concatBytes(...parts));
}

export function tagged(tag: string, ...parts: Bytes[]): Bytes {
  return hash(
    ...[utf8ToBytes(`meshnode/${tag}`), ...parts].flatMap((part) => [littleEndian(part.length), part]),
  );
}

export class Identity {
  readonly key: Bytes;
  readonly #secret: Bytes;

  constructor(secret: Bytes = secp256k1.utils.randomSecretKey()) {
    this.#secret = secret;
    this.key = secp256k1.getPublicKey(secret);
  }

  /** As r || s || recovery id. */
  sign(digest: Bytes): Bytes {
    const signature = secp256k1.sign(digest, this.#secret, { prehash: false, format: "recovered" });
    return concatBytes(signature.subarray(1), signature.subarray(0, 1));
  }
}

/** The key that signed, or no bytes. Damage yields some other key, so always compare the result. */
export function recover(digest: Bytes, signature: Bytes): Bytes {
  try {
    const parsed = secp256k1.Signature.fromBytes(signature.subarray(0, 64));
    if (signature.length !== 65 || signature[64]! > 1 || parsed.hasHighS()) return EMPTY;
    return parsed.addRecoveryBit(signature[64]!).recoverPublicKey(digest).toBytes();
  } catch {
    return EMPTY;
  }
}

export function isSignedBy(key: Bytes | undefined, digest: Bytes, signature: Bytes): boolean {
  return !!key?.length && equalBytes(recover(digest, signature), key);
}

/**
 * This browser's secret key, made on first use. With it, a player who reloads takes the same seat again.
 * `localStorage` keeps one key for the site, and `sessionStorage` one for each tab.
 */
export function storedKey(storage: Pick<Storage, "getItem" | "setItem"> = localStorage): Bytes {
  const secret = storage.getItem("meshnode.key.v1") ?? bytesToHex(secp256k1.utils.randomSecretKey());
  storage.setItem("meshnode.key.v1", secret);
  return hexToBytes(secret);
}
