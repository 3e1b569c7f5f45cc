/** What a node does with payloads. The tick's hash covers what `clean` gives, so it must match to the bit. */

import { type Command, fromBase64, type Op, type PlayerInput, toBase64 } from "../protocol.js";
import {
  InputError,
  isUnset,
  MAX_COMMAND_BYTES,
  SEPARATOR,
  split,
  unpack,
  unpackArgs,
  Writer,
} from "./codec.js";
import { type Bytes, concat, EMPTY } from "./crypto.js";
import { type Declaration, SchemaField } from "./fields.js";

export type InputOp = Extract<Op, { op: "input" }>;
type Shown = Omit<PlayerInput, "player" | "status">;

export interface Rules {
  /** Throws if the input is wrong. */
  encode(given: InputOp): Bytes;
  /** A clean payload as the game is shown it, one entry for each local player. */
  show(payload: Bytes): Shown[];
  /** A stranger's payload in canonical form, or empty if it is refused. */
  clean(payload: Bytes): Bytes;
  /** What repeats while the game says nothing. */
  held(payload: Bytes): Bytes;
  /** What must never be lost. */
  carried(payload: Bytes): Bytes;
  /** Two inputs as one, with no tap or command lost, or null if they cannot share a tick. */
  gather(earlier: Bytes, later: Bytes): Bytes | null;
  /** `later`, with the part of `earlier` for each local player that it does not mention. */
  overlay(earlier: Bytes, later: Bytes): Bytes;
}

export function rulesFor(schemaJson: string): Rules {
  return schemaJson ? new SchemaRules(JSON.parse(schemaJson)) : OPAQUE;
}

const OPAQUE: Rules = {
  encode(given) {
    if (given.controls || given.commands || given.local) throw new InputError("this match has no schema");
    const payload = fromBase64(given.payload ?? "");
    if (payload.length > MAX_COMMAND_BYTES)
      throw new InputError(`the payload is over ${MAX_COMMAND_BYTES} bytes`);
    return payload;
  },
  show: (payload) => [{ payload: toBase64(payload) }],
  clean: (payload) => (payload.length > MAX_COMMAND_BYTES ? EMPTY : payload),
  held: () => EMPTY,
  carried: (payload) => payload,
  gather: (earlier, later) => (earlier.length && later.length ? null : concat(earlier, later)),
  overlay: (_, later) => later,
};

/** One local player's values, as the codec's numbers. */
interface Part {
  controls: Map<number, number[]>;
  commands: [index: number, args: number[][]][];
}
type Parts = Map<number, Part>;

class SchemaRules implements Rules {
  readonly #controls: SchemaField[];
  readonly #commands: { name: string; args: SchemaField[] }[];

  constructor(schema: { controls?: Declaration[]; commands?: { name: string; args?: Declaration[] }[] }) {
    const fields = (declared: Declaration[] = []) => declared.map((each) => new SchemaField(each));
    this.#controls = fields(schema.controls);
    this.#commands = (schema.commands ?? []).map(({ name, args }) => ({ name, args: fields(args) }));
  }

  encode({ controls, commands, payload, local = 0 }: InputOp): Bytes {
    if (payload !== undefined) {
      if (controls || commands || local)
        throw new InputError("give either a payload, or controls and commands");
      return this.#join(this.#split(fromBase64(payload)));
    }
    const part: Part = { controls: new Map(), commands: (commands ?? []).map((each) => this.#numbers(each)) };
    for (const [name, value] of Object.entries(controls ?? {})) {
      const index = this.#controls.findIndex((control) => control.declared.name === name);
      if (index < 0) throw new InputError(`unknown control ${JSON.stringify(name)}`);
      if (value !== undefined) part.controls.set(index, this.#controls[index]!.toNumbers(value));
    }
    return this.#join(new Map([[local, part]]));
  }

  show(payload: Bytes): Shown[] {
    const named = (field: SchemaField, numbers: number[]) => [field.declared.name, field.toValue(numbers)];
    const parts = new Map<number, Part>([
      [0, { controls: new Map(), commands: [] }],
      ...this.#split(payload),
    ]);
    return Array.from(parts, ([local, { controls, commands }]) => ({
      ...(local ? { local } : {}),
      controls: Object.fromEntries(
        Array.from(controls, ([at, numbers]) => named(this.#controls[at]!, numbers)),
      ),
      commands: commands.map(([index, values]) => {
        const { name, args } = this.#commands[index]!;
        return { name, args: Object.fromEntries(args.map((arg, at) => named(arg, values[at]!))) };
      }),
    }));
  }

  clean(payload: Bytes): Bytes {
    try {
      return this.#join(this.#split(payload));
    } catch (error) {
      if (error instanceof InputError) return EMPTY;
      throw error;
    }
  }

  held(payload: Bytes): Bytes {
    const parts = this.#split(payload);
    for (const part of parts.values()) {
      part.commands = [];
      this.#controls.forEach(
        (control, index) => control.declared.hint === "toggle" && part.controls.delete(index),
      );
    }
    return this.#join(parts);
  }

  carried(payload: Bytes): Bytes {
    const parts = this.#split(payload);
    parts.forEach((part, local) => (part.commands.length ? part.controls.clear() : parts.delete(local)));
    return this.#join(parts);
  }

  gather(earlier: Bytes, later: Bytes): Bytes | null {
    const parts = this.#split(later);
    for (const [local, before] of this.#split(earlier)) {
      const part = parts.get(local);
      if (!part) {
        parts.set(local, before);
        continue;
      }
      part.commands = [...before.commands, ...part.commands];
      for (const [index, tap] of before.controls) {
        const { declared, element, codec, isArray } = this.#controls[index]!;
        const now = part.controls.get(index) ?? tap;
        if (declared.hint === "axis") continue;
        if ((element === "bool" || codec.isMask) && !isArray) part.controls.set(index, [tap[0]! | now[0]!]);
        else if (declared.hint) part.controls.set(index, now);
      }
    }
    try {
      return this.#join(parts);
    } catch {
      return null; // too many commands
    }
  }

  overlay(earlier: Bytes, later: Bytes): Bytes {
    return this.#join(new Map([...this.#split(earlier), ...this.#split(later)]));
  }

  #numbers({ name, args = {} }: Command): Part["commands"][number] {
    const index = this.#commands.findIndex((command) => command.name === name);
    if (index < 0) throw new InputError(`unknown command ${JSON.stringify(name)}`);
    const fields = this.#commands[index]!.args;
    if (Object.keys(args).length > fields.length) throw new InputError(`${name}: unknown argument`);
    return [index, fields.map((field) => field.toNumbers(args[field.declared.name]))];
  }

  #split(payload: Bytes): Parts {
    const parts: Parts = new Map();
    for (const { local, entries } of split(payload, this.#controls.length)) {
      const part: Part = { controls: new Map(), commands: [] };
      for (const [index, value] of entries) {
        const control = this.#controls[index];
        const command = this.#commands[index - this.#controls.length];
        if (control) {
          const numbers = unpack(control.codec, value, true);
          if (control.element === "string") control.toValue(numbers); // refuses what is not UTF-8
          if (!isUnset(control.codec, numbers)) part.controls.set(index, numbers);
        } else if (command) {
          const args = unpackArgs(value, ...command.args.map((arg) => arg.codec));
          command.args.forEach((arg, at) => arg.element === "string" && arg.toValue(args[at]!));
          part.commands.push([index - this.#controls.length, args]);
        } else {
          throw new InputError(`the schema has nothing at index ${index}`);
        }
      }
      parts.set(local, part);
    }
    if (payload[0] === SEPARATOR && payload[2]) parts.delete(0); // not mentioned
    return parts;
  }

  #join(parts: Parts): Bytes {
    const payload: number[] = [];
    let commandBytes = 0;
    for (const [local, { controls, commands }] of [...parts].sort(([a], [b]) => a - b)) {
      const writer = new Writer(local);
      if (!local && parts.size > 1) payload.push(SEPARATOR, 1, 0);
      this.#controls.forEach(
        ({ codec }, at) => controls.has(at) && writer.control(at, codec, controls.get(at)!),
      );
      commandBytes -= writer.payload.length;
      for (const [index, values] of commands) {
        const args = this.#commands[index]!.args.map((arg, at) => [arg.codec, values[at]!]);
        writer.command(this.#controls.length + index, ...(args as [SchemaField["codec"], number[]][]));
      }
      commandBytes += writer.payload.length;
      payload.push(...writer.payload);
    }
    if (commandBytes > MAX_COMMAND_BYTES) throw new InputError("the commands take too many bytes");
    return Uint8Array.from(payload);
  }
}
