// The source tree that the gateway is locked to, and what find and grep see in it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import fs from "node:fs";
import path from "node:path";

import sampleTree from "../sample-tree.json" with { type: "json" };

/** A word that nearly every source tree has, in a small share of its files. */
export const TERM = "TODO";
export const SECRET = "do-not-disclose-7f3a9c";

/** SOURCE_TREE if it is set, else the sample tree, written under `temporary`. */
export class Tree implements Disposable {
  readonly root: string;
  /** The only place that tests change, so that a real tree is left as it was. */
  readonly scratch: string;
  readonly envFile: string;

  constructor(temporary: string) {
    this.root = fs.realpathSync(process.env.SOURCE_TREE ?? writeSample(temporary));
    this.scratch = fs.mkdtempSync(path.join(this.root, "scratch-"));
    this.envFile = path.join(this.scratch, ".env");
    // It holds the term, so a search that ignored the policy would return it.
    fs.writeFileSync(this.envFile, `TOKEN=${SECRET} # ${TERM}: rotate\n`);
  }

  [Symbol.dispose](): void {
    fs.rmSync(this.scratch, { recursive: true });
  }

  entries(): string[] {
    return outputLines("find", [this.root, "-mindepth", "1"]);
  }

  matchingFiles(): string[] {
    return this.#grep("-l");
  }

  /** Each as `path:number:text`. */
  matchingLines(): string[] {
    return this.#grep("-n");
  }

  lastMatchingFile(): string {
    const file = this.matchingFiles().at(-1);
    assert.ok(file);
    return file;
  }

  #grep(format: string): string[] {
    return outputLines("grep", ["-rIF", format, "--exclude=.env", TERM, this.root]);
  }
}

function writeSample(temporary: string): string {
  const root = path.join(temporary, "tree");
  for (const [name, content] of Object.entries(sampleTree)) {
    const file = path.join(root, name);
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, content);
  }
  return root;
}

/** Sorted. grep fails if nothing matches, so no comparison passes by being empty. */
function outputLines(program: string, args: string[]): string[] {
  const env = { ...process.env, LC_ALL: "C" };
  const output = execFileSync(program, args, { encoding: "utf8", env, maxBuffer: Infinity });
  return output.split(/\r?\n/).slice(0, -1).sort();
}
