// A rivetkit client or Node for the interop tests. It takes one JSON value a
// line on stdin, writes one a line to descriptor 3, and exits when stdin ends.
import { writeSync } from "node:fs";
import { createInterface } from "node:readline";

const { XFER_ENDPOINT: endpoint, XFER_TOKEN: token, XFER_POOL: poolName, XFER_NODE: name } = process.env;
const namespace = "default";
const emit = (value) => writeSync(3, `${JSON.stringify(value)}\n`);

const lines = createInterface({ input: process.stdin });
lines.on("close", () => process.exit());

const { createClient } = await import("rivetkit/client");
const connect = (encoding) => createClient({ endpoint, token, namespace, poolName, encoding })["xfer-instance"];

async function perform({ name, encoding, handoff, action, args }) {
  const target = connect(encoding).get([name]);
  if (action) return target[action](...(args ?? []));
  await target.send("handoff", handoff);
}

async function host() {
  const { actor, queue, setup } = await import("rivetkit");
  const instance = actor({
    state: { description: "" },
    queues: { handoff: queue() },
    actions: {
      getDescription: (c) => c.state.description,
      setDescription: (c, text) => (c.state.description = text),
    },
    run: async (c) => {
      for await (const message of c.queue.iter()) emit({ handoff: message.body });
    },
  });
  setup({ use: { "xfer-instance": instance }, endpoint, token, namespace, envoy: { poolName }, noWelcome: true }).start();

  // Until the runner has registered, the pool is unknown or the actor has nowhere to run.
  const api = (path) => fetch(`${endpoint}/${path}`, { headers: { authorization: `Bearer ${token}` } });
  const registered = async () => {
    const { envoys } = await (await api(`envoys?namespace=${namespace}`)).json();
    return envoys.some((e) => e.pool_name === poolName && !e.stop_ts && !e.envoy_key.startsWith("xfer-adapterd-"));
  };
  while (!(await registered())) await new Promise((wake) => setTimeout(wake, 50));
  await connect("bare").getOrCreate([name]).setDescription(`rivetkit ${name}`);
}

lines.on("line", (line) =>
  perform(JSON.parse(line)).then(
    (output) => emit({ output }),
    (error) => emit({ error: `${error.group}.${error.code}: ${error.message}` }),
  ),
);
if (name) await host();
emit({ ready: true });
