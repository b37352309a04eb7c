// The machine as `test/isolate` lays it out, and processes on it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";

export const SCRATCH = process.env.SCRATCH;
if (!SCRATCH) throw new Error("run the tests through integration/openclaw/check");

/** The gateway's user: nobody. */
export const USER = { uid: 65534, gid: 65534 };
export const DEADLINE_MS = 120_000;

export const at = (...names) => path.join(SCRATCH, ...names);

/** Makes a folder of the gateway's user, and its parents. */
export function folder(name) {
  if (fs.existsSync(name)) return name;
  folder(path.dirname(name));
  fs.mkdirSync(name, { mode: 0o700 });
  fs.chownSync(name, USER.uid, USER.gid);
  return name;
}

/** Makes a file of the gateway's user. */
export function put(name, content) {
  folder(path.dirname(name));
  fs.writeFileSync(name, content);
  fs.chownSync(name, USER.uid, USER.gid);
  return name;
}

export const text = (name) => fs.readFileSync(name, "utf8");

export async function until(what, condition, patience = DEADLINE_MS) {
  const deadline = Date.now() + patience;
  for (;;) {
    const value = await condition();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`gave up waiting until ${what}`);
    await sleep(100);
  }
}

/** The processes that have `word` as one of their arguments. */
export function processesWith(word) {
  return fs.readdirSync("/proc").filter((pid) => {
    try {
      return /^\d+$/.test(pid) && text(`/proc/${pid}/cmdline`).split("\0").includes(word);
    } catch {
      return false;
    }
  });
}

/** A program that runs until it is stopped, with its output kept in `log`. */
export class Service {
  log = "";

  constructor(argv, options) {
    this.child = spawn("setpriv", ["--pdeathsig", "TERM", ...argv], { stdio: ["ignore", "pipe", "pipe"], ...options });
    this.exited = once(this.child, "exit");
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream.setEncoding("utf8").on("data", (chunk) => (this.log += chunk));
    }
  }

  until(what, condition, patience) {
    const check = () => {
      const status = this.child.exitCode ?? this.child.signalCode;
      if (status !== null) throw new Error(`ended with ${status} before ${what}:\n${this.log}`);
      return condition();
    };
    return until(what, check, patience);
  }

  async stop(signal = "SIGTERM") {
    this.child.kill(signal);
    const impatience = setTimeout(() => this.child.kill("SIGKILL"), 30_000);
    await this.exited;
    clearTimeout(impatience);
    this.child.stdout.destroy();
    this.child.stderr.destroy();
  }
}
