import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname } from "node:path";
import { after, test } from "node:test";

import { chromium } from "playwright-core";

const TYPES = { ".html": "text/html", ".js": "text/javascript" };
const PACKAGE = "/node_modules/arenite";

const server = createServer(async ({ url }, response) => {
  const file = await readFile(`.${url}`).catch(() => null);
  response.writeHead(file ? 200 : 404, { "content-type": TYPES[extname(url)] ?? "application/octet-stream" });
  response.end(file);
});
await new Promise((ready) => server.listen(0, "127.0.0.1", ready));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
const page = await browser.newPage();
await page.goto(`http://127.0.0.1:${server.address().port}${PACKAGE}/example/index.html`);
after(() => browser.close().then(() => server.close()));

/** It runs in a page or in a worker. */
async function replayAll(origin) {
  const { load } = await import(`${origin}/node_modules/arenite/index.js`);
  const { replay } = await import(`${origin}/replay.js`);
  const cases = Object.entries(await (await fetch(`${origin}/cases.json`)).json());
  const counts = await Promise.all(cases.map(([name, calls]) => replay(load, `${origin}/${name}`, calls)));
  return Math.min(...counts);
}

test("a page gives the host's answers", async () => {
  assert.ok((await page.evaluate(replayAll, new URL(page.url()).origin)) > 0);
});

test("so does a worker", async () => {
  const inWorker = (code) => {
    const source = `postMessage(await (${code})(${JSON.stringify(location.origin)}).catch(String))`;
    const worker = new Worker(URL.createObjectURL(new Blob([source], { type: "text/javascript" })), { type: "module" });
    return new Promise((done) => (worker.onmessage = ({ data }) => done(data)));
  };
  const outcome = await page.evaluate(inWorker, `${replayAll}`);
  assert.ok(outcome > 0, outcome);
});

test("the example reads what is drawn, and remembers the number", async () => {
  const oval = Array.from({ length: 17 }, (_, at) => {
    return [128 + 55 * Math.sin((at * Math.PI) / 8), 128 - 90 * Math.cos((at * Math.PI) / 8)];
  });
  const two = [[75, 70], [105, 40], [150, 45], [160, 95], [85, 210], [190, 210]];
  const { x, y } = await page.locator("canvas").boundingBox();
  await page.locator("#read:enabled").waitFor();
  for (const stroke of [two, oval]) {
    await page.mouse.move(x + stroke[0][0], y + stroke[0][1]);
    await page.mouse.down();
    for (const [across, down] of stroke) await page.mouse.move(x + across, y + down);
    await page.mouse.up();
    await page.click("#read");
  }
  assert.equal(await page.textContent("#number"), "20");
  await page.click("#reset");
  assert.equal(await page.textContent("#number"), "");
});
