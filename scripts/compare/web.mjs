// Times the npm package against onnxruntime-web, both on one thread of Node.
//
// Usage: node web.mjs ARENITE WORK_DIR [NAME...]
//
// Run a copy of it in a folder that has both packages installed. WORK_DIR is that of compare.py, which
// leaves the models there.

import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";

import { load } from "arenite";
import * as ort from "onnxruntime-web";

const [command, work, ...names] = process.argv.slice(2);
ort.env.wasm.numThreads = 1;

/** The median, in milliseconds, of the calls that fit in half a second. */
async function time(call) {
  const [times, end] = [[], performance.now() + 500];
  while (performance.now() < end) {
    const start = performance.now();
    await call();
    times.push(performance.now() - start);
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

console.log("| Model | arenite, ms | onnxruntime-web, ms | Ratio |\n|---|--:|--:|--:|");
for (const name of names.length ? names : ["ds_cnn", "resnet8", "mobilenet_v2"]) {
  const source = ["small", "large"].map((size) => `${work}/${size}/${name}/model.pt2`).find(existsSync);
  execFileSync(command, ["compile", source, "-o", `${work}/web.pte`, "--target", "host"]);
  const model = await load(`${work}/web.pte`);
  const session = await ort.InferenceSession.create(readFileSync(`${work}/peers/${name}/model.onnx`));

  const { shape } = model.inputs[0];
  const input = Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, at) => Math.sin(at));
  const feed = { [session.inputNames[0]]: new ort.Tensor("float32", input, shape) };
  const [ours, theirs] = [model.run(input)[0].data, Object.values(await session.run(feed))[0].data];
  if (!ours.every((value, at) => Math.abs(value - theirs[at]) < 1e-3)) throw new Error(`${name} differs`);

  // The first rounds let the engine optimize.
  const best = [Infinity, Infinity];
  for (let round = 0; round < 4; round++) {
    best[0] = Math.min(best[0], await time(() => model.run(input)));
    best[1] = Math.min(best[1], await time(() => session.run(feed)));
  }
  console.log(`| ${name} | ${best.map((ms) => ms.toPrecision(3)).join(" | ")} | ${(best[0] / best[1]).toFixed(2)} |`);
}
