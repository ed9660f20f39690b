// An xfer-adapterd plugin written in JavaScript. For each attempt at a message
// (a Handoff), it appends one line of JSON to a file. If `forward` is set, it also
// forwards the message to that name. Run `npm install` in this folder, then add
// this handler to a config file at the root of the repository:
//
//   [handlers.node]
//   plugin = ["node", "examples/node-plugin/plugin.js"]
//   config = { path = "seen.jsonl", forward = "lead" }

import fs from "node:fs/promises";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

// In a plugin of your own, keep a copy of handler.proto beside this file.
const protoFile = fileURLToPath(new URL("../../sdk/handler.proto", import.meta.url));

const { Handler, Daemon } = grpc.loadPackageDefinition(protoLoader.loadSync(protoFile, { defaults: true, longs: Number })).xfer.handler.v1;

let file, forwardTo, daemon;

function configure({ dir, configJson, daemonSocket }) {
  const { path: name, forward, ...others } = JSON.parse(configJson);
  const [unknown] = Object.keys(others);
  if (unknown !== undefined) return { error: `${unknown}: unknown key; the keys are path and forward` };
  if (typeof name !== "string" || name === "") return { error: 'path: give a file, such as path = "seen.jsonl"' };
  file = path.resolve(dir, name);
  forwardTo = forward;
  daemon = new Daemon(`unix:${daemonSocket}`, grpc.credentials.createInsecure());
  return {};
}

async function handle({ handoff, token }) {
  const { id, kind, summary, document, sender, attempt } = handoff;
  const verified = sender.method !== "" && sender.claimed !== "";
  const line = { id, kind, claimed: sender.claimed, verified, summary, bytes: Buffer.byteLength(document), attempt };
  try {
    await fs.appendFile(file, JSON.stringify(line) + "\n", { mode: 0o600 });
    if (!forwardTo) return {};
    const { failure } = await promisify(daemon.forward).call(daemon, { token, to: forwardTo });
    return { failure };
  } catch (error) {
    return { failure: { message: error.message } }; // The daemon retries, unless you add `permanent: true`.
  }
}

// The rest is the same for every plugin.

if (process.env.XFER_PLUGIN_COOKIE !== "handler") {
  console.error("This program is a plugin, which xfer-adapterd starts. See the top of plugin.js.");
  process.exit(1);
}

const server = new grpc.Server({ "grpc.max_receive_message_length": 160 * 1024 * 1024 });
server.addService(Handler.service, {
  configure: (call, done) => done(null, configure(call.request)),
  handle: async (call, done) => done(null, await handle(call.request)),
});

// The daemon calls this go-plugin method to ask the plugin to exit. Its request and response are both empty.
const empty = () => Buffer.alloc(0);
server.register("/plugin.GRPCController/Shutdown", () => process.exit(0), empty, empty, "unary");

const socket = path.join(process.env.PLUGIN_UNIX_SOCKET_DIR, "plugin");
server.bindAsync(`unix:${socket}`, grpc.ServerCredentials.createInsecure(), (error) => {
  if (error) throw error;
  console.log(`1|1|unix|${socket}|grpc`);
});
