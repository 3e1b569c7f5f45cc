// Times messages from `send` until they are final, and prints the median.
//   node examples/ping.mjs COUNT BYTES meshnode run solo.toml --key me.key
//   node examples/ping.mjs COUNT BYTES attach PORT TOKEN

import { setTimeout as sleep } from "node:timers/promises";
import { attachTcp, start } from "meshnode-client/node";

const [count, bytes, command, ...args] = process.argv.slice(2);
const sidecar = await (command === "attach" ? attachTcp(Number(args[0]), args[1]) : start(command, args));
const timesUs = [];

while (timesUs.length < Number(count)) {
  await sleep(2);
  const data = btoa(String(timesUs.length).padEnd(Number(bytes)));
  const sentMs = performance.now();
  sidecar.send({ op: "send", data });
  for await (const event of sidecar) {
    if (event.event === "message" && event.data === data) break;
    if (event.event === "ended") throw new Error(event.reason);
  }
  timesUs.push((performance.now() - sentMs) * 1000);
}
sidecar.leave();
console.log(`median ${Math.round(timesUs.sort((a, b) => a - b)[timesUs.length >> 1])} us`);
