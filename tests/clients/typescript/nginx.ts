// nginx on loopback, configured by the shipped example.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import net from "node:net";
import path from "node:path";
import tls from "node:tls";

import { Program, listen } from "./server.ts";

const EXAMPLE = path.join(import.meta.dirname, "../../../deploy/nginx.conf");
/** nginx cannot take port 0. On an address of its own, a port found free stays free. */
export const NGINX_ADDRESS = "127.0.0.2";

/** `changes` maps further parts of the example to what replaces them. */
export async function startNginx(prefix: string, first: URL, second: URL, changes: Record<string, string> = {}) {
  const probe = net.createServer();
  const port = await listen(probe, NGINX_ADDRESS);
  await probe[Symbol.asyncDispose]();

  let config = fs.readFileSync(EXAMPLE, "utf8");
  for (const [example, actual] of Object.entries({
    "listen 443": `listen ${NGINX_ADDRESS}:${port}`,
    "10.0.0.11:8000": first.host,
    "10.0.0.12:8000": second.host,
    ...changes,
  })) {
    assert.ok(config.includes(example), `the example has no ${example}`);
    config = config.replace(example, actual);
  }
  fs.writeFileSync(path.join(prefix, "nginx.conf"), config);

  const request = `req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test-${port}
    -addext subjectAltName=IP:127.0.0.1`;
  execFileSync("openssl", request.split(/\s+/), { cwd: prefix, stdio: "pipe" });
  const certificate = fs.readFileSync(path.join(prefix, "cert.pem"), "utf8");
  tls.setDefaultCACertificates([...tls.getCACertificates(), certificate]);

  // Started by root, the workers run as nobody.
  fs.chmodSync(prefix, 0o711);
  const nginx = new Program("nginx", ["-p", prefix, "-c", "nginx.conf", "-g", "daemon off;"]);
  await nginx.started(() => fs.existsSync(path.join(prefix, "nginx.pid")));
  return Object.assign(nginx, { port });
}
