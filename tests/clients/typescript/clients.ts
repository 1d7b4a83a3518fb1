// The two official TypeScript clients behind one interface, over any of their transports.

import * as v2 from "@modelcontextprotocol/client";
import { Client as V1Client } from "@modelcontextprotocol/sdk/client/index.js";
import type { Transport as V1Transport } from "@modelcontextprotocol/sdk/shared/transport.js";

const CLIENT_INFO = { name: "fsgate-client-tests", version: "1.0.0" };

export interface Client {
  listTools(): Promise<{ tools: { name: string }[] }>;
  callTool(call: { name: string; arguments: Record<string, unknown> }): Promise<unknown>;
  close(): Promise<void>;
  /** Told of what the client would otherwise pass over, such as a line that is not JSON. */
  onerror?: ((error: Error) => void) | undefined;
}

export async function connectV1(transport: V1Transport): Promise<Client> {
  const client = new V1Client(CLIENT_INFO);
  await client.connect(transport);
  return client;
}

export async function connectV2(
  transport: v2.Transport,
  revision: "2025-11-25" | "2026-07-28",
): Promise<Client> {
  const mode = revision === "2026-07-28" ? "auto" : "legacy";
  const client = new v2.Client(CLIENT_INFO, { versionNegotiation: { mode } });
  await client.connect(transport);

  // The client falls back silently, which would leave the newer revision untested.
  const negotiated = client.getNegotiatedProtocolVersion();
  if (negotiated !== revision) {
    await client.close();
    throw new Error(`negotiated ${String(negotiated)}, not ${revision}`);
  }
  return client;
}
