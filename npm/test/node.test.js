import assert from "node:assert/strict";
import { readFile, stat } from "node:fs/promises";
import { test } from "node:test";

import { AreniteError, load } from "arenite";

import { replay } from "./replay.js";

const cases = JSON.parse(await readFile("cases.json", "utf8"));
const [three, one] = cases["sample.pte"].map(({ inputs }) => Float32Array.from(inputs[0].data));

for (const [program, calls] of Object.entries(cases)) {
  test(`${program} gives the host's answers`, async () => {
    assert.ok((await replay(load, program, calls)) > 0);
  });
}

test("the module is at most 1.5 MB", async () => {
  assert.ok((await stat("node_modules/arenite/arenite.wasm")).size <= 1_500_000);
});

test("state lasts, and can be read, set and reset", async () => {
  const reader = await load("sample.pte");
  const [digit, chance, lookedTwice, number] = reader.run(three);
  assert.equal(digit.data[0], 3n);
  assert.deepEqual([chance.dtype, lookedTwice.dtype], ["float32", "bool"]);

  reader.setState("number", BigInt64Array.of(70n));
  reader.run(one);
  assert.equal(reader.state("number").data[0], 701n);
  reader.reset();
  assert.deepEqual([reader.state("number").data[0], number.data[0]], [0n, 3n]);
});

test("two models of one program share nothing", async () => {
  const bytes = await readFile("sample.pte");
  const [first, second] = [await load(bytes), await load(new Response(bytes))];
  first.run(three);
  assert.equal(second.run(one)[3].data[0], 1n);
  assert.deepEqual(second.inputs, [{ dtype: "float32", shape: [8, 8], quantization: null }]);
});

test("a wrong input is explained, and the model goes on", async () => {
  const reader = await load("sample.pte");
  assert.throws(() => reader.run(), /takes 1 inputs, not 0/);
  assert.throws(() => reader.run([...three]), /give it as a Float32Array/);
  assert.throws(() => reader.run(three.subarray(1)), /has 63 elements/);
  assert.throws(() => reader.run({ data: three, shape: [4, 16] }), /dimension 0 of input 0 is 4/);
  assert.throws(() => reader.run({ data: three, shape: [-8, 8] }), /is no shape/);
  assert.throws(() => reader.state("letter"), /no state "letter"/);
  assert.throws(() => reader.setState("number", new BigInt64Array(2)), AreniteError);
  assert.equal(reader.run(three)[3].data[0], 3n);
});

test("a file that is not a whole program of arenite's is refused", async () => {
  const bytes = await readFile("sample.pte");
  await assert.rejects(load("cases.json"), /not an ExecuTorch program/);
  await assert.rejects(load(bytes.subarray(0, 9000)), /truncated/);
  await assert.rejects(load(bytes.with(-100, ~bytes.at(-100))), /checksum is wrong/);
  await assert.rejects(load("stock.pte"), /`arenite compile` writes one/);
  await assert.rejects(load(bytes, { method: "backward" }), /no method of that name/);
});
