// Calls in the name of one OpenClaw session.

/** @import { BackendParams, Call, Fields, SandboxSdk, Settings } from "./types.js" */
import { randomUUID } from "node:crypto";
import { request } from "./connection.js";
import { Conversation } from "./conversation.js";
import { PaddockError, callError } from "./errors.js";
import { recentToolCalls } from "./tool-calls.js";
import { View } from "./view.js";

export class Session {
  /**
   * @param {Settings} settings
   * @param {BackendParams} params
   * @param {SandboxSdk} sdk
   */
  constructor(settings, params, sdk) {
    this.settings = settings;
    this.view = new View(params, sdk);
    this.scope = { agentId: agentOf(params), sessionKey: params.sessionKey };
  }

  /**
   * @param {string} tool
   * @param {Fields} args
   * @param {string} [toolCallId] OpenClaw's, where it is known, for Paddock's audit log
   * @returns {Call}
   */
  describe(tool, args, toolCallId = `openclaw-${randomUUID()}`) {
    const sender = recentToolCalls(this.scope.sessionKey)[0]?.sender;
    const origin = sender && { kind: "user", id: sender };
    return { toolCallId, tool, args, origin, ...this.scope, ...this.view.prepare() };
  }

  /**
   * Calls a file tool. Throws unless it succeeds.
   * @param {string} tool
   * @param {Fields} args
   * @param {AbortSignal} [signal]
   * @returns {Promise<Fields>} its output
   */
  async call(tool, args, signal) {
    /** @type {string[]} */
    const notes = [];
    const listeners = { onReply() {}, onNote: notes.push.bind(notes) };
    const call = this.describe(tool, args);
    const result = await new Conversation(this.settings.socket, call, listeners, signal).run();
    if (!result.success) throw callError(result, notes);
    return result.output ?? {};
  }

  /**
   * @param {string} tool
   * @returns {Promise<boolean>}
   */
  async needsApproval(tool) {
    try {
      const { tools } = await request(this.settings.socket, "tools", this.scope, "tools");
      return tools.some(({ name, approvals }) => name === tool && approvals > 0);
    } catch (error) {
      // The call will be refused too, and that refusal has a hint and is audited.
      if (error instanceof PaddockError && error.code === "sandbox_violation") return false;
      throw error;
    }
  }

  /**
   * The text as this session's tools would show it.
   * @param {string} text
   * @returns {Promise<string>}
   */
  async mask(text) {
    return (await request(this.settings.socket, "mask", { text, ...this.scope }, "masked")).text;
  }
}

/**
 * OpenClaw gives a backend no agent id, but its keys begin with one.
 * @param {BackendParams} params
 */
function agentOf({ sessionKey, scopeKey }) {
  const id = (/^agent:([^:]+)/.exec(sessionKey) ?? /^agent:([^:]+)/.exec(scopeKey))?.[1];
  if (id) return id;
  throw new PaddockError(
    "sandbox_unavailable",
    `the session key ${sessionKey} names no agent, so its policy is unknown; set sandbox.scope to "agent"`,
  );
}
