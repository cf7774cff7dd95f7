import { useEffect, type ReactNode } from "react";
import { Store } from "../api/store";

export const pageTitle = new Store("");

export function useTitle(title: string): void {
  useEffect(() => pageTitle.set(title), [title]);
}

export function Page(props: {
  title: string;
  about?: string;
  action?: ReactNode;
  narrow?: boolean;
  children: ReactNode;
}) {
  useTitle(props.title);
  return (
    <div className="scroll">
      <div className={`page ${props.narrow ? "narrow" : ""}`}>
        <header className="row spread">
          <div>
            <h1>{props.title}</h1>
            {props.about && <p className="muted">{props.about}</p>}
          </div>
          {props.action}
        </header>
        {props.children}
      </div>
    </div>
  );
}
