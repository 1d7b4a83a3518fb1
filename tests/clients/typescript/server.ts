// A gateway on a loopback port, and what the tests put around it.

import assert from "node:assert/strict";
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";

import { BINARY, command } from "./gateway.ts";

/** Long enough that only a hang reaches it. */
const PATIENCE_MS = 60_000;

export async function until(what: string, holds: () => boolean): Promise<void> {
  const deadline = Date.now() + PATIENCE_MS;
  while (!holds()) {
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
    await sleep(20);
  }
}

/** A child process that does not outlive its test. */
export class Program implements AsyncDisposable {
  readonly child: ChildProcess;
  /** Both stdout and stderr. */
  output = "";
  readonly ended: Promise<unknown>;

  constructor(program: string, args: string[], env: NodeJS.ProcessEnv = {}) {
    this.child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
    for (const stream of [this.child.stdout, this.child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text: string) => (this.output += text));
    }
    this.ended = once(this.child, "close");
  }

  async started(isReady: () => boolean): Promise<void> {
    const hasEnded = () => (this.child.exitCode ?? this.child.signalCode) !== null;
    await until(this.child.spawnfile, () => isReady() || hasEnded()).catch(() => this.stop());
    if (hasEnded()) {
      await this.ended;
      assert.fail(`${this.child.spawnfile} did not start:\n${this.output}`);
    }
  }

  /** Its exit code, which is null if a signal ended it. */
  async stop(signal: NodeJS.Signals = "SIGTERM"): Promise<number | null> {
    this.child.kill(signal);
    const timer = setTimeout(() => this.child.kill("SIGKILL"), PATIENCE_MS);
    await this.ended;
    clearTimeout(timer);
    return this.child.exitCode;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.stop();
  }
}

export async function serve(...args: string[]): Promise<Program & { url: URL }> {
  const gateway = new Program(BINARY, ["--port", "0", ...args]);
  const url = () => /serving at (\S+)\n/.exec(gateway.output)?.[1];
  await gateway.started(() => url() !== undefined);
  return Object.assign(gateway, { url: new URL(url() ?? "") });
}

/** A temporary folder with an empty root and a state folder, and the flags that name them. */
export function makeSite() {
  const folder = fs.mkdtempDisposableSync(path.join(os.tmpdir(), "fsgate-clients-"));
  const [root, state] = [path.join(folder.path, "root"), path.join(folder.path, "state")];
  fs.mkdirSync(root);
  return { ...folder, root, state, args: ["--lock-root", root, "--state-dir", state] };
}

export function createToken(name: string, args: string[]): string {
  const made = JSON.parse(command("token", "create", name, "--json", ...args)) as { token: string };
  return made.token;
}

/** Transport options that log in with `token`. */
export function bearer(token: string, headers: Record<string, string> = {}) {
  return { requestInit: { headers: { ...headers, authorization: `Bearer ${token}` } } };
}

/** Returns the port that `server` was given. */
export async function listen(server: net.Server, host = "127.0.0.1"): Promise<number> {
  await once(server.listen(0, host), "listening");
  return (server.address() as net.AddressInfo).port;
}

/** Passes each connection's bytes on, unchanged, to `target`. */
export function relay(target: () => net.TcpNetConnectOpts): net.Server & Disposable {
  const server = net.createServer({ noDelay: true }, (socket) => {
    pipeline(socket, net.connect({ ...target(), noDelay: true }), socket, () => undefined);
  });
  return Object.assign(server, { [Symbol.dispose]: () => void server.close() });
}
