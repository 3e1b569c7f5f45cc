import { execSync } from "node:child_process";
import { copyFileSync } from "node:fs";
import { buildSync } from "esbuild";

// The relay client reads payloads with the very codec that `meshnode codegen` prints.
copyFileSync("../../meshnode/inputs/codegen/runtime/codec.ts", "src/relay/codec.ts");
execSync("tsc", { stdio: "inherit" });
buildSync({
  entryPoints: ["dist/index.js"],
  outfile: "dist/meshnode.browser.js",
  bundle: true,
  format: "esm",
  minify: true,
});
