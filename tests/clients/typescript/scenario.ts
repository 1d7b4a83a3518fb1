// An agent's ordinary work in a source tree, the same for every client and transport.

import assert from "node:assert/strict";
import fs from "node:fs";
import path from "node:path";
import { describe, it } from "node:test";

import { type Connection, type Gateway, withGateway } from "./gateway.ts";
import { TERM, type Tree } from "./tree.ts";

interface Block {
  file_path: string;
  start_line: number;
  text: string;
}

export function describeScenario(name: string, connect: Connection): void {
  describe(name, () => {
    for (const [behaviour, work] of Object.entries(steps)) {
      it(behaviour, () => withGateway(connect, work));
    }
  });
}

function searchOf(tree: Tree) {
  return { dir_path: tree.root, recursive: true, search_term: TERM, ignore_case: false };
}

const steps: Record<string, (gateway: Gateway, tree: Tree) => Promise<void>> = {
  async "lists the entries that find does"(gateway, tree) {
    assert.ok((await gateway.toolNames()).includes("fs_list_directory"));
    const args = { source_dir: tree.root, recursive: true, only_files: false };
    const paths = await gateway.collect<string>("fs_list_directory", args, "paths");
    assert.deepEqual(paths.sort(), tree.entries());
  },

  async "finds the files that grep does"(gateway, tree) {
    const args = searchOf(tree);
    const paths = await gateway.collect<string>("fs_search_files_by_content", args, "paths");
    assert.deepEqual(paths.sort(), tree.matchingFiles());
  },

  async "finds the lines that grep does, over several pages"(gateway, tree) {
    const expected = tree.matchingLines();
    const args = { ...searchOf(tree), limit: Math.ceil(expected.length / 4) };
    const blocks = await gateway.collect<Block>("fs_search_in_files_by_content", args, "results");
    const lines = blocks.flatMap(({ file_path, start_line, text }) =>
      text.split("\n").map((line, index) => [file_path, start_line + index, line].join(":")),
    );
    assert.deepEqual(lines.sort(), expected);
  },

  async "reads a file whole and in part"(gateway, tree) {
    const file = tree.lastMatchingFile();
    const stored = fs.readFileSync(file, "utf8");
    const file_path = path.relative(tree.root, file);

    const whole = await gateway.call("fs_read_full_text", { file_path });
    assert.equal(whole.content, stored);

    const range = { file_path, lines_to_skip: 1, max_lines_to_read: 2 };
    const part = await gateway.call("fs_read_text_range", range);
    assert.equal(part.content, stored.split(/\r?\n/).slice(1, 3).join("\n"));
  },

  async "edits a file and keeps its other bytes"(gateway, tree) {
    const original = tree.lastMatchingFile();
    const pieces = fs.readFileSync(original, "utf8").split(TERM);
    const copy = path.join(tree.scratch, path.basename(original));
    await gateway.call("fs_copy_file", { source_file_path: original, dest_file_path: copy });

    const edit = { file_path: copy, search_term: TERM, replacement: "DONE ✓" };
    const { count } = await gateway.call("fs_file_replace", edit);
    assert.equal(count, pieces.length - 1);
    assert.equal(fs.readFileSync(copy, "utf8"), pieces.join(edit.replacement));
  },

  async "is refused .env, and told by which rule"(gateway, tree) {
    const before = fs.readFileSync(tree.envFile);
    const file_path = tree.envFile;
    const attempts = {
      fs_read_full_text: { file_path },
      fs_write_text: { file_path, text: "TOKEN=changed\n" },
      fs_copy_file: { source_file_path: file_path, dest_file_path: `${tree.scratch}/copy.txt` },
    };
    for (const [tool, args] of Object.entries(attempts)) {
      const { code, message } = await gateway.refusal(tool, args);
      assert.equal(code, "POLICY_DENIED");
      assert.match(String(message), /secret-env-files/);
    }
    assert.deepEqual(fs.readFileSync(tree.envFile), before);
    assert.deepEqual(fs.readdirSync(tree.scratch), [".env"]);
  },
};
