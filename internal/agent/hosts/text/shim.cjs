// {{MARKER}}. pi-xfer's skill wrapper can only run a
// JavaScript file, so this one runs the real program.
"use strict";
const { spawn } = require("node:child_process");
const { constants } = require("node:os");
const { isatty } = require("node:tty");

const binary = __BINARY__;

// A terminal sends these to the child as well, and a second one would cut its shutdown short.
const keyboard = [0, 1, 2].some(isatty) ? ["SIGINT", "SIGQUIT"] : [];
for (const signal of ["SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM"]) {
  process.on(signal, () => keyboard.includes(signal) || child.kill(signal));
}

const child = spawn(binary, process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => {
  console.error(`cannot run ${binary} (${error.code}); run "xfer-adapterd install" with --into again`);
  process.exit(1);
});
child.on("exit", (status, signal) => {
  if (signal) {
    process.removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  process.exit(status ?? 128 + constants.signals[signal]);
});
