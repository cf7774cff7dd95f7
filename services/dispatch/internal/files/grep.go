package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/dispatch/internal/linematch"
	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/dispatch/internal/tool"
	"github.com/reins/reins/services/dispatch/internal/tree"
	"github.com/reins/reins/services/internal/clip"
	"github.com/reins/reins/services/internal/toolspec"
)

const (
	defaultMatches  = 200
	maxContextLines = 50
	maxPatternBytes = 4096
	shownLineBytes  = 400
)

type grepArguments struct {
	Pattern    string `json:"pattern" doc:"A regular expression."`
	Path       string `json:"path,omitempty" doc:"A folder or file. Omit it to search the whole workspace."`
	Glob       string `json:"glob,omitempty" doc:"The files to search, such as *.py. The default is *."`
	IgnoreCase bool   `json:"ignore_case,omitempty"`
	Literal    bool   `json:"literal,omitempty" doc:"The pattern is plain text."`
	Context    int    `json:"context,omitempty" doc:"Lines to show before and after each match." min:"0"`
	FilesOnly  bool   `json:"files_only,omitempty" doc:"List the files that match, and not their lines."`
	Limit      int    `json:"limit,omitempty" doc:"How many matches to show at most. The default is 200." min:"0"`
}

// A grep is a search whose arguments are understood.
type grep struct {
	grepArguments
	expression string
	pattern    *linematch.Pattern
	glob       glob
	// foreign is the first by path of the files that are not UTF-8, where that bears on the result.
	foreign *ranking
}

func prepareGrep(call *tool.Call, args grepArguments) (_ tool.Plan, err error) {
	g := grep{grepArguments: args, expression: args.Pattern, foreign: &ranking{places: 1}}
	g.Context = min(g.Context, maxContextLines)
	switch {
	case args.Pattern == "" || len(args.Pattern) > maxPatternBytes:
		return tool.Plan{}, fmt.Errorf("the pattern must have from 1 to %d bytes", maxPatternBytes)
	case strings.Contains(args.Pattern, "\n"):
		return tool.Plan{}, errors.New("the pattern has a line break, but a match lies within one line; search for one line and set context")
	case args.Literal:
		g.expression = regexp.QuoteMeta(args.Pattern)
	}
	if args.IgnoreCase {
		g.expression = "(?i)" + g.expression
	}
	if g.pattern, err = linematch.Compile(g.expression); err != nil {
		return tool.Plan{}, fmt.Errorf("%w. Use RE2 syntax, or for plain text set literal", err)
	}
	if g.glob, err = parseGlob(args.Glob); err != nil {
		return tool.Plan{}, err
	}
	return plan(call, cmp.Or(args.Path, "."), g.run, tool.Read)
}

var errNoFileFits = errors.New("no file fits the glob")

func (g grep) run(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	result, err := g.search(ctx, t)
	if err == nil && len(g.foreign.hits) > 0 {
		result.Output += fmt.Sprintf("\n[%.200s, and perhaps other files, %s. Only ASCII can be found there.]", t.name(g.foreign.hits[0]), notUTF8Note)
	}
	return result, err
}

// search first finds which lines match, on all cores and keeping only their
// numbers, and then reads the few files that are shown once more.
func (g grep) search(ctx context.Context, t target) (*reinsv1.ToolResult, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, errSearchTimeout)
	defer cancel()
	found, err := g.find(ctx, t)
	if errors.Is(err, errNoFileFits) {
		// "No matches" would say that the text is nowhere.
		return toolspec.OK(fmt.Sprintf(`[Nothing was searched: no file fits the glob %q, or git ignores those that do. For all files, use the glob "*".]`, g.Glob)), nil
	} else if err != nil {
		return nil, err
	}
	if g.FilesOnly || len(found.hits) == 0 {
		return toolspec.OK(t.listPaths(found)), nil
	}
	out, shown := page{room: t.room()}, 0
	for _, h := range found.hits {
		all := len(h.lines)
		h.lines = h.lines[:min(all, found.limit()-shown)]
		n, fits := g.show(ctx, &out, t.name(h), h)
		if shown += n; !fits || len(h.lines) < all {
			return toolspec.OK(out.end(fmt.Sprintf("These are the first %s. Narrow the search, or set files_only.", count(shown, "matching line")))), nil
		}
	}
	return toolspec.OK(out.end("")), context.Cause(ctx)
}

func (g grep) find(ctx context.Context, t target) (*ranking, error) {
	found := newRanking(g.Limit, defaultMatches)
	perFile := found.places
	if g.FilesOnly {
		perFile = 1
	}
	newScanner := func() *scanner { return &scanner{matcher: g.pattern.Matcher(), buffer: make([]byte, chunkBytes)} }
	scan := func(s *scanner, path string, file io.Reader) {
		// A pattern in ASCII is found in those files too.
		if !isASCII(g.Pattern) || strings.Contains(g.expression, `\p`) || strings.Contains(g.expression, `\x`) {
			s.notUTF8 = func() { g.foreign.add(hit{path: path}) }
		}
		if lines := s.scan(ctx, file, perFile); lines != nil {
			found.add(hit{path, lines})
		}
	}

	switch file, err := nofollow.Open(t.Real); {
	case err == nil:
		defer file.Close()
		scan(newScanner(), t.Real, file)
		return found, context.Cause(ctx)
	case !errors.Is(err, unix.EISDIR):
		return nil, err
	}

	scanners := sync.Pool{New: func() any { return newScanner() }}
	var anyFits atomic.Bool
	err := t.search(ctx, g.glob, found, func(e tree.Entry) {
		anyFits.Store(true)
		if !e.Type.IsRegular() {
			return
		}
		file, err := e.Dir.OpenListed(e.Name)
		if err != nil {
			return
		}
		defer file.Close()
		s := scanners.Get().(*scanner)
		defer scanners.Put(s)
		scan(s, e.Path, file)
	})
	if err == nil && g.Glob != "" && !anyFits.Load() {
		err = errNoFileFits
	}
	return found, err
}

// show adds a file's matches to the page, and returns how many it added.
func (g grep) show(ctx context.Context, out *page, name string, h hit) (shown int, fits bool) {
	file, err := nofollow.Open(h.path)
	if err != nil {
		return 0, true // It has just gone.
	}
	defer file.Close()
	text, err := newLines(ctx, file)
	previous := -1
	for near := h.lines; err == nil && len(near) > 0; {
		number := text.number + 1
		if number > near[0]+g.Context {
			near = near[1:]
			continue
		}
		if number < near[0]-g.Context {
			_, _, err = text.next(0)
			continue
		}
		var line string
		if line, _, err = text.next(maxLineBytes); err != nil {
			break
		}
		if text.garbled {
			g.foreign.add(hit{path: h.path})
		}
		_, matches := slices.BinarySearch(h.lines, number)
		entry := fmt.Sprintf("%s-%d-%s", name, number, g.shorten(line))
		if matches {
			entry = fmt.Sprintf("%s:%d:%s", name, number, g.shorten(line))
		}
		if g.Context > 0 && number != previous+1 && out.Len() > 0 {
			entry = "--\n" + entry
		}
		if !out.add(entry) {
			return shown, false
		}
		if previous = number; matches {
			shown++
		}
	}
	return shown, true
}

// shorten keeps the part of a long line around its first match.
func (g grep) shorten(line string) string {
	if len(line) <= shownLineBytes {
		return line
	}
	if re, err := regexp.Compile(g.expression); err == nil {
		if at := re.FindStringIndex(line[:min(len(line), 1<<20)]); at != nil && at[0] > shownLineBytes/2 {
			line = "…" + line[len(clip.Head(line, at[0]-shownLineBytes/4)):]
		}
	}
	if len(line) <= shownLineBytes {
		return line
	}
	return clip.Head(line, shownLineBytes) + "…"
}
