import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

const BROWSER_GLOBALS =
  "addEventListener clearTimeout document DOMParser fetch FormData history localStorage location scrollTo " +
  "sessionStorage setTimeout URL URLSearchParams";

// The script that fsgate gives Node in commands, and the one that starts it from npm.
const preload = {
  files: ["*.cjs"],
  extends: [js.configs.recommended],
  languageOptions: { globals: { console: "readonly", process: "readonly" } },
};

// The console's script.
const page = {
  files: ["app.js"],
  extends: [js.configs.recommended],
  languageOptions: { globals: Object.fromEntries(BROWSER_GLOBALS.split(" ").map((name) => [name, "readonly"])) },
};

export default defineConfig(preload, page, {
  files: ["typescript/**/*.ts"],
  extends: [js.configs.recommended, ts.configs.strictTypeChecked, ts.configs.stylisticTypeChecked],
  languageOptions: { parserOptions: { projectService: true } },
  rules: {
    "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    // The test runner awaits these itself.
    "@typescript-eslint/no-floating-promises": [
      "error",
      { allowForKnownSafeCalls: [{ from: "package", package: "node:test", name: ["describe", "it"] }] },
    ],
  },
});
