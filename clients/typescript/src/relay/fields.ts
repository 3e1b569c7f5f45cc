/** A schema's fields, read at run time: between the sidecar's JSON values and the codec's numbers. */

import { fromBase64, toBase64 } from "../protocol.js";
import { type Field, flatten, fromText, InputError, toText, vectors } from "./codec.js";

export interface Declaration {
  name: string;
  type: string;
  hint?: "momentary" | "toggle" | "axis";
  options?: string[];
  min?: number;
  max?: number;
  precision?: number;
  max_length?: number;
}

const FLOAT_LIMITS = { F32: 3.4028234663852886e38, F64: Number.MAX_VALUE };
const LANES: Record<string, number> = { vec2: 2, vec3: 3, quat: 4 };

export class SchemaField {
  readonly codec: Field;
  readonly element: string;
  readonly isArray: boolean;

  constructor(readonly declared: Declaration) {
    this.isArray = declared.type.endsWith("[]");
    this.element = declared.type.replace("[]", "");
    const shape = {
      name: declared.name,
      lanes: LANES[this.element] ?? 1,
      maxLength: declared.max_length ?? 0,
    };
    this.codec = { ...shape, ...storage(this.element, declared) };
  }

  toNumbers(value: unknown): number[] {
    const { lanes, name } = this.codec;
    if (this.element === "string" || this.element === "bytes") {
      if (typeof value !== "string") throw new InputError(`${name}: expected a string`);
      return this.element === "string" ? fromText(value) : Array.from(fromBase64(value));
    }
    const elements = this.isArray ? this.#list(value) : [value];
    if (lanes > 1)
      return flatten(
        elements.map((each) => this.#list(each) as number[]),
        lanes,
      );
    return elements.map((each) => {
      if (this.element === "bool" && typeof each === "boolean") return Number(each);
      return this.declared.options && typeof each !== "number" ? this.#mask(each) : (each as number);
    });
  }

  toValue(numbers: number[]): unknown {
    const { options } = this.declared;
    if (this.element === "string") return toText(numbers);
    if (this.element === "bytes") return toBase64(Uint8Array.from(numbers));
    let elements: unknown[] = numbers;
    if (this.codec.lanes > 1) elements = vectors(numbers, this.codec.lanes);
    else if (this.element === "bool") elements = numbers.map(Boolean);
    else if (options) elements = numbers.map((mask) => options.filter((_, bit) => (mask >>> bit) & 1));
    return this.isArray ? elements : elements[0];
  }

  #list(value: unknown): unknown[] {
    if (!Array.isArray(value)) throw new InputError(`${this.codec.name}: expected a list`);
    return value;
  }

  #mask(names: unknown): number {
    return this.#list(names).reduce<number>((mask, name) => {
      const bit = this.declared.options!.indexOf(name as string);
      if (bit < 0) throw new InputError(`${this.codec.name}: unknown option ${JSON.stringify(name)}`);
      return mask | (1 << bit);
    }, 0);
  }
}

function storage(element: string, declared: Declaration): Pick<Field, "wire" | "range" | "isMask" | "steps"> {
  const { min, max, precision, options } = declared;
  if (element === "bool") return { wire: "U8", range: [0, 1] };
  if (element === "bytes" || element === "string") return { wire: "U8", range: [0, 255] };
  if (precision) {
    const [first, last] = [-stepsAtMost(-min!, precision), stepsAtMost(max!, precision)];
    const [numerator, denominator] = fraction(precision);
    const wire = last - first < 2 ** 8 ? "U8" : last - first < 2 ** 16 ? "U16" : "U32";
    return { wire, range: [0, last - first], steps: [first, Number(numerator), Number(denominator)] };
  }
  const [, kind, bits] = /^(u?int|flags)(\d+)$/.exec(element) ?? [];
  if (!kind) {
    const wire = element === "f64" ? "F64" : "F32";
    const atMost = (bound = FLOAT_LIMITS[wire]) => (wire === "F32" ? f32AtMost(bound) : bound);
    return { wire, range: [-atMost(min === undefined ? min : -min), atMost(max)] };
  }
  const wire = `${kind === "int" ? "I" : "U"}${bits}` as Field["wire"];
  if (kind === "flags") return { wire, range: [0, 2 ** (options?.length ?? Number(bits)) - 1], isMask: true };
  const low = kind === "int" ? -(2 ** (Number(bits) - 1)) : 0;
  return { wire, range: [Math.ceil(min ?? low), Math.floor(max ?? low + 2 ** Number(bits) - 1)] };
}

function f32AtMost(bound: number): number {
  const nearest = Float32Array.of(bound);
  if (nearest[0]! > bound) new Uint32Array(nearest.buffer)[0]! += bound > 0 ? -1 : 1;
  return nearest[0]!;
}

/** The decimal that was typed, in lowest terms. */
function fraction(number: number): [bigint, bigint] {
  const [digits, exponent] = number.toExponential().split("e") as [string, string];
  const power = BigInt(Number(exponent) - (digits.split(".")[1] ?? "").length);
  const whole = BigInt(digits.replace(".", ""));
  const [numerator, denominator] = power < 0 ? [whole, 10n ** -power] : [whole * 10n ** power, 1n];
  let [divisor, rest] = [denominator, numerator < 0 ? -numerator : numerator];
  while (rest) [divisor, rest] = [rest, divisor % rest];
  return [numerator / divisor, denominator / divisor];
}

function stepsAtMost(bound: number, precision: number): number {
  const [[a, b], [c, d]] = [fraction(bound), fraction(precision)];
  return Number((a * d) / (b * c)) - Number((a * d) % (b * c) < 0);
}
