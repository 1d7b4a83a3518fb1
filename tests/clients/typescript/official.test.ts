// The protocol's own checkers: Inspector's schema lint and the conformance suite.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { it } from "node:test";

import { Program, createToken, makeSite, serve } from "./server.ts";

const CLIENTS = path.dirname(import.meta.dirname);

/** The output of an npm package's program, which must succeed. */
async function run(name: string, args: string[], home: string): Promise<string> {
  const script = path.join(CLIENTS, "node_modules/.bin", name);
  const program = new Program(process.execPath, [script, ...args], { HOME: home });
  await program.ended;
  assert.equal(program.child.exitCode, 0, program.output);
  return program.output;
}

const A_TOOL_OF_EACH_SET = {
  fs: "fs_write_text",
  exec: "execute_command",
  vs: "write_file_binary",
  markdown: "read_mcp-server-mds_markdown_file",
  reference: "edit_file",
};

for (const [set, name] of Object.entries(A_TOOL_OF_EACH_SET)) {
  it(`Inspector's strict lint finds nothing in the schemas of the ${set} set`, async () => {
    using site = makeSite();
    const login = `Authorization: Bearer ${createToken("ada", site.args)}`;
    const flags = ["--tools", set, ...(set === "vs" ? ["--allow-write"] : [])];
    await using server = await serve(...site.args, ...flags, "--transport", "http", "--allow-anonymous");
    const args = ["--cli", server.url.href, "--method", "tools/list", "--strict", "--format", "json"];
    args.push("--connect-timeout", "60000", "--header", login);

    // Mere warnings leave the exit code at 0, so the tool list must be all that it prints.
    const output = await run("mcp-inspector", args, site.path);
    assert.match(output, /^\{.*\}\n$/);
    const { result, ...findings } = JSON.parse(output) as { result: { tools: { name: string }[] } };
    assert.deepEqual(findings, {});
    assert.ok(result.tools.some((tool) => tool.name === name));
  });
}

for (const revision of ["2025-11-25", "2026-07-28"]) {
  it(`the conformance suite for ${revision} fails only where expected`, async (test) => {
    using site = makeSite();
    await using server = await serve(...site.args, "--transport", "http", "--allow-anonymous");

    const expected = path.join(CLIENTS, `conformance/expected-failures-${revision}.yaml`);
    const args = ["server", "--url", server.url.href, "--requirements", revision];
    args.push("--expected-failures", expected, "--timeout", "120000");
    const output = await run("conformance", args, site.path);
    assert.match(output, /^✓ tools-list: /m);
    test.diagnostic(/^Total: .*/m.exec(output)?.[0] ?? "");

    // The exit code leaves out the scenarios that a revision does not score.
    const listed = fs.readFileSync(expected, "utf8").match(/(?<=^ {2}- )[^:\n]+/gm);
    const failed = output.match(/(?<=^✗ )[^:\s]+(?=: \d+ passed)/gm);
    assert.deepEqual([...new Set(failed).difference(new Set(listed))], []);
  });
}
