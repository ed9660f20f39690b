const { joinSession } = await import("@github/copilot-sdk/extension");
const session = await joinSession({});
const start = () => wait({ session_id: session.sessionId, cwd: process.cwd() }, (prompt) => session.send({ prompt }));

let stop = start();
session.on((event) => {
  if (event.type === "session.idle") {
    stop();
    stop = start();
  }
});
