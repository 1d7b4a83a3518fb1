// The scenario over each network transport, logged in with one of the gateway's own tokens.

/* eslint-disable @typescript-eslint/no-deprecated -- SSE is deprecated, and still served. */

import assert from "node:assert/strict";
import fs from "node:fs";

import * as v2 from "@modelcontextprotocol/client";
import { SSEClientTransport as V1Sse } from "@modelcontextprotocol/sdk/client/sse.js";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { type Client, connectV1, connectV2 } from "./clients.ts";
import { describeScenario } from "./scenario.ts";
import { bearer, createToken, serve } from "./server.ts";

type Connect = (url: URL, login: ReturnType<typeof bearer>) => Promise<Client>;

function describeOver(flags: string, name: string, connect: Connect): void {
  describeScenario(`@modelcontextprotocol/${name}, ${flags}`, async (args, stderr) => {
    const login = bearer(createToken("ada", args));
    await using starting = new AsyncDisposableStack();
    const server = starting.use(await serve(...args, ...flags.split(" ")));
    starting.defer(() => void fs.writeSync(stderr, server.output));
    const client = await connect(server.url, login);

    const [running, close] = [starting.move(), client.close.bind(client)];
    client.close = async () => {
      await close().finally(() => running.disposeAsync());
      assert.equal(server.child.exitCode, 0);
    };
    return client;
  });
}

for (const stateless of [false, true]) {
  const flags = `--transport http${stateless ? " --stateless" : ""}`;

  describeOver(flags, "sdk 1.x", async (url, login) => {
    const transport = new V1Http(url, login);
    const client = await connectV1(transport);
    assert.equal(transport.sessionId === undefined, stateless);
    return client;
  });

  for (const revision of ["2025-11-25", "2026-07-28"] as const) {
    describeOver(flags, `client 2.x, ${revision}`, async (url, login) => {
      const transport = new v2.StreamableHTTPClientTransport(url, login);
      const client = await connectV2(transport, revision);
      assert.equal(transport.sessionId === undefined, stateless || revision === "2026-07-28");
      return client;
    });
  }
}

describeOver("--transport sse", "sdk 1.x", (url, login) => connectV1(new V1Sse(url, login)));
describeOver("--transport sse", "client 2.x", (url, login) =>
  connectV2(new v2.SSEClientTransport(url, login), "2025-11-25"),
);
