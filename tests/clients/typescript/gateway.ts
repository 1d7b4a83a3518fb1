// One run of the gateway: start it on a tree, call its tools, stop it, check its audit log.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";

import type { Client } from "./clients.ts";
import { SECRET, Tree } from "./tree.ts";

export const BINARY = path.resolve(
  process.env.GATEWAY_BINARY ?? path.join(import.meta.dirname, "../../../target/release/fsgate"),
);

/**
 * Starts BINARY with `args` and its stderr on the given descriptor, and connects to it.
 * Closing the client must also stop the gateway and wait for it, as that seals the log.
 */
export type Connection = (args: string[], stderr: number) => Promise<Client>;

type Arguments = Record<string, unknown>;
type Info = Record<string, unknown>;

interface ToolResult {
  isError?: boolean;
  content: [{ text: string }];
  structuredContent?: unknown;
}

export class Gateway {
  readonly called = new Set<string>();
  readonly #client: Client;

  constructor(client: Client) {
    this.#client = client;
  }

  async toolNames(): Promise<string[]> {
    const { tools } = await this.#client.listTools();
    return tools.map((tool) => tool.name);
  }

  /** The `info` of a call that must succeed. */
  call(tool: string, args: Arguments): Promise<Info> {
    return this.#expect(true, tool, args);
  }

  /** The `info` of a call that must fail. */
  refusal(tool: string, args: Arguments): Promise<Info> {
    return this.#expect(false, tool, args);
  }

  /** The list `field` of a result, gathered from all of its pages. */
  async collect<T>(tool: string, args: Arguments, field: string): Promise<T[]> {
    let page = await this.call(tool, args);
    let items = page[field] as T[];
    while (page.truncated) {
      const cursor = page.next_cursor;
      assert.ok(cursor, "a truncated result has a next_cursor");
      page = await this.call(tool, { ...args, cursor });
      assert.notEqual(page.next_cursor, cursor, "the cursor moves on");
      items = items.concat(page[field] as T[]);
    }
    return items;
  }

  async #expect(success: boolean, tool: string, args: Arguments): Promise<Info> {
    this.called.add(tool);
    const result = (await this.#client.callTool({ name: tool, arguments: args })) as ToolResult;
    assert.ok(!JSON.stringify(result).includes(SECRET), `${tool} disclosed the secret`);

    const { text } = result.content[0];
    assert.equal(!result.isError, success, `${tool} answered ${text.slice(0, 1000)}`);
    const body = JSON.parse(text) as { res: { success: boolean; info: Info } };
    assert.equal(body.res.success, success);
    // Hosts show the model one copy or the other; a failure is text only.
    assert.deepEqual(result.structuredContent, success ? body : undefined);
    return body.res.info;
  }
}

export async function withGateway(
  connect: Connection,
  work: (gateway: Gateway, tree: Tree) => Promise<void>,
): Promise<void> {
  using temporary = fs.mkdtempDisposableSync(path.join(os.tmpdir(), "fsgate-clients-"));
  using tree = new Tree(temporary.path);
  const state = path.join(temporary.path, "state");
  const stderrFile = path.join(temporary.path, "stderr");
  await using stderr = await fs.promises.open(stderrFile, "a");

  try {
    const client = await connect(["--lock-root", tree.root, "--state-dir", state], stderr.fd);
    const gateway = new Gateway(client);
    const protocolErrors: Error[] = [];
    client.onerror = (error) => protocolErrors.push(error);
    try {
      // Clients check results against output schemas only for tools that they have listed.
      await gateway.toolNames();
      await work(gateway, tree);
      assert.deepEqual(protocolErrors, []);
    } finally {
      await client.close();
    }
    checkAuditLog(state, gateway.called);
  } catch (error) {
    console.error(`The gateway's stderr:\n${fs.readFileSync(stderrFile, "utf8")}`);
    throw error;
  }
}

/** The output of a subcommand that must succeed. */
export function command(...args: string[]): string {
  const { status, stdout, stderr } = spawnSync(BINARY, args, { encoding: "utf8", env: {} });
  assert.equal(status, 0, stdout + stderr);
  return stdout;
}

/** The records of each file in the log. No test writes enough for a stream to need two. */
export function auditStreams(state: string): Info[][] {
  return fs.globSync("audit/**/*.jsonl", { cwd: state }).map((name) => {
    const lines = fs.readFileSync(path.join(state, name), "utf8").split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line) as Info);
  });
}

function checkAuditLog(state: string, called: Set<string>): void {
  command("audit", "verify", "--strict", "--state-dir", state);

  // A log that left the calls out would verify too.
  const log = JSON.stringify(auditStreams(state));
  for (const tool of called) {
    assert.ok(log.includes(`"${tool}"`), `${tool} is not in the audit log`);
  }
  assert.ok(!log.includes(SECRET), "the audit log holds the secret");
}
