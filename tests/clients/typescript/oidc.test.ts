// Logging in with the access tokens of a real OpenID Connect provider.

import assert from "node:assert/strict";
import { type KeyObject, generateKeyPairSync } from "node:crypto";
import fs from "node:fs";
import http from "node:http";
import path from "node:path";
import { it } from "node:test";

import * as v2 from "@modelcontextprotocol/client";
import { SignJWT, UnsecuredJWT, decodeJwt } from "jose";

import { connectV2 } from "./clients.ts";
import { Gateway, auditStreams, command } from "./gateway.ts";
import { AUDIENCE, CLIENT_SECRET, Issuer, OTHER_RESOURCE, makeKey } from "./issuer.ts";
import { bearer, createToken, listen, makeSite, serve } from "./server.ts";

const METADATA = "/.well-known/oauth-protected-resource";
const POLICY = `
  @id("writers") permit (principal in Group::"writers", action, resource);
  @id("bob-calls") permit (principal == Agent::"bob", action == Action::"call", resource)
  when { resource in [Tool::"fs_list_directory", Tool::"fs_read_full_text"] };
  @id("readers") permit (principal in Group::"readers", action in Action::"observe", resource is Entry)
  when { resource.path == "/" || resource.path == "/public.txt" };`;

type Site = ReturnType<typeof makeSite>;

function serveFor(issuer: Issuer, site: Site, ...flags: string[]) {
  const oidc = ["--oidc-issuer", issuer.url, "--oidc-audience", AUDIENCE];
  return serve(...site.args, ...oidc, "--transport", "http", ...flags);
}

async function connect(url: URL, options: v2.StreamableHTTPClientTransportOptions) {
  const client = await connectV2(new v2.StreamableHTTPClientTransport(url, options), "2026-07-28");
  return Object.assign(new Gateway(client), { [Symbol.asyncDispose]: () => client.close() });
}

async function initialize(url: URL, token?: string) {
  const clientInfo = { name: "fetch", version: "1" };
  const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo };
  const reply = await fetch(url, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      accept: "application/json, text/event-stream",
      ...(token && bearer(token).requestInit.headers),
    },
    body: JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params }),
  });
  return { status: reply.status, headers: reply.headers, text: await reply.text() };
}

/** Those fields of each record of that kind, from a sealed log. */
function recorded(site: Site, kind: string, ...fields: string[]): unknown[][] {
  command("audit", "verify", "--strict", "--state-dir", site.state);
  const records = auditStreams(site.state).flat();
  return records.filter((one) => one.kind === kind).map((one) => fields.map((name) => one[name]));
}

const groupClaims = {
  groups: (groups: string[]) => ({ groups }),
  "realm_access.roles": (roles: string[]) => ({ realm_access: { roles }, groups: ["writers"] }),
};
for (const [claim, holding] of Object.entries(groupClaims)) {
  it(`two subjects see different tools and files, by the claim ${claim}`, async () => {
    await using issuer = await Issuer.start({ ada: holding(["writers"]), bob: holding(["readers"]) });
    using site = makeSite();
    const policy = path.join(site.path, "policy.cedar");
    fs.writeFileSync(policy, POLICY);
    fs.writeFileSync(path.join(site.root, "public.txt"), "for all");
    fs.writeFileSync(path.join(site.root, "private.txt"), "for writers");
    const flags = claim === "groups" ? [] : ["--oidc-groups-claim", claim];
    await using server = await serveFor(issuer, site, "--policy", policy, ...flags);
    await using ada = await connect(server.url, bearer(await issuer.token("ada")));
    await using bob = await connect(server.url, bearer(await issuer.token("bob")));

    assert.ok((await ada.toolNames()).includes("fs_write_text"));
    assert.deepEqual((await bob.toolNames()).sort(), ["fs_list_directory", "fs_read_full_text"]);

    const files = async (agent: Gateway) => {
      const args = { source_dir: site.root, recursive: true, only_files: true };
      const paths = await agent.collect<string>("fs_list_directory", args, "paths");
      return paths.map((file) => path.basename(file));
    };
    assert.deepEqual(await files(ada), ["private.txt", "public.txt"]);
    assert.deepEqual(await files(bob), ["public.txt"]);
    const read = { file_path: "private.txt" };
    assert.equal((await ada.call("fs_read_full_text", read)).content, "for writers");
    assert.equal((await bob.refusal("fs_read_full_text", read)).code, "POLICY_DENIED");

    await server.stop();
    const callers = [["ada", ["writers"]], ["bob", ["readers"]]];
    assert.deepEqual(recorded(site, "call", "agent", "groups"), [...callers, ...callers]);
  });
}

it("a bad token gets 401, the way to a good one, and a record", async () => {
  await using issuer = await Issuer.start({ ada: {}, robot: {}, local: {}, anonymous: {} });
  using site = makeSite();
  createToken("robot", site.args);
  await using server = await serveFor(issuer, site);

  const claims = decodeJwt(await issuer.token("ada"));
  const { kid, privateKey, publicKey } = issuer.key;
  const sign = (changes: object, key: KeyObject | Uint8Array = privateKey, alg = "RS256") =>
    new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg, kid, typ: "at+jwt" }).sign(key);
  // So each of those below is refused for its one difference.
  assert.equal((await initialize(server.url, await sign({}))).status, 200);

  const publicPem = Buffer.from(publicKey.export({ type: "spki", format: "pem" }));
  const refused: [reason: string, token?: string][] = [
    ["missing_token"],
    ["expired_token", await sign({ exp: Math.floor(Date.now() / 1000) - 5 })],
    ["wrong_audience", await issuer.token("ada", OTHER_RESOURCE)],
    ["wrong_issuer", await sign({ iss: `${issuer.url}/other` })],
    ["unsigned_token", new UnsecuredJWT(claims).encode()],
    ["unsupported_algorithm", await sign({}, generateKeyPairSync("ec", { namedCurve: "P-521" }).privateKey, "ES512")],
    ["bad_signature", await sign({}, publicPem, "HS256")],
    ["bad_signature", await sign({}, makeKey().privateKey)],
    ["bad_claims", await sign({ exp: undefined })],
    ["bad_claims", await sign({ groups: [1] })],
    ["bad_claims", await sign({ groups: undefined, hasgroups: true })],
    ["bad_claims", await sign({ groups: undefined, _claim_names: { groups: "src1" } })],
    ["reserved_subject", await issuer.token("robot")],
    ["reserved_subject", await issuer.token("local")],
    ["reserved_subject", await issuer.token("anonymous")],
  ];
  const challenge = `Bearer resource_metadata="${server.url.origin}${METADATA}/mcp"`;
  for (const [reason, token] of refused) {
    const { status, headers, text } = await initialize(server.url, token);
    assert.equal(text.includes("algorithm ES512"), reason === "unsupported_algorithm");
    assert.equal(status, 401, reason);
    const error = token ? ', error="invalid_token"' : "";
    assert.equal(headers.get("www-authenticate"), challenge + error);
  }

  await server.stop();
  const expected = refused.map(([reason]) => [reason, 401, "127.0.0.1"]);
  assert.deepEqual(recorded(site, "rejected", "reason", "status", "peer"), expected);
  const written = JSON.stringify(auditStreams(site.state)) + server.output;
  assert.ok(!refused.some(([, token]) => token && written.includes(token)), "a token was logged");
});

it("the issuer's new key replaces its old one without a restart", async () => {
  await using issuer = await Issuer.start({ ada: {} });
  using site = makeSite();
  await using server = await serveFor(issuer, site);
  const old = await issuer.token("ada");
  assert.equal((await initialize(server.url, old)).status, 200);

  issuer.useKey(makeKey());
  assert.equal((await initialize(server.url, await issuer.token("ada"))).status, 200);
  assert.equal((await initialize(server.url, old)).status, 401);
});

it("an issuer that is down at the start keeps out only its own tokens, until it is up", async () => {
  await using issuer = await Issuer.start({ ada: {} });
  using site = makeSite();
  const [own, issued] = [createToken("robot", site.args), await issuer.token("ada")];
  issuer.isDown = true;
  await using server = await serveFor(issuer, site);

  const { status, headers } = await initialize(server.url, issued);
  assert.equal(status, 503);
  assert.match(headers.get("retry-after") ?? "", /^\d+$/);
  assert.equal((await initialize(server.url, own)).status, 200);
  assert.equal((await initialize(server.url)).status, 401);

  issuer.isDown = false;
  assert.equal((await initialize(server.url, issued)).status, 200);
  // The keys are cached from here on.
  issuer.isDown = true;
  assert.equal((await initialize(server.url, issued)).status, 200);
});

it("RFC 9728 metadata leads an official client to the issuer", async () => {
  await using issuer = await Issuer.start({ ada: {} });
  using site = makeSite();
  await using server = await serveFor(issuer, site);
  for (const route of [METADATA, `${METADATA}/mcp`]) {
    assert.partialDeepStrictEqual(await (await fetch(new URL(route, server.url))).json(), {
      resource: server.url.href,
      authorization_servers: [issuer.url],
      bearer_methods_supported: ["header"],
    });
  }

  // The client only compares expectedIssuer with the one that it discovers.
  const credentials = { clientId: "ada", clientSecret: CLIENT_SECRET, expectedIssuer: issuer.url };
  const authProvider = new v2.ClientCredentialsProvider(credentials);
  await using ada = await connect(server.url, { authProvider });
  await ada.call("fs_write_text", { file_path: "note.txt", text: "hello" });
  await server.stop();
  assert.deepEqual(recorded(site, "call", "agent", "tool"), [["ada", "fs_write_text"]]);
});

it("an official client asks the issuer for the scopes that the gateway names", async () => {
  await using issuer = await Issuer.start({});
  using site = makeSite();
  const scopes = ["api://fsgate/access", "openid", "profile"];
  await using server = await serveFor(issuer, site, "--oidc-scope", "api://fsgate/access,openid profile");
  const metadata: unknown = await (await fetch(new URL(METADATA, server.url))).json();
  assert.partialDeepStrictEqual(metadata, { scopes_supported: scopes });
  const { headers } = await initialize(server.url);
  assert.ok(headers.get("www-authenticate")?.endsWith(`, scope="${scopes.join(" ")}"`));

  let login: URL | undefined;
  const authProvider: v2.OAuthClientProvider = {
    redirectUrl: "http://127.0.0.1/callback",
    clientMetadata: { redirect_uris: ["http://127.0.0.1/callback"] },
    clientInformation: () => ({ client_id: "ada", issuer: issuer.url }),
    tokens: () => undefined,
    saveTokens: () => undefined,
    redirectToAuthorization: (url) => void (login = url),
    saveCodeVerifier: () => undefined,
    codeVerifier: () => "",
  };
  await assert.rejects(connect(server.url, { authProvider }));
  assert.deepEqual(login?.searchParams.get("scope")?.split(" "), scopes);
});

for (const [issuerPath, published] of [
  ["", "/.well-known/oauth-authorization-server"],
  ["/", "/.well-known/oauth-authorization-server"],
  ["/tenants/a", "/.well-known/oauth-authorization-server/tenants/a"],
  ["/tenants/a", "/.well-known/openid-configuration/tenants/a"],
  ["/tenants/a", "/tenants/a/.well-known/oauth-authorization-server"],
] as const) {
  it(`the issuer at "${issuerPath}" works if it publishes only ${published}`, async () => {
    const { kid, privateKey, publicKey } = makeKey();
    const pages = new Map<string | undefined, object>();
    await using host = http.createServer((request, response) => {
      const page = pages.get(request.url);
      response.writeHead(page ? 200 : 404).end(JSON.stringify(page));
    });
    const origin = `http://127.0.0.1:${await listen(host)}`;
    const iss = origin + issuerPath;
    pages.set(published, { issuer: iss, jwks_uri: `${origin}/keys` });
    pages.set("/keys", { keys: [{ ...publicKey.export({ format: "jwk" }), kid }] });
    const token = new SignJWT({ iss, aud: AUDIENCE, sub: "ada" }).setProtectedHeader({ alg: "RS256", kid });
    const signed = await token.setExpirationTime("1h").sign(privateKey);
    using site = makeSite();
    const flags = [...site.args, "--transport", "http", "--oidc-issuer", iss, "--oidc-audience", AUDIENCE];
    await using server = await serve(...flags);
    assert.equal((await initialize(server.url, signed)).status, 200);

    // Metadata counts only under the issuer's own name.
    pages.set(published, { issuer: `${origin}/other`, jwks_uri: `${origin}/keys` });
    await using misled = await serve(...flags);
    assert.equal((await initialize(misled.url, signed)).status, 503);
    assert.match(misled.output, /calls the issuer/);
  });
}
