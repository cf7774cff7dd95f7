import { timestampFromMs, timestampMs } from "@bufbuild/protobuf/wkt";
import { useInfiniteQuery, useMutation } from "@tanstack/react-query";
import { KeyRound, Plus } from "lucide-react";
import { useState } from "react";
import { admin } from "../../api/client";
import { paged, refresh } from "../../api/queries";
import { useCaller } from "../../auth/caller";
import { Role, type ApiKey } from "../../gen/reins/v1/admin_pb";
import { Badge, Button, Dialog, Field, Form, useNow } from "../../ui/basics";
import { date, word } from "../../ui/format";
import { Empty, Loaded, More, Problem } from "../../ui/states";
import { chosen } from "../choices";
import { Confirm } from "./Confirm";

export function Keys() {
  const [creating, setCreating] = useState(false);
  const [revoking, setRevoking] = useState<ApiKey>();
  const query = useInfiniteQuery({
    ...paged,
    queryKey: ["keys"],
    queryFn: ({ pageParam }) => admin.listKeys({ pageSize: 200, pageToken: pageParam }),
    select: (data) => data.pages.flatMap((page) => page.keys),
  });
  return (
    <>
      <div className="row spread">
        <p className="muted">A key’s name stands for its holder in transcripts and in the audit trail.</p>
        <Button className="primary" onClick={() => setCreating(true)}>
          <Plus /> New key
        </Button>
      </div>
      <Loaded query={query} what="the keys">
        {(keys) =>
          keys.length === 0 ? (
            <Empty icon={KeyRound} title="No keys yet">
              <p>Make one for each person or program that should reach this tenant.</p>
            </Empty>
          ) : (
            <table className="list">
              <thead>
                <tr>
                  <th>Name</th>
                  <th>Role</th>
                  <th>State</th>
                  <th>Created</th>
                  <th className="figure">Action</th>
                </tr>
              </thead>
              <tbody>
                {keys.map((key) => (
                  <Row key={key.id} apiKey={key} revoke={() => setRevoking(key)} />
                ))}
              </tbody>
            </table>
          )
        }
      </Loaded>
      <More query={query} />
      {creating && <NewKey close={() => setCreating(false)} />}
      {revoking && <Revoke apiKey={revoking} close={() => setRevoking(undefined)} />}
    </>
  );
}

function Row({
  apiKey: { name, role, createdAt, expiresAt, revokedAt },
  revoke,
}: {
  apiKey: ApiKey;
  revoke: () => void;
}) {
  const now = useNow(60_000);
  const ended = revokedAt ? `revoked ${date(revokedAt)}` : expiresAt && timestampMs(expiresAt) < now && "expired";
  return (
    <tr>
      <td className="lead">{name}</td>
      <td>{word(Role, role)}</td>
      <td>
        {ended ? (
          <Badge>{ended}</Badge>
        ) : (
          <Badge tone="good">{expiresAt ? `until ${date(expiresAt)}` : "active"}</Badge>
        )}
      </td>
      <td className="muted">
        <span className="when-narrow">made </span>
        {date(createdAt)}
      </td>
      <td className="figure">
        {!revokedAt && (
          <Button className="small danger" aria-label={`Revoke ${name}`} onClick={revoke}>
            Revoke
          </Button>
        )}
      </td>
    </tr>
  );
}

function NewKey({ close }: { close: () => void }) {
  const { owner } = useCaller();
  const create = useMutation({
    mutationFn: (request: Parameters<typeof admin.createKey>[0]) => admin.createKey(request),
    onSettled: () => refresh("keys"),
  });
  const copy = useMutation({ mutationFn: (secret: string) => navigator.clipboard.writeText(secret) });
  const secret = create.data?.secret;
  return (
    <Dialog title="New key" onClose={close}>
      {secret ? (
        <>
          <Field label="Secret" hint="Copy it now. It cannot be shown again.">
            <input readOnly autoFocus value={secret} onFocus={(event) => event.target.select()} />
          </Field>
          <div className="row">
            {isSecureContext && (
              <Button className="primary" onClick={() => copy.mutate(secret)}>
                {copy.isSuccess ? "Copied" : "Copy"}
              </Button>
            )}
            <Button onClick={close}>Done</Button>
          </div>
          <Problem error={copy.error} />
        </>
      ) : (
        <Form
          onSubmit={(field) => {
            const days = Number(field("days"));
            const expiresAt = days ? timestampFromMs(Date.now() + days * 86_400_000) : undefined;
            create.mutate({ name: field("name"), role: chosen(Role, field("role")), expiresAt });
          }}
        >
          <Field label="Name">
            <input name="name" required autoCapitalize="off" spellCheck={false} />
          </Field>
          <Field label="Role">
            <select name="role" defaultValue={Role.VIEWER}>
              <option value={Role.VIEWER}>viewer: reads sessions</option>
              <option value={Role.MEMBER}>member: also runs agents and answers them</option>
              <option value={Role.ADMIN}>admin: also manages keys, and reads the audit trail</option>
              {owner && <option value={Role.OPERATOR}>operator: lists and stops every tenant’s sessions</option>}
            </select>
          </Field>
          <Field label="Expires">
            <select name="days" defaultValue={90}>
              {[1, 30, 90, 365].map((days) => (
                <option key={days} value={days}>
                  {days === 1 ? "in a day" : `in ${days} days`}
                </option>
              ))}
              <option value={0}>never</option>
            </select>
          </Field>
          <Problem error={create.error} />
          <Button type="submit" className="primary" busy={create.isPending}>
            Create the key
          </Button>
        </Form>
      )}
    </Dialog>
  );
}

function Revoke({ apiKey, close }: { apiKey: ApiKey; close: () => void }) {
  const own = useCaller().id === apiKey.id;
  const revoke = () => admin.revokeKey({ keyId: apiKey.id });
  return (
    <Confirm title={`Revoke ${apiKey.name}?`} action="Revoke the key" act={revoke} list="keys" close={close}>
      <p>Its next call fails, and this cannot be undone. Work that it started goes on until someone stops it.</p>
      {own && <p className="callout warn">You signed in with this key, and will be signed out.</p>}
    </Confirm>
  );
}
