// A real daemon in a folder of its own, with an empty environment.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { startMock } from "./mock.js";

export const TOKEN = "an-operators-token";
export const PATIENCE = 60_000;

/** Resolves to the first truthy result of `look`. */
export async function until(what, look, patience = PATIENCE) {
  const deadline = Date.now() + patience;
  const poll = async () => {
    const found = await look();
    assert.ok(found || Date.now() < deadline, `waited in vain for ${what}`);
    return found || sleep(50).then(poll);
  };
  return poll();
}

/** It ends with the test. */
export async function startDaemon(test) {
  const [mock, port, cwd] = await Promise.all([startMock(), freePort(), mkdtemp(join(tmpdir(), "rienda-console-"))]);
  const config = await readFile(new URL("config.toml", import.meta.url), "utf8");
  await writeFile(join(cwd, "config.toml"), config.replaceAll("MOCK", mock.url).replaceAll("PORT", port));
  // While working on the page, this saves building the binary again.
  const { RIENDA_BIN, RIENDA_CONSOLE_DIR } = process.env;
  const options = { cwd, env: { RIENDA_CONSOLE_DIR } };
  let child;

  const daemon = {
    mock,
    url: `http://127.0.0.1:${port}`,

    async start() {
      child = spawn(RIENDA_BIN, ["serve", "--log", "error"], { ...options, stdio: ["ignore", "ignore", "inherit"] });
      const isUp = () =>
        fetch(`${daemon.url}/healthz`).then(
          ({ ok }) => ok,
          () => false,
        );
      await until("the daemon to start", () => (assert.equal(child.exitCode, null), isUp()));
    },

    async kill() {
      if (child.kill("SIGKILL")) await once(child, "exit");
    },

    cli: async (...args) => (await promisify(execFile)(RIENDA_BIN, args, options)).stdout.trim(),

    /** A body that is text or bytes goes as it is. */
    async api(route, body) {
      const response = await fetch(`${daemon.url}/v1/${route}`, {
        method: body ? "POST" : "GET",
        headers: { authorization: `Bearer ${TOKEN}` },
        ...(body && { body: body.constructor === Object ? JSON.stringify(body) : body }),
      });
      assert.ok(response.ok, await response.clone().text());
      return response.json();
    },

    submit: async (task, input, more) => (await daemon.api("jobs", { task, input, ...more })).id,

    /** Resolves to the job once its state or its reason is `standing`. */
    reaches: (id, standing, patience) =>
      until(
        `job ${id} to be ${standing}`,
        () => daemon.api(`jobs/${id}/wait?timeout=0`).then((job) => [job.state, job.reason].includes(standing) && job),
        patience,
      ),

    async run(task, input, standing = "done", more = {}) {
      return daemon.reaches(await daemon.submit(task, input, more), standing);
    },
  };

  test.after(async () => {
    await daemon.kill();
    mock.stop();
    await rm(cwd, { recursive: true });
  });
  await daemon.start();
  return daemon;
}

/** It is below the range that the system hands out, so no connection takes it while the daemon is down. */
async function freePort() {
  const port = randomInt(20_000, 30_000);
  const server = createServer().listen(port, "127.0.0.1");
  const isFree = await once(server, "listening").catch(() => false);
  return isFree ? once(server.close(), "close").then(() => port) : freePort();
}
