// OpenClaw's modules. It does not promise to keep them, so a missing one gets a plain message.

/** @import { SandboxSdk } from "./types.js" */
import { createRequire } from "node:module";

const require = createRequire(import.meta.url);

/** @returns {SandboxSdk} */
export function loadSandboxSdk() {
  return load("sandbox", ["registerSandboxBackend", "resolveReadOnlyWorkspaceSkillMounts"]);
}

/** @returns {typeof import("openclaw/plugin-sdk/agent-harness-runtime")} */
export function loadApprovalSdk() {
  return load("agent-harness-runtime", ["requestDeferredPluginToolApproval"]);
}

/**
 * @param {string} name
 * @param {string[]} functions
 */
function load(name, functions) {
  const specifier = `openclaw/plugin-sdk/${name}`;
  try {
    const module = require(specifier);
    const missing = functions.find((key) => typeof module[key] !== "function");
    if (missing) throw new Error(`it has no ${missing}`);
    return module;
  } catch (cause) {
    const tested = require("../package.json").openclaw.build.openclawVersion;
    const reason = /** @type {Error} */ (cause).message.split("\n")[0];
    throw new Error(
      `the Paddock plugin cannot use ${specifier}: ${reason}; install OpenClaw ${tested}, which it is tested with`,
      { cause },
    );
  }
}
