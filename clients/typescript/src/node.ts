/** For Node: start a sidecar as a child process, or attach to one over TCP. */

import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import type { Readable, Writable } from "node:stream";

import { Client } from "./client.js";
import type { Op } from "./protocol.js";

const MAX_UNREAD_EVENTS = 4096; // past this the sidecar holds them, on disk

class StreamSidecar extends Client {
  readonly #output: Readable;
  readonly #input: Writable;

  constructor(output: Readable, input: Writable) {
    super();
    [this.#output, this.#input] = [output, input];
    let partial = "";
    output.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop()!;
      for (const line of lines) this.emit(JSON.parse(line));
      if (this.unread > MAX_UNREAD_EVENTS) output.pause();
    });
    output.on("close", () => this.lose("the sidecar has gone"));
    for (const stream of [input, output]) stream.on("error", () => {}); // "close" follows
  }

  protected deliver(op: Op): void {
    if (this.#input.writable) this.#input.write(JSON.stringify(op) + "\n");
  }

  protected override onPolled(): void {
    this.#output.resume();
  }
}

/** Run `command`, such as `start("meshnode", ["join", code])`. The sidecar leaves when this process ends. */
export async function start(command: string, args: string[]): Promise<Client> {
  const child = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"], windowsHide: true });
  await once(child, "spawn");
  return new StreamSidecar(child.stdout, child.stdin);
}

/** Attach to a sidecar that runs with `--listen`. The match so far comes first, from `fromTick` on. */
export async function attachTcp(port: number, token: string, fromTick = 0): Promise<Client> {
  const socket = connect({ host: "127.0.0.1", port, noDelay: true });
  await once(socket, "connect");
  socket.write(JSON.stringify({ op: "attach", token, from_tick: fromTick }) + "\n");
  return new StreamSidecar(socket, socket);
}
