import type { Nodes } from "hast";
import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import { Boundary } from "./states";
import { clean, webAddress } from "./text";

/** Parsing can take time that grows with the square of a text's length or nesting, so these are shown as typed. */
function tooHard(text: string): boolean {
  return text.length > 50_000 || /^[ \t>*+-]{200}/m.test(text) || text.split(/[*_[\]]/).length > 4000;
}

/** Cleans the text again once it is parsed, because "&#x202e;" has only then become a character. */
function cleanTree(node: Nodes): void {
  if (node.type === "text" || node.type === "raw") node.value = clean(node.value);
  if ("children" in node) node.children.forEach(cleanTree);
}

/** A link shows where it leads, whatever its words say. */
function WebLink({ href, children }: { href?: string; children?: ReactNode }) {
  const url = webAddress(href);
  if (!url) return <span>{children}</span>;
  return (
    <a href={url.href} target="_blank" rel="noopener noreferrer nofollow">
      {children}
      {children !== url.href && children !== url.origin && <span className="host"> ({url.host})</span>}
    </a>
  );
}

/** The model's headings stay out of the page's outline, and cannot pass for the console's. */
const Heading = ({ children }: { children?: ReactNode }) => <p className="heading">{children}</p>;

const components: Components = {
  a: WebLink,
  img: ({ alt, src }) => (
    <span className="unloaded">
      Image not loaded: {clean(alt ?? "")} {src && <code>{clean(src)}</code>}
    </span>
  ),
  input: ({ checked }) => <span>{checked ? "☑" : "☐"}</span>,
  h1: Heading,
  h2: Heading,
  h3: Heading,
  h4: Heading,
  h5: Heading,
  h6: Heading,
};
const remarkPlugins = [remarkGfm];
const rehypePlugins = [() => cleanTree];

/** The model's words. HTML in them stays text, and nothing in them is fetched. */
export default memo(function Markdown({ text }: { text: string }) {
  const cleaned = clean(text);
  const plain = <p className="prewrap">{cleaned}</p>;
  return (
    <div className="markdown">
      {tooHard(cleaned) ? (
        plain
      ) : (
        <Boundary fallback={plain}>
          <ReactMarkdown components={components} remarkPlugins={remarkPlugins} rehypePlugins={rehypePlugins}>
            {cleaned}
          </ReactMarkdown>
        </Boundary>
      )}
    </div>
  );
});
