// Two stateless replicas behind nginx, configured by the shipped example, while one is killed.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import { it } from "node:test";
import tls from "node:tls";

import { StreamableHTTPClientTransport as V2Http } from "@modelcontextprotocol/client";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { connectV1, connectV2 } from "./clients.ts";
import { Gateway, auditStreams, command } from "./gateway.ts";
import { Program, bearer, createToken, listen, makeSite, relay, serve, until } from "./server.ts";

const EXAMPLE = path.join(import.meta.dirname, "../../../deploy/nginx.conf");
/** nginx cannot take port 0. On an address of its own, a port found free stays free. */
const NGINX_ADDRESS = "127.0.0.2";
const CLIENT_ADDRESS = "127.0.0.3";

async function startNginx(prefix: string, first: URL, second: URL) {
  const probe = net.createServer();
  const port = await listen(probe, NGINX_ADDRESS);
  await probe[Symbol.asyncDispose]();

  let config = fs.readFileSync(EXAMPLE, "utf8");
  for (const [example, actual] of Object.entries({
    "listen 443": `listen ${NGINX_ADDRESS}:${port}`,
    "10.0.0.11:8000": first.host,
    "10.0.0.12:8000": second.host,
  })) {
    assert.ok(config.includes(example), `the example has no ${example}`);
    config = config.replace(example, actual);
  }
  fs.writeFileSync(path.join(prefix, "nginx.conf"), config);

  const request = `req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test
    -addext subjectAltName=IP:127.0.0.1`;
  execFileSync("openssl", request.split(/\s+/), { cwd: prefix, stdio: "pipe" });
  tls.setDefaultCACertificates([fs.readFileSync(path.join(prefix, "cert.pem"), "utf8")]);

  // Started by root, the workers run as nobody.
  fs.chmodSync(prefix, 0o711);
  const nginx = new Program("nginx", ["-p", prefix, "-c", "nginx.conf", "-g", "daemon off;"]);
  await nginx.started(() => fs.existsSync(path.join(prefix, "nginx.pid")));
  return Object.assign(nginx, { port });
}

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
