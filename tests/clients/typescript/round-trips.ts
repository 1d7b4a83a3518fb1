// The benchmarks' client. It prints each server's median time in seconds, as JSON.
//
// Usage: round-trips.ts MODE PLAN COUNT
//   calls       COUNT calls in each of 10 turns, through the official client
//   bare-calls  the same through a client that parses nothing, on the sockets that Node gives its children
//   starts      COUNT starts, each up to the first list of tools
//   search      COUNT searches, each a new server's first call. It also prints the paths that were found

import { spawn } from "node:child_process";

import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

import { type Client, connectV1 } from "./clients.ts";

type Arguments = Record<string, unknown>;
type Plan = Record<string, [words: string[], tool: string, args: Arguments]>;
type TimedClient = Pick<Client, "callTool" | "close">;
interface SearchPage {
  structuredContent: { res: { info: { paths: string[]; next_cursor?: string } } };
}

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

const [mode, planText = "", countText] = process.argv.slice(2);
const plan = Object.entries(JSON.parse(planText) as Plan);
const count = Number(countText);
const times: Record<string, number[]> = {};
const found: Record<string, string[]> = {};

async function timed<T>(name: string, work: () => Promise<T>): Promise<T> {
  const started = performance.now();
  const result = await work();
  (times[name] ??= []).push((performance.now() - started) / 1000);
  return result;
}

async function timeCalls(connect: (words: string[]) => Promise<TimedClient>): Promise<void> {
  const rivals = [];
  for (const [name, [words, tool, args]] of plan) {
    rivals.push({ name, call: { name: tool, arguments: args }, client: await connect(words) });
  }
  for (let turn = 0; turn < 10; turn++) {
    for (const { name, call, client } of rivals) {
      let reply: unknown;
      for (let made = 0; made < count; made++) reply = await timed(name, () => client.callTool(call));
      const json = reply instanceof Buffer ? reply : JSON.stringify(reply);
      if (json.length < 4096) throw new Error(`${name} answered ${json.toString()}`);
    }
  }
  for (const { client } of rivals) await client.close();
}

async function allPaths(client: TimedClient, tool: string, args: Arguments): Promise<string[]> {
  const page = (await client.callTool({ name: tool, arguments: args })) as SearchPage;
  const { paths, next_cursor: cursor } = page.structuredContent.res.info;
  return cursor === undefined ? paths : paths.concat(await allPaths(client, tool, { ...args, cursor }));
}

async function timeNewServers(): Promise<void> {
  for (let turn = 0; turn < count; turn++) {
    for (const [name, [words, tool, args]] of plan) {
      const connect = () => connectOfficial(words);
      const client = await (mode === "starts" ? timed(name, connect) : connect());
      if (mode === "search") found[name] = await timed(name, () => allPaths(client, tool, args));
      await client.close();
    }
  }
}

if (mode === "starts" || mode === "search") await timeNewServers();
else await timeCalls(mode === "calls" ? connectOfficial : connectBare);
const median = (taken: number[]) => taken.sort((a, b) => a - b)[taken.length >> 1];
const medians = Object.fromEntries(Object.entries(times).map(([name, taken]) => [name, median(taken)]));
console.log(JSON.stringify({ medians, found }));
