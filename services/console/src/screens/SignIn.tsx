import { useMutation, useQuery } from "@tanstack/react-query";
import { anonymous } from "../auth/credential";
import { goToIssuer, signInWithKey } from "../auth/flows";
import { useEffect } from "react";
import { Button, Field, Form } from "../ui/basics";
import { Problem } from "../ui/states";

export function SignIn({ problem }: { problem: unknown }) {
  const options = useQuery({ queryKey: ["sign-in"], queryFn: () => anonymous.getSignInOptions({}) });
  const attempt = useMutation({ mutationFn: (signIn: () => Promise<void>) => signIn() });
  const oidc = options.data?.oidc;
  useEffect(() => {
    document.title = "Sign in · Reins";
  }, []);
  return (
    <main className="signin">
      <div className="card stack wide-gap">
        <h1 className="brand">
          <img src="/icon.svg" alt="" /> Sign in to Reins
        </h1>
        <Problem error={attempt.isIdle ? (problem ?? options.error) : attempt.error} />
        {oidc && (
          <Button className="primary" onClick={() => attempt.mutate(() => goToIssuer(oidc))}>
            Continue with single sign-on
          </Button>
        )}
        <Form onSubmit={(field) => attempt.mutate(() => signInWithKey(field("key")))}>
          <Field label="API key" hint="It signs in this tab, and is not stored.">
            <input name="key" type="password" autoComplete="off" required autoFocus />
          </Field>
          <Button type="submit" className={oidc ? "" : "primary"} busy={attempt.isPending}>
            Sign in with the key
          </Button>
        </Form>
        <p className="hint">
          At a terminal, <code>reins console</code> gives you a link that signs you in. If you have no key, ask your
          tenant’s admin for one.
        </p>
      </div>
    </main>
  );
}
