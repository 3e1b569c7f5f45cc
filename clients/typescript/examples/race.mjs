// A bot races with rollback, and prints the state's hash once a second.
//   node examples/race.mjs meshnode host --players 2 --schema ../race.schema.json

import { Random, Rollback } from "meshnode-client";
import { start } from "meshnode-client/node";

const LAST_TICK = 300;
const [command, ...args] = process.argv.slice(2);
const sidecar = await start(command, args);

const game = {
  step(distances, tick) {
    const random = new Random(tick.seed);
    for (const input of tick.inputs) {
      if (input.controls.push) distances[input.player] += 1 + random.below(6);
    }
  },
  checksum(distances, tick) {
    const hash = distances.reduce((sum, distance) => (sum * 31 + distance) % 1000000007, 0);
    console.log(`tick ${tick} hash ${hash}`);
    return String(hash);
  },
};
const rollback = new Rollback(sidecar, game, Array(64).fill(0), { ignore: ["order", "status", "final"] });
let rollbacks = 0;

for await (const event of sidecar) {
  if (event.event === "clock") {
    sidecar.send({ op: "input", controls: { push: Math.random() < 0.5 } });
    sidecar.send({ op: "advance" });
  } else if (event.event === "frame") {
    rollbacks += Number(event.rollback > 0);
    rollback.obey(event);
    if (event.final_tick >= LAST_TICK) sidecar.leave();
  } else if (event.event === "lobby") {
    console.log(`lobby ${event.code}`);
  } else if (event.event === "desync" || event.event === "error") {
    console.log(event);
  } else if (event.event === "ended") {
    console.log(`ended after ${rollbacks} rollbacks: ${event.reason}`);
  }
}
