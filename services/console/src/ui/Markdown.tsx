import type { Nodes } from "hast";
import { memo, type ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import remarkGfm from "remark-gfm";
import type {} from "remark-parse";
import type { Processor } from "unified";
import { Boundary } from "./states";
import { clean, webAddress } from "./text";

/**
 * Whether a text could freeze the page, and so is shown as typed. Parsing time grows with the square of the markup and
 * of the nesting, and a table has a cell for each column of each row, however little was written.
 */
function tooHard(text: string): boolean {
  if (text.length > 50_000 || /^[ \t>*+\-\d.)]{200}/m.test(text)) return true;
  if (text.split(/[*_[\]~|<\n]/).length > 4000 || /\S{2000}/.test(text)) return true;
  const lines = text.split("\n");
  return lines.some((line) => line.split("|").length * lines.length > 10_000);
}

/** The definition of a link or a footnote can hold words that would never be shown, so definitions stay text. */
function withoutDefinitions(this: Processor): undefined {
  (this.data().micromarkExtensions ??= []).push({ disable: { null: ["definition", "gfmFootnoteDefinition"] } });
}

/** Cleans the text again once it is parsed, because "&#x202e;" has only then become a character. */
function cleanTree(node: Nodes): void {
  if (node.type === "text" || node.type === "raw") node.value = clean(node.value);
  if ("children" in node) node.children.forEach(cleanTree);
}

/** A link shows where it leads, whatever its words say. */
function WebLink({ href, children }: { href?: string; children?: ReactNode }) {
  const url = webAddress(href);
  if (!url)
    return (
      <span>
        {children}
        {href && href !== children && <span className="host"> ({clean(href)})</span>}
      </span>
    );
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
const remarkPlugins = [remarkGfm, withoutDefinitions];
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
