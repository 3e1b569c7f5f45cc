export { attach } from "./attach.js";
export { Client } from "./client.js";
export * from "./protocol.js";
export { Random } from "./random.js";
export { type Game, Rollback } from "./rollback.js";
export { host, type HostOptions, join, type JoinOptions } from "./relay/client.js";
export { storedKey } from "./relay/crypto.js";
