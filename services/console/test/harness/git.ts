import { execFileSync, spawnSync } from "node:child_process";
import { buffer } from "node:stream/consumers";
import { listen } from "./model";
import type { Reins } from "./reins";

/** Serves a repository with the files over HTTP, through git's own CGI program. */
export async function gitServer(reins: Reins, files: Record<string, string>) {
  const cwd = reins.folder("remote/app", files);
  const git = (...args: string[]) => execFileSync("git", args, { cwd, env: reins.env, encoding: "utf8" });
  git("init", "-q", "-b", "main");
  git("config", "http.receivepack", "true");
  git("add", ".");
  git("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-q", "-m", "Start");
  const server = await listen((request, response) => {
    void buffer(request).then((input) => {
      const url = new URL(request.url ?? "", "http://git");
      const env = {
        ...reins.env,
        GIT_PROJECT_ROOT: reins.folder("remote"),
        GIT_HTTP_EXPORT_ALL: "1",
        REQUEST_METHOD: request.method,
        PATH_INFO: url.pathname,
        QUERY_STRING: url.search.slice(1),
        CONTENT_TYPE: request.headers["content-type"],
        HTTP_CONTENT_ENCODING: request.headers["content-encoding"],
        GIT_PROTOCOL: request.headers["git-protocol"]?.toString(),
      };
      const { stdout } = spawnSync("git", ["http-backend"], { env, input });
      const end = stdout.indexOf("\r\n\r\n");
      const header = (name: string) => new RegExp(`^${name}: (.*)`, "m").exec(stdout.subarray(0, end).toString())?.[1];
      response.writeHead(parseInt(header("Status") ?? "200"), {
        "content-type": header("Content-Type") ?? "text/plain",
      });
      response.end(stdout.subarray(end + 4));
    });
  });
  return { url: `${server.url}/app`, git, close: server.close };
}
