// Times OpenClaw's `write` tool through the plugin's file bridge and through the default one.

import assert from "node:assert/strict";
import { Gateway, HOME, workspaceOf } from "./support/gateway.js";
import { text } from "./support/host.js";
import { startSupervisor } from "./support/supervisor.js";

const [WARM_UP, WRITES] = [3, 21];
const CONTENT = `${"x".repeat(63)}\n`.repeat(64);
const AGENTS = { plugin: {}, stock: { backend: "stock-bridge" } };

const supervisor = await startSupervisor({
  security: { sandbox: { filesystem: { delete: "allow" } } },
  agents: { list: Object.keys(AGENTS).map((id) => ({ id })) },
  clients: [{ user: "nobody", agents: ["*"], workspaceRoots: [HOME] }],
});
const gateway = new Gateway();
try {
  await gateway.start(AGENTS);
  const write = async (agent, { use }, n) => {
    await use("write", { path: `${n}.txt`, content: CONTENT });
    assert.equal(text(`${workspaceOf(agent)}/${n}.txt`), CONTENT);
  };
  await gateway.turn("plugin", (plugin) =>
    gateway.turn("stock", async (stock) => {
      for (let n = 0; n < WARM_UP + WRITES; n++) {
        await write("plugin", plugin, n);
        await write("stock", stock, n);
      }
    }),
  );
  console.log(`One write of a new ${CONTENT.length}-byte file, ${WRITES} times, in ms:`);
  for (const agent of Object.keys(AGENTS)) {
    const logged = [...gateway.service.log.matchAll(new RegExp(`timed ${agent} write (\\d+) ms`, "g"))];
    const times = logged.slice(WARM_UP).map((match) => Number(match[1])).toSorted((a, b) => a - b);
    assert.equal(times.length, WRITES);
    console.log(`${agent} bridge: median ${times[WRITES >> 1]}, least ${times[0]}, most ${times.at(-1)}`);
  }
} finally {
  await Promise.all([gateway.stop(), supervisor.stop()]);
}
