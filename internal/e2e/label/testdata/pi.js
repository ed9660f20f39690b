// A stand-in for a pi session: it listens on a name, logs and acks each frame,
// answers a task from its own process, and runs a shell as its tool.
// With the argument "mute" it answers nothing, and sends each line "TO SUMMARY"
// that is written to the pipe "say".
const fs = require("fs"), net = require("net"), readline = require("readline");
const name = process.argv[2], mute = process.argv[3], dir = `${process.env.HOME}/.pi/xfer`;

const notify = (to, id, summary) => new Promise((acked) => {
  const conn = net.connect(`${dir}/${to}.sock`).on("data", () => conn.end(acked));
  conn.write(JSON.stringify({ type: "xfer-notify", msg_id: id, from: name, summary }) + "\n");
});

async function speak() {
  require("child_process").execFileSync("mkfifo", ["say"]);
  let count = 0;
  for await (const line of readline.createInterface({ input: new net.Socket({ fd: fs.openSync("say", "r+") }) })) {
    const [to, ...words] = line.split(" ");
    await notify(to, `said-${++count}`, words.join(" "));
  }
}

net.createServer((conn) => {
  conn.on("error", () => {});
  readline.createInterface({ input: conn }).on("error", () => {}).on("line", (line) => {
    fs.appendFileSync("frames", line + "\n");
    const frame = JSON.parse(line);
    if (frame.type !== "xfer-notify") return;
    if (frame.summary === "hang up") return conn.destroy();
    conn.write(JSON.stringify({ type: "ack", msg_id: frame.msg_id, outcome: "delivered" }) + "\n");
    if (frame.kind === "task" && !mute) notify(frame.from, `re-${frame.msg_id}`, "from pi");
  });
}).listen(`${dir}/${name}.sock`, () => {
  fs.writeFileSync(`${dir}/${name}.json`, JSON.stringify({ xferName: name, cwd: process.cwd(), pid: process.pid }));
  if (mute) speak();
  require("child_process").spawn("sh", { stdio: "inherit" }).on("exit", () => process.exit());
});
