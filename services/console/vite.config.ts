import { defineConfig } from "vite";

export default defineConfig({
  build: {
    target: ["chrome123", "firefox128", "safari17.5"],
    cssCodeSplit: false,
    modulePreload: { polyfill: false },
    license: { fileName: "licenses.txt" },
    rolldownOptions: {
      // "use client" is for servers that render React.
      checks: { bundlerTimings: false, moduleLevelDirective: false },
      // Libraries get files of their own, which stay the same in git and in caches when the console changes.
      output: { codeSplitting: { groups: [{ name: "lib", test: /node_modules\/(?!lucide)/, tags: ["$initial"] }] } },
    },
  },
  server: { proxy: { "/reins.v1.": process.env.REINS_URL ?? "http://127.0.0.1:7070" } },
});
