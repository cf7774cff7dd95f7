import { useMutation, useQuery } from "@tanstack/react-query";
import { sessions, workspaces } from "../../api/client";
import { reasonOf } from "../../api/errors";
import { present } from "../../api/queries";
import type { Session } from "../../gen/reins/v1/session_pb";
import { Button, Check, Dialog, Field, Form } from "../../ui/basics";
import { Checks } from "../../ui/facts";
import { Loaded, Problem } from "../../ui/states";
import { clean } from "../../ui/text";
import { Changes } from "./Changes";

/** Pushes the files that it shows and no others: the server refuses if they have changed since. */
export function Push({ session, workspaceId, close }: { session: Session; workspaceId: string; close: () => void }) {
  const query = useQuery({
    queryKey: ["push", workspaceId],
    queryFn: async () => {
      const diff = await workspaces.getDiff({ workspaceId });
      const [{ workspace }, { facts }] = await Promise.all([
        workspaces.getWorkspace({ workspaceId }),
        sessions.getFacts({ sessionId: session.id }),
      ]);
      return { diff, workspace: present(workspace), checks: facts?.checks ?? [] };
    },
    staleTime: "static",
    gcTime: 0,
  });
  const push = useMutation({
    mutationFn: async (request: Parameters<typeof workspaces.pushBranch>[0]) => ({
      branch: request.branch ?? "",
      commit: (await workspaces.pushBranch(request)).commit,
    }),
  });
  return (
    <Dialog title="Push a branch" onClose={close}>
      {push.data ? (
        <>
          <p className="callout good" role="status">
            Pushed <code>{push.data.commit.slice(0, 12)}</code> to <code>{push.data.branch}</code>.
          </p>
          <Button onClick={close}>Done</Button>
        </>
      ) : (
        <Loaded query={query} what="what would be pushed">
          {({ diff, workspace, checks }) => (
            <Form
              onSubmit={(field, data) =>
                push.mutate({
                  workspaceId,
                  expectedTree: diff.tree,
                  branch: field("branch"),
                  message: field("message"),
                  url: field("url"),
                  keepCommits: data.has("keep"),
                  credential: field("token") ? { token: field("token") } : undefined,
                })
              }
            >
              <Field label="Repository’s URL">
                <input name="url" type="url" required defaultValue={workspace.gitUrl} />
              </Field>
              <div className="columns">
                <Field label="Branch">
                  <input name="branch" required placeholder="fix/median" autoCapitalize="off" spellCheck={false} />
                </Field>
                <Field label="Access token" hint="It is never stored.">
                  <input name="token" type="password" autoComplete="off" />
                </Field>
              </div>
              <Field label="Commit message">
                <textarea name="message" rows={2} required defaultValue={clean(session.summary?.title ?? "")} />
              </Field>
              <Check name="keep">Keep the agent’s own commits, with any files that are only in them</Check>
              <dl className="pairs">
                <dt>Checks</dt>
                <dd>
                  <Checks checks={checks} />
                </dd>
              </dl>
              <Problem error={push.error} />
              {reasonOf(push.error) === "TREE_CHANGED" ? (
                <Button onClick={() => void query.refetch().then(() => push.reset())}>
                  Show the files as they are now
                </Button>
              ) : (
                <Button type="submit" className="primary" busy={push.isPending}>
                  Push the changes below
                </Button>
              )}
              <Changes key={diff.tree} changes={diff} of="workspaces" />
            </Form>
          )}
        </Loaded>
      )}
    </Dialog>
  );
}
