// For bench/stdio.py: times tool calls from Node, which gives its children sockets, not pipes.
//
// Usage: round-trips.ts bare|official PLAN

import { spawn } from "node:child_process";

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { type Client, connectV1 } from "./clients.ts";

type Plan = Record<string, [words: string[], tool: string, args: Record<string, unknown>]>;
type TimedClient = Pick<Client, "callTool" | "close">;

/** The official client, which parses each reply and checks it against the tool's output schema. */
async function connectOfficial([command = "", ...args]: string[]): Promise<TimedClient> {
  const client = await connectV1(new StdioClientTransport({ command, args, stderr: "ignore" }));
  await client.listTools();
  return client;
}

/** A client that parses nothing. */
async function connectBare([program = "", ...args]: string[]): Promise<TimedClient> {
  const child = spawn(program, args, { stdio: ["pipe", "pipe", "ignore"] });
  let id = 0;
  let pieces: Buffer[] = [];
  let onLine: (line: Buffer) => void = () => undefined;
  child.stdout.on("data", (piece: Buffer) => {
    pieces.push(piece);
    if (piece.at(-1) === 0x0a) {
      const line = Buffer.concat(pieces);
      pieces = [];
      onLine(line);
    }
  });
  const send = (message: object) => child.stdin.write(JSON.stringify(message) + "\n");
  const request = (method: string, params: unknown) =>
    new Promise<Buffer>((resolve) => {
      onLine = resolve;
      send({ jsonrpc: "2.0", id: ++id, method, params });
    });
  const clientInfo = { name: "bench", version: "1" };
  await request("initialize", { protocolVersion: "2025-11-25", capabilities: {}, clientInfo });
  send({ jsonrpc: "2.0", method: "notifications/initialized" });
  return {
    callTool: (call) => request("tools/call", call),
    close: () => new Promise((resolve) => child.stdin.end(resolve)),
  };
}

const [kind, plan = ""] = process.argv.slice(2);
const connect = kind === "official" ? connectOfficial : connectBare;
const rivals = [];
for (const [name, [words, tool, args]] of Object.entries(JSON.parse(plan) as Plan)) {
  const params = { name: tool, arguments: args };
  rivals.push({ name, params, client: await connect(words), times: [] as number[] });
}
for (let turn = 0; turn < 10; turn++) {
  for (const { name, params, client, times } of rivals) {
    for (let call = 0; call < 300; call++) {
      const started = performance.now();
      const reply = await client.callTool(params);
      times.push((performance.now() - started) / 1000);
      const json = reply instanceof Buffer ? reply : JSON.stringify(reply);
      if (json.length < 4096) throw new Error(`${name} answered ${json.toString()}`);
    }
  }
}
const medians: Record<string, number | undefined> = {};
for (const { name, client, times } of rivals) {
  await client.close();
  medians[name] = times.sort((a, b) => a - b)[times.length / 2];
}
console.log(JSON.stringify(medians));
