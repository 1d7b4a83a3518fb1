// A call that is silent for longer than nginx waits, and one that its client gives up on.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { Client as V1Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { type Client, connectV1, connectV2 } from "./clients.ts";
import { Gateway } from "./gateway.ts";
import { NGINX_ADDRESS, startNginx } from "./nginx.ts";
import { bearer, createToken, listen, makeSite, relay, serve, until } from "./server.ts";

const PROXY_SECONDS = 20;
const CALL_SECONDS = 25;

type Connect = (url: URL, login: ReturnType<typeof bearer>) => Promise<Client>;
const older: Connect = (url, login) => connectV1(new V1Http(url, login));
const WAYS: Record<string, [flags: string[], connect: Connect]> = {
  "a session": [["--transport", "http"], older],
  "--stateless": [["--transport", "http", "--stateless"], older],
  "2026-07-28": [
    ["--transport", "http"],
    (url, login) => connectV2(new v2.StreamableHTTPClientTransport(url, login), "2026-07-28"),
  ],
  // eslint-disable-next-line @typescript-eslint/no-deprecated -- it is still served
  SSE: [["--transport", "sse"], (url, login) => connectV2(new v2.SSEClientTransport(url, login), "2025-11-25")],
};

/** A file that takes no space, and minutes to hash. */
function endlessCall(root: string) {
  fs.writeFileSync(path.join(root, "endless"), "");
  fs.truncateSync(path.join(root, "endless"), 2 ** 40);
  return { name: "fs_get_file_info", arguments: { file_path: "endless", calc_digest: true } };
}

describe("behind nginx, a silent call outlasts the proxy's timeout", { concurrency: true }, () => {
  for (const [way, [flags, connect]] of Object.entries(WAYS)) {
    it(way, async () => {
      using site = makeSite();
      const login = bearer(createToken("ada", site.args));
      await using server = await serve(...site.args, ...flags, "--tools", "fs,exec");
      const impatient = { "proxy_read_timeout 75s": `proxy_read_timeout ${PROXY_SECONDS}s` };
      await using nginx = await startNginx(site.path, server.url, server.url, impatient);
      using front = relay(() => ({ host: NGINX_ADDRESS, port: nginx.port }));
      const client = await connect(new URL(server.url.pathname, `https://127.0.0.1:${await listen(front)}`), login);
      try {
        const command = `sleep ${CALL_SECONDS}; echo done`;
        const result = await client.callTool({ name: "execute_command", arguments: { command, timeout: 600 } });
        assert.partialDeepStrictEqual(result, { structuredContent: { stdout: "done\n" } });
      } finally {
        await client.close();
      }
    });
  }
});

it("under --stateless, the 1.x client's cancellation stops its call", async () => {
  using site = makeSite();
  const login = bearer(createToken("ada", site.args));
  await using server = await serve(...site.args, "--transport", "http", "--stateless", "--call-timeout", "3600");
  const client = new V1Client({ name: "tests", version: "1" });
  await client.connect(new V1Http(server.url, login));

  // This client keeps the call's connection open, so only its notification can stop the call.
  const abort = new AbortController();
  const options = {
    signal: abort.signal,
    onprogress: () => {
      abort.abort();
    },
  };
  await assert.rejects(client.callTool(endlessCall(site.root), undefined, options));
  const logs = () => fs.globSync(path.join(site.state, "audit/**/*.jsonl")).map((file) => fs.readFileSync(file, "utf8"));
  await until("the call to stop", () => logs().some((log) => log.includes('"reason":"cancelled"')));
  await new Gateway(client).call("fs_is_file_exists", { file_path: "endless" });
  await client.close();
});
