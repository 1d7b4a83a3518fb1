#!/usr/bin/env node
// Starts the program in this platform's package, on the same stdin and stdout.
"use strict";

const { spawn } = require("node:child_process");
const { constants } = require("node:os");

const platformPackage = `fsgate-${process.platform}-${process.arch}`;

/** @param {string} message */
function fail(message) {
  console.error(`fsgate: ${message}`);
  process.exit(2);
}

let program = "";
try {
  program = require.resolve(`${platformPackage}/fsgate${process.platform === "win32" ? ".exe" : ""}`);
} catch {
  fail(`the package ${platformPackage} is missing. Install it beside this one, or build fsgate from source.`);
}

const child = spawn(program, process.argv.slice(2), { stdio: "inherit" });
// The program seals its log when it is told to stop, and reloads its policy on SIGHUP. On Windows the console tells it
// itself, and `kill` would end it at once.
for (const signal of /** @type {const} */ (["SIGHUP", "SIGINT", "SIGTERM"])) {
  process.on(signal, () => process.platform === "win32" || child.kill(signal));
}
child.on("error", (error) => {
  fail(`cannot start ${program}: ${error.message}. Install ${platformPackage} again.`);
});
child.on("exit", (code, signal) => {
  process.exit(signal === null ? code : 128 + constants.signals[signal]);
});
