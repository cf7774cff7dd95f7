import { useMutation, useQuery } from "@tanstack/react-query";
import { Lock } from "lucide-react";
import { useRef, useState } from "react";
import { useLocation } from "wouter";
import { allPages, randomId, sessionRpc, sessions, workspaces } from "../api/client";
import { choicesQuery, present } from "../api/queries";
import { uploadWorkspace } from "../api/upload";
import { useCaller, useCan } from "../auth/caller";
import { Mode, PermissionLevel } from "../gen/reins/v1/controls_pb";
import { Button, Check, Field, Form, Segments } from "../ui/basics";
import { dateTime } from "../ui/format";
import { Page } from "../ui/Page";
import { Empty, Problem } from "../ui/states";
import { clean } from "../ui/text";
import { BudgetFields, budgetsIn, chosen, levelOptions, modeOptions, namedOptions } from "./choices";

const sources = ["Folder", "Git URL", "Archive", "Existing"] as const;
type Source = (typeof sources)[number];
type Fields = (name: string) => string;

export default function NewSession() {
  const can = useCan();
  return (
    <Page title="New session" narrow>
      {can(sessionRpc.createSession) ? (
        <NewSessionForm />
      ) : (
        <Empty icon={Lock} title="Your role cannot start sessions">
          <p>Ask an admin for a member’s key, and sign in with it.</p>
        </Empty>
      )}
    </Page>
  );
}

function NewSessionForm() {
  const { hostFolders } = useCaller();
  const [source, setSource] = useState<Source>(hostFolders ? "Folder" : "Git URL");
  const [asGoal, setAsGoal] = useState(false);
  const [step, setStep] = useState("");
  const choices = useQuery(choicesQuery).data;
  const [, navigate] = useLocation();

  // Each step's request id follows from what it asks for. So after a failure the steps that succeeded are only
  // looked up again, and make no second workspace or session.
  const ids = useRef(new Map<string, string>());
  function idFor(...request: unknown[]): string {
    const key = JSON.stringify(request);
    const id = ids.current.get(key) ?? randomId();
    ids.current.set(key, id);
    return id;
  }

  async function workspaceFrom(field: Fields, archive: FormDataEntryValue | null): Promise<string> {
    if (archive instanceof File) {
      setStep("Uploading the archive…");
      return (await uploadWorkspace(archive, idFor(archive.name, archive.size, archive.lastModified))).id;
    }
    if (source !== "Git URL") return field("workspace");
    setStep("Cloning…");
    const token = field("token");
    const git = { url: field("url"), ref: field("ref"), credential: token ? { token } : undefined };
    const made = await workspaces.createWorkspace({ requestId: idFor(git), source: { case: "git", value: git } });
    return present(made.workspace).id;
  }

  const start = useMutation({
    mutationFn: async ({ field, data }: { field: Fields; data: FormData }) => {
      const session = {
        workspace: await workspaceFrom(field, data.get("archive")),
        private: data.has("private"),
        settings: { backend: field("backend") },
        controls: {
          mode: chosen(Mode, field("mode")),
          permission: chosen(PermissionLevel, field("permission")),
          posture: field("posture"),
          planGateClosed: data.has("plan"),
        },
      };
      setStep("Starting…");
      const sessionId = present((await sessions.createSession({ requestId: idFor(session), session })).session).id;
      const text = field("prompt");
      if (asGoal) await sessions.setGoal({ sessionId, objective: text, budgets: budgetsIn(field) });
      else if (text) await sessions.sendInput({ sessionId, text });
      return sessionId;
    },
  });

  return (
    <Form
      className="stack wide-gap"
      onSubmit={(field, data) => start.mutate({ field, data }, { onSuccess: (id) => navigate(`/sessions/${id}`) })}
    >
      <section className="card stack">
        <h2>Where it works</h2>
        <Segments
          label="Source of the files"
          options={sources.filter((option) => hostFolders || option !== "Folder")}
          value={source}
          onChange={setSource}
        />
        <SourceFields key={source} source={source} />
      </section>
      <section className="card stack">
        <h2>What it should do</h2>
        <Field label="Prompt">
          <textarea name="prompt" rows={4} required={asGoal} placeholder="Fix the failing test" />
        </Field>
        <Check checked={asGoal} onChange={(event) => setAsGoal(event.target.checked)}>
          Make it a Goal: keep working, round after round, until it is done
        </Check>
        {asGoal && <BudgetFields />}
        <Check name="plan">Plan first: write nothing until a human approves a plan</Check>
        <Check name="private">Private: only you and the tenant’s admins see it</Check>
        <div className="columns">
          <Field label="Mode">
            <select name="mode" defaultValue={Mode.CHAT}>
              {modeOptions}
            </select>
          </Field>
          <Field label="Permission">
            <select name="permission">
              <option value="0">default</option>
              {levelOptions}
            </select>
          </Field>
          <Field label="Posture">
            <select name="posture">{namedOptions("off", choices?.postures.map(({ name }) => name) ?? [])}</select>
          </Field>
          <Field label="Backend">
            <select name="backend">{namedOptions("default", choices?.backends.map(({ name }) => name) ?? [])}</select>
          </Field>
        </div>
      </section>
      <Problem error={start.error} />
      <div className="row">
        <Button type="submit" className="primary" busy={start.isPending}>
          Start the session
        </Button>
        <span className="muted" role="status">
          {start.isPending && step}
        </span>
      </div>
    </Form>
  );
}

function SourceFields({ source }: { source: Source }) {
  switch (source) {
    case "Folder":
      return (
        <Field label="Folder’s path" hint="An absolute path on the server’s machine. The agent works in it directly.">
          <input name="workspace" required placeholder="/home/you/project" autoCapitalize="off" spellCheck={false} />
        </Field>
      );
    case "Git URL":
      return (
        <>
          <Field label="Repository’s URL">
            <input name="url" type="url" required placeholder="https://example.com/team/app.git" />
          </Field>
          <div className="columns">
            <Field label="Branch, tag or commit">
              <input name="ref" placeholder="The default branch" autoCapitalize="off" spellCheck={false} />
            </Field>
            <Field label="Access token" hint="For a private repository. It is never stored.">
              <input name="token" type="password" autoComplete="off" />
            </Field>
          </div>
        </>
      );
    case "Archive":
      return (
        <Field label="Archive file" hint="A tar, tar.gz or zip file.">
          <input name="archive" type="file" required />
        </Field>
      );
    case "Existing":
      return <ExistingWorkspace />;
  }
}

function ExistingWorkspace() {
  const { data, error } = useQuery({
    queryKey: ["workspaces"],
    queryFn: () => allPages((pageToken) => workspaces.listWorkspaces({ pageSize: 500, pageToken })),
    select: (pages) => pages.flatMap((page) => page.workspaces),
  });
  return (
    <>
      <Field label="Workspace" hint={data?.length === 0 && "There is none yet. Start from a git URL or an archive."}>
        <select name="workspace" required>
          {data?.map(({ id, gitUrl, source, createdAt }) => (
            <option key={id} value={id}>
              {clean(`${gitUrl || source} · ${dateTime(createdAt)} · ${id}`)}
            </option>
          ))}
        </select>
      </Field>
      <Problem error={error} />
    </>
  );
}
