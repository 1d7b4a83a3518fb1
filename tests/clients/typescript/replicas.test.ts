// Two stateless replicas behind nginx, configured by the shipped example, while one is killed.

import assert from "node:assert/strict";
import fs from "node:fs";
import { it } from "node:test";

import { StreamableHTTPClientTransport as V2Http } from "@modelcontextprotocol/client";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { connectV1, connectV2 } from "./clients.ts";
import { Gateway, auditStreams, command } from "./gateway.ts";
import { NGINX_ADDRESS, startNginx } from "./nginx.ts";
import { bearer, createToken, listen, makeSite, relay, serve, until } from "./server.ts";

const CLIENT_ADDRESS = "127.0.0.3";

/** Whether a connection to `url` holds bytes that the server has not read. */
function hasUnreadRequest(url: URL): boolean {
  const port = Number(url.port).toString(16).padStart(4, "0");
  const established = new RegExp(`: 0100007F:${port} \\S+ 01 \\w{8}:(?!0{8})`, "i");
  return established.test(fs.readFileSync("/proc/net/tcp", "utf8"));
}

it("calls go on through nginx when a replica is killed, and none is sent twice", async () => {
  using site = makeSite();
  const login = bearer(createToken("ada", site.args), { "x-forwarded-for": "192.0.2.1" });
  const flags = [...site.args, "--transport", "http", "--stateless", "--trusted-proxy", "127.0.0.1"];
  await using victim = await serve(...flags);
  await using survivor = await serve(...flags);
  await using nginx = await startNginx(site.path, victim.url, survivor.url);
  // Otherwise the clients' address would be the same as the one that nginx calls from.
  using front = relay(() => ({ host: NGINX_ADDRESS, port: nginx.port, localAddress: CLIENT_ADDRESS }));
  const url = new URL(`https://127.0.0.1:${await listen(front)}/mcp`);

  const older = await connectV1(new V1Http(url, login));
  const newer = await connectV2(new V2Http(url, login), "2026-07-28");
  const written: string[] = [];
  let count = 0;
  async function write(client: typeof older, text = "text") {
    const file_path = `${++count}.txt`;
    await new Gateway(client).call("fs_write_text", { file_path, text });
    written.push(file_path);
  }
  async function work() {
    for (const client of [older, older, newer, newer]) await write(client);
    // More than nginx takes by default.
    await write(newer, "x".repeat(2 << 20));
  }
  await work();
  assert.equal((await fetch(new URL("/metrics", url))).status, 404);

  // Frozen, the victim is certain to die holding one of the next two calls.
  victim.child.kill("SIGSTOP");
  const status = `/proc/${String(victim.child.pid)}/status`;
  await until("the victim to freeze", () => fs.readFileSync(status, "utf8").includes("(stopped)"));
  const pair = Promise.allSettled([write(newer), write(newer)]);
  await until("a call to reach the victim", () => hasUnreadRequest(victim.url));
  await victim.stop("SIGKILL");
  const lost = (await pair).filter((call) => call.status === "rejected");
  assert.equal(lost.length, 1);
  assert.match(String(lost[0]?.reason), /502/);

  await work();
  await Promise.all([older.close(), newer.close()]);
  assert.equal(await survivor.stop(), 0);
  assert.deepEqual(fs.readdirSync(site.root).sort(), written.sort());

  const streams = auditStreams(site.state).filter(([start]) => start?.operator !== true);
  assert.equal(streams.length, 2);
  const calls = [victim, survivor].flatMap((replica) => {
    const stream = streams.find(([start]) => start?.pid === replica.child.pid) ?? [];
    assert.equal(stream.at(-1)?.sealed === true, replica === survivor);
    const served = stream.filter((record) => record.kind === "call");
    assert.notEqual(served.length, 0);
    return served;
  });
  const callers = calls.map(({ agent, peer }) => [agent, peer]);
  assert.deepEqual(callers, written.map(() => ["ada", CLIENT_ADDRESS]));

  // The victim could not seal its stream.
  command("audit", "seal", "--yes", "--state-dir", site.state);
  command("audit", "verify", "--strict", "--state-dir", site.state);
});
