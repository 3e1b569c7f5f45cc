import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { decode, encode } from "@msgpack/msgpack";

import { Random } from "../dist/index.js";
import { concat, hex, Identity, unhex } from "../dist/relay/crypto.js";
import { Follower } from "../dist/relay/follower.js";
import { headerDigest, headerOf, readGenesis, readInput, signInput } from "../dist/relay/formats.js";
import { rulesFor } from "../dist/relay/rules.js";

const vectors = JSON.parse(readFileSync(new URL("../../vectors.json", import.meta.url)));

test("inputs", () => {
  const rules = rulesFor(JSON.stringify(vectors.schema));
  for (const { input, payload } of vectors.inputs) assert.equal(hex(rules.encode(input)), payload);
  for (const { payload, clean } of vectors.payloads) assert.equal(hex(rules.clean(unhex(payload))), clean);
  for (const payload of vectors.refused_payloads) assert.equal(hex(rules.clean(unhex(payload))), "");
  for (const input of vectors.refused_inputs) assert.throws(() => rules.encode(input));
});

test("random numbers", () => {
  for (const { seed, bounds, ...expected } of vectors.random) {
    const random = new Random(seed);
    const drawn = {
      next_u32: expected.next_u32.map(() => random.nextU32()),
      below: bounds.map((bound) => random.below(bound)),
      random: expected.random.map(() => random.random()),
      shuffle: [...expected.shuffle.keys()],
    };
    random.shuffle(drawn.shuffle);
    assert.deepEqual(drawn, expected);
  }
});

function follow(match, links, each = () => {}) {
  const follower = new Follower(readGenesis(unhex(match.genesis)), () => {});
  links.forEach((link, place) => each(follower, follower.follow(follower.verifier.open(link)), place));
}

const linksOf = (match) => match.links.map(({ link }) => decode(unhex(link)));

for (const [name, match] of Object.entries(vectors.chain)) {
  test(`the signed chain: ${name}`, () => {
    const links = linksOf(match);
    follow(match, links, ({ stream }, statement, place) => {
      const expected = match.links[place];
      assert.equal(hex(stream.hash), expected.hash);
      assert.equal(hex(stream.beacon.value), expected.beacon);
      assert.equal(statement ? hex(encode(statement)) : undefined, expected.statement);
      if (expected.seed) assert.equal(stream.seed(links[place][0]), expected.seed);
    });
  });
}

const match = vectors.chain.ticks;
const session = unhex(match.session);
const placeOf = (tick) => linksOf(match).findIndex(([number, inputs]) => inputs && number === tick);

test("an input is signed to the same bytes", () => {
  const [message] = linksOf(match)[placeOf(2)][1];
  const identity = new Identity(unhex(match.player_secrets[0]));
  assert.equal(hex(signInput(identity, session, 2, message.subarray(6, -65))), hex(message));
});

const flipped = (bytes, at) => concat(bytes).map((byte, place) => (place === at ? byte ^ 1 : byte));
const resign = (link) => {
  link[4] = new Identity(unhex(match.relay_secret)).sign(headerDigest(session, headerOf(link)));
};
const FAULTS = {
  "tick 2 was changed": (link) => (link[1][0] = flipped(link[1][0], 6)),
  "tick 2 holds a forged input: player 0": (link) => ((link[1][0] = flipped(link[1][0], 6)), resign(link)),
  "player 0 signed it for tick 1": (link, links) => ((link[1][0] = links[placeOf(1)][1][0]), resign(link)),
  "does not list exactly the joined players": (link) => (link[1].pop(), resign(link)),
  "two versions of the link before tick 2": (link) => ((link[3] = flipped(link[3], 0)), resign(link)),
  "two versions of tick 1": (link, links) => {
    link.splice(0, 5, ...structuredClone(links[placeOf(1)]));
    link[1][0] = new Uint8Array(0);
    resign(link);
  },
};

for (const [fault, tamper] of Object.entries(FAULTS)) {
  test(`refuses: ${fault}`, () => {
    const links = linksOf(match);
    assert.equal(readInput(links[placeOf(2)][1][0]).tick, 2);
    tamper(links[placeOf(2)], links);
    assert.throws(() => follow(match, links), new RegExp(fault));
  });
}
