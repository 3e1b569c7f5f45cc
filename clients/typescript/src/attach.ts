import { Client } from "./client.js";
import type { Op } from "./protocol.js";

class WebSocketSidecar extends Client {
  readonly #socket: WebSocket;

  constructor(socket: WebSocket) {
    super();
    this.#socket = socket;
    socket.onmessage = ({ data }) => this.emit(JSON.parse(data));
    socket.onclose = () => this.lose("the connection to the sidecar was lost");
  }

  protected deliver(op: Op): void {
    if (this.#socket.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(op));
  }
}

/**
 * Attach to a sidecar that runs with `--listen`, by the `url` on its first line.
 * The match so far comes first, from `fromTick` on.
 */
export function attach(url: string, fromTick = 0): Promise<Client> {
  return new Promise((resolve, reject) => {
    const socket = new WebSocket(`${url}&from_tick=${fromTick}`);
    socket.onopen = () => resolve(new WebSocketSidecar(socket));
    socket.onerror = () => reject(new Error("the sidecar is not there, or the token is wrong"));
  });
}
