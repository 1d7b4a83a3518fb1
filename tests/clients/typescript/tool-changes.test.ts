// The official clients fetch the tool list again when a reload changes it.

import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { StdioClientTransport as V2Stdio } from "@modelcontextprotocol/client/stdio";
import { Client as V1Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as V1Stdio } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport as V1Http } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

import { BINARY } from "./gateway.ts";
import { makeSite, serve, until } from "./server.ts";

const INFO = { name: "tests", version: "1" };
const ALL = "permit (principal, action, resource);";

for (const transport of ["stdio", "http"]) {
  for (const revision of ["2025-11-25", "2026-07-28"]) {
    it(`on ${transport}, in revision ${revision}`, async () => {
      using site = makeSite();
      const policy = path.join(site.path, "policy.cedar");
      fs.writeFileSync(policy, ALL);
      const program = { command: BINARY, args: [...site.args, "--policy", policy, "--log-level", "warn"] };
      await using server = transport === "http" ? await serve(...program.args, "--transport", "http", "--allow-anonymous") : null;

      let names: string[] = [];
      const onChanged = (_: Error | null, tools: { name: string }[] | null) => {
        names = tools?.map((tool) => tool.name) ?? [];
      };
      const listChanged = { tools: { onChanged } };
      let client;
      if (revision === "2026-07-28") {
        client = new v2.Client(INFO, { listChanged, versionNegotiation: { mode: { pin: revision } } });
        await client.connect(server ? new v2.StreamableHTTPClientTransport(server.url) : new V2Stdio(program));
      } else {
        client = new V1Client(INFO, { listChanged });
        await client.connect(server ? new V1Http(server.url) : new V1Stdio(program));
      }
      try {
        fs.appendFileSync(policy, 'forbid (principal, action in Action::"change", resource);');
        await until("the new list", () => names.includes("fs_read_full_text") && !names.includes("fs_write_text"));
      } finally {
        await client.close();
      }
    });
  }
}
