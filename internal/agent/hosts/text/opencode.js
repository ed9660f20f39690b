export const XferAdapterd = async ({ client, directory }) => {
  // For each session that has been prompted: its agent and model, and how its turn stands.
  const chats = new Map();
  let stopWaiting = () => {};

  // tell reports an event, and returns the notice that it brings, if any.
  async function tell(id, name) {
    const { stdout } = await run({ hook_event_name: name, session_id: id, cwd: directory }).result;
    const answer = stdout ? JSON.parse(stdout) : {};
    return answer.additionalContext ?? answer.reason ?? "";
  }

  // Without its agent, a read-only session would become one that may edit.
  function prompt(id, text) {
    const { agent, model, variant } = chats.get(id);
    return client.session.promptAsync({ path: { id }, body: { agent, model, variant, parts: [{ type: "text", text }] } });
  }

  async function idle(id, chat) {
    if (!chat.busy) return; // an interrupt says so twice
    chat.busy = false;
    const notice = chat.failed ? "" : await tell(id, "Stop");
    if (notice) return prompt(id, notice);
    if (chats.get(id).busy) return; // the next prompt came meanwhile
    stopWaiting();
    stopWaiting = wait({ session_id: id, cwd: directory }, (text) => prompt(id, text));
  }

  return {
    "chat.message": async ({ sessionID: id, variant }, { message, parts }) => {
      const notices = [];
      if (!chats.has(id)) {
        if ((await client.session.get({ path: { id } })).data?.parentID) return; // a subagent
        notices.push(await tell(id, "SessionStart"));
      }
      chats.set(id, { agent: message.agent, model: message.model, variant, busy: true });
      notices.push(await tell(id, "UserPromptSubmit"));
      const text = notices.join(" ").trim();
      if (text) parts.push({ id: message.id.replace("msg", "prt") + "x", messageID: message.id, sessionID: id, type: "text", text, synthetic: true });
    },

    // One process can serve several projects. This tells our commands whose shell they run in.
    "shell.env": async ({ sessionID: id }, { env }) => {
      env.XFER_SESSION = chats.has(id) ? id : "";
    },

    "tool.execute.after": async ({ sessionID: id, tool }, result) => {
      const text = chats.has(id) && (await tell(id, "PostToolUse"));
      if (!text) return;
      // opencode cuts the end off a long result. Our own results leave room, and must begin with their label.
      if (!Array.isArray(result.content)) result.output = `${text}\n\n${result.output}`;
      else result.content[tool.startsWith("xfer-adapterd_") ? "push" : "unshift"]({ type: "text", text });
    },

    event: async ({ event: { type, properties } }) => {
      const id = properties?.sessionID;
      const chat = chats.get(id);
      if (!chat) return;
      if (type === "session.idle") await idle(id, chat);
      // The end of one turn can be reported after the next has been prompted.
      if (type === "session.status" && properties.status.type === "busy" && !chat.busy && !chat.failed) {
        chat.busy = true;
        await tell(id, "Busy");
      }
      if (type === "session.error") chat.failed = true;
      if (type === "session.compacted") await tell(id, "Compact");
      if (type === "permission.asked") await tell(id, "PermissionRequest");
      if (type === "permission.replied" && chat.busy) await tell(id, "Busy");
    },
  };
};
