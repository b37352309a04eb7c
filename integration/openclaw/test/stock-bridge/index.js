// The Paddock backend with OpenClaw's default file bridge, which works through runShellCommand.
// It also logs how long each tool took, for the benchmark.

import { registerSandboxBackend, requireSandboxBackendFactory } from "openclaw/plugin-sdk/sandbox";

export default {
  id: "stock-bridge",
  register(api) {
    api.on("after_tool_call", ({ toolName, durationMs }, { agentId }) => {
      api.logger.info(`timed ${agentId} ${toolName} ${durationMs} ms`);
    });
    if (api.registrationMode !== "full") return;
    registerSandboxBackend("stock-bridge", {
      resolveWorkdir: ({ workspaceDir }) => workspaceDir,
      async factory(params) {
        return { ...(await requireSandboxBackendFactory("paddock")(params)), createFsBridge: undefined };
      },
    });
  },
};
