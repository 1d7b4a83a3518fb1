// A real OpenID Connect provider on loopback, giving JWT access tokens for client credentials.

import assert from "node:assert/strict";
import { generateKeyPairSync, randomUUID } from "node:crypto";
import http from "node:http";

import Provider from "oidc-provider";

import { listen } from "./server.ts";

export const AUDIENCE = "fsgate";
export const CLIENT_SECRET = "client-secret";
/** The one resource whose tokens are not for the gateway. */
export const OTHER_RESOURCE = "urn:example:other";

export function makeKey() {
  return { kid: randomUUID(), ...generateKeyPairSync("rsa", { modulusLength: 2048 }) };
}

/** The clients, whose ids become subjects, each with its further claims. */
type Clients = Record<string, Record<string, unknown>>;

export class Issuer implements AsyncDisposable {
  url = "";
  key = makeKey();
  /** It keeps its port while down, so that nothing else can take it. */
  isDown = false;
  readonly #clients: Clients;
  #provider?: Provider;
  readonly #server = http.createServer((request, response) => {
    if (this.isDown) request.socket.destroy();
    else void this.#provider?.callback()(request, response);
  });

  private constructor(clients: Clients) {
    this.#clients = clients;
  }

  static async start(clients: Clients): Promise<Issuer> {
    const issuer = new Issuer(clients);
    issuer.url = `http://127.0.0.1:${await listen(issuer.#server)}`;
    issuer.useKey(issuer.key);
    return issuer;
  }

  /** Signs with `key` from now on, and publishes no other. */
  useKey(key: Issuer["key"]): void {
    this.key = key;
    this.#provider = new Provider(this.url, {
      jwks: { keys: [{ ...key.privateKey.export({ format: "jwk" }), kid: key.kid }] },
      clients: Object.keys(this.#clients).map((client_id) => ({
        client_id,
        client_secret: CLIENT_SECRET,
        grant_types: ["client_credentials"],
        response_types: [],
      })),
      extraTokenClaims: (_, token) => this.#clients[token.clientId ?? ""],
      ttl: { ClientCredentials: 3600 },
      features: {
        devInteractions: { enabled: false },
        clientCredentials: { enabled: true },
        resourceIndicators: {
          getResourceServerInfo: (_, resource) => ({
            audience: resource === OTHER_RESOURCE ? resource : AUDIENCE,
            accessTokenFormat: "jwt",
            scope: "",
          }),
        },
      },
    });
  }

  async token(client: string, resource = "urn:example:fsgate"): Promise<string> {
    const reply = await fetch(`${this.url}/token`, {
      method: "POST",
      headers: { authorization: `Basic ${btoa(`${client}:${CLIENT_SECRET}`)}` },
      body: new URLSearchParams({ grant_type: "client_credentials", resource }),
    });
    const body = (await reply.json()) as { access_token?: string };
    assert.ok(body.access_token, JSON.stringify(body));
    return body.access_token;
  }

  async [Symbol.asyncDispose](): Promise<void> {
    this.#server.closeAllConnections();
    await this.#server[Symbol.asyncDispose]();
  }
}
