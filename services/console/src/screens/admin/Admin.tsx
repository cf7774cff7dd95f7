import { Lock } from "lucide-react";
import { adminRpc } from "../../api/client";
import { useCaller, useCan } from "../../auth/caller";
import { NavLink } from "../../ui/basics";
import { Page } from "../../ui/Page";
import { Empty } from "../../ui/states";
import { Audit } from "./Audit";
import { Keys } from "./Keys";
import { Quotas } from "./Quotas";
import { Tenants } from "./Tenants";
import { Usage } from "./Usage";

function UsageAndQuotas() {
  const can = useCan();
  return (
    <>
      {can(adminRpc.reportUsage) && <Usage />}
      <Quotas />
    </>
  );
}

const tabs = [
  { path: "usage", name: "Usage", needs: adminRpc.getQuotas, Screen: UsageAndQuotas },
  { path: "keys", name: "Keys", needs: adminRpc.listKeys, Screen: Keys },
  { path: "audit", name: "Audit trail", needs: adminRpc.listAuditRecords, Screen: Audit },
  { path: "tenants", name: "All tenants", needs: adminRpc.listAllSessions, Screen: Tenants },
];

export default function Admin({ tab }: { tab: string }) {
  const can = useCan();
  const { tenant } = useCaller();
  const open = tabs.filter(({ needs }) => can(needs));
  const Screen = open.find(({ path }) => path === tab)?.Screen;
  return (
    <Page title={can(adminRpc.reportUsage) ? "Admin" : "Quotas"} about={`Tenant: ${tenant}`}>
      {open.length > 1 && (
        <nav className="tabs" aria-label="Admin">
          {open.map(({ path, name }) => (
            <NavLink key={path} href={`/admin/${path}`}>
              {name}
            </NavLink>
          ))}
        </nav>
      )}
      {Screen ? (
        <Screen />
      ) : (
        <Empty icon={Lock} title="Your role has no such page">
          <p>Keys and the audit trail are for admins. Ask one, or sign in with an admin’s key.</p>
        </Empty>
      )}
    </Page>
  );
}
