// {{MARKER}}, which replaces it.
import { spawn } from "node:child_process";
import { homedir } from "node:os";

const command = __COMMAND__;

// run starts the hook with an event. Its result is never an error, since the host must go on.
function run(event, flags = []) {
  const child = spawn(command[0].replace(/^~/, homedir), [...command.slice(1), ...flags]);
  const out = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"]) {
    child[stream].setEncoding("utf8").on("data", (text) => (out[stream] += text));
  }
  child.stdin.on("error", () => {}).end(JSON.stringify({ ...event, sent_ms: Date.now() }));
  const result = new Promise((resolve) => {
    child.on("error", () => resolve(out)).on("close", (status) => resolve({ ...out, status }));
  });
  return { child, result };
}

// wait calls wake with a notice when verified mail arrives, and returns how to stop waiting.
function wait(event, wake) {
  const { child, result } = run({ ...event, hook_event_name: "Idle" }, ["--wait", "__WAIT__"]);
  result.then(({ status, stderr }) => status === 2 && wake(stderr.trim())).catch(() => {});
  return () => child.kill();
}

