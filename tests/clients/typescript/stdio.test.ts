// The scenario over stdio, where each client starts and stops the gateway itself.

import { StdioClientTransport as V2Stdio } from "@modelcontextprotocol/client/stdio";
import { StdioClientTransport as V1Stdio } from "@modelcontextprotocol/sdk/client/stdio.js";

import { connectV1, connectV2 } from "./clients.ts";
import { BINARY } from "./gateway.ts";
import { describeScenario } from "./scenario.ts";

describeScenario("@modelcontextprotocol/sdk 1.x over stdio", (args, stderr) =>
  connectV1(new V1Stdio({ command: BINARY, args, stderr })),
);

for (const revision of ["2025-11-25", "2026-07-28"] as const) {
  describeScenario(`@modelcontextprotocol/client 2.x over stdio, ${revision}`, (args, stderr) =>
    connectV2(new V2Stdio({ command: BINARY, args, stderr }), revision),
  );
}
