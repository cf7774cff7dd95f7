import { useQuery } from "@tanstack/react-query";
import { workspaces } from "../api/client";
import { clean } from "./text";

const lastPart = (path: string) => path.split("/").findLast((part) => part !== "") ?? path;

/** A folder or a repository by its name, and any other workspace by the start of its id. */
export function WorkspaceName({ workspace }: { workspace: string }) {
  const folder = workspace.startsWith("/");
  const { data: url } = useQuery({
    queryKey: ["workspace", workspace],
    queryFn: async () => (await workspaces.getWorkspace({ workspaceId: workspace })).workspace?.gitUrl ?? "",
    enabled: !folder && workspace !== "",
    staleTime: "static",
  });
  const name = folder ? lastPart(workspace) : url ? lastPart(url).replace(/\.git$/, "") : workspace.slice(0, 9);
  return <bdi title={clean(url ? `${url} (${workspace})` : workspace)}>{clean(name)}</bdi>;
}
