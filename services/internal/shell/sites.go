package shell

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// A site is a simple command that can be made to report on itself.
type site struct {
	stmt *syntax.Stmt
	call *syntax.CallExpr
	// exempt says that its own failure sets off neither errexit nor an ERR trap.
	exempt bool
	// pipeAll is the "|&" that follows it, if one does.
	pipeAll *syntax.BinaryCmd
}

// habits are the ways in which a line could notice that it has been instrumented.
type habits struct {
	introspects bool // it reads its own text or names the instruments, or redefines words
	traces      bool // set -x
	traps       bool
	takesPID    bool // $!
	waits       bool
	controlsJob bool // it signals or lists its background commands
}

// selfReference also finds the corners in which bash and the parser may disagree.
var selfReference = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`BASH_(COMMAND|XTRACEFD|EXECUTION_STRING|ALIASES)|` + prefix + `|\r|#.*\\\n`)
})

func habitsOf(command string, file *syntax.File, line Line, fd string) (h habits) {
	h.introspects = selfReference().MatchString(command)
	var trapsErrors, handsDownTraps bool
	for _, p := range line.Programs {
		has := func(texts ...string) bool {
			return slices.ContainsFunc(p.Args, func(arg Word) bool { return slices.Contains(texts, arg.Text) })
		}
		switch p.Name {
		case "alias", "enable":
			h.introspects = true
		case "trap":
			h.traps, h.introspects = true, h.introspects || has("DEBUG", "RETURN", "CHLD", "SIGCHLD")
			trapsErrors = trapsErrors || has("ERR")
		case "set":
			handsDownTraps = handsDownTraps || has("errtrace") || p.hasSpelling("-E") != No
			h.traces = h.traces || has("xtrace") || p.hasSpelling("-x") != No
			h.introspects = h.introspects || len(p.Args) == 0 || has("verbose", "keyword") || max(p.hasSpelling("-v"), p.hasSpelling("-k")) == Yes
		case "shopt":
			handsDownTraps = handsDownTraps || has("lastpipe", "errtrace", "extdebug")
		case "wait":
			h.waits = true
		case "kill", "pkill", "killall", "jobs", "fg", "ps":
			h.controlsJob = true
		}
	}
	// How often such a trap runs depends on whether a command is a simple one.
	h.introspects = h.introspects || trapsErrors && handsDownTraps
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ParamExp:
			h.takesPID = h.takesPID || node.Param != nil && node.Param.Value == "!"
			h.introspects = h.introspects || node.Names != 0
		case *syntax.FuncDecl:
			h.introspects = h.introspects || node.Name == nil || node.Name.Value == "builtin"
		case *syntax.Redirect:
			h.introspects = h.introspects || node.N != nil && node.N.Value == fd ||
				(node.Op == syntax.DplOut || node.Op == syntax.DplIn) && node.Word.Lit() == fd
		}
		return true
	})
	return h
}

// findSites returns, in order, those of the commands at offsets that can be instrumented unnoticed.
func findSites(command string, file *syntax.File, h habits, offsets []int) (sites []site) {
	// An instrumented command in the background is one process further from $!.
	keepsJobs := h.controlsJob || h.takesPID && !h.waits
	piped, before := map[*syntax.Stmt]bool{}, map[*syntax.Stmt]*syntax.BinaryCmd{}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.CmdSubst:
			return !node.Backquotes
		case *syntax.CoprocClause:
			return false
		case *syntax.Redirect:
			return node.Hdoc == nil
		case *syntax.BinaryCmd:
			if isPipe(node) {
				left := node.X
				if inner, ok := left.Cmd.(*syntax.BinaryCmd); ok && isPipe(inner) {
					left = inner.Y
				}
				piped[left], piped[node.Y], before[left] = true, true, node
			}
		case *syntax.Stmt:
			if node.Background && keepsJobs {
				return false
			}
			call, ok := node.Cmd.(*syntax.CallExpr)
			if !ok || len(call.Args) == 0 || !slices.Contains(offsets, int(call.Pos().Offset())) {
				return true
			}
			s := site{stmt: node, call: call, exempt: node.Negated || node.Background || piped[node]}
			if pipe := before[node]; pipe != nil && pipe.Op == syntax.PipeAll {
				s.pipeAll = pipe
			}
			if s.movable(command) && (!h.traces || !s.hoists(command)) {
				sites = append(sites, s)
			}
			return false
		}
		return true
	})
	slices.SortFunc(sites, func(a, b site) int { return a.offset() - b.offset() })
	return sites
}

func isPipe(cmd *syntax.BinaryCmd) bool { return cmd.Op == syntax.Pipe || cmd.Op == syntax.PipeAll }

func (s site) offset() int { return int(s.call.Pos().Offset()) }

// span is the command with its redirections, and without a "!" or a "&".
func (s site) span() (start, end int) {
	start, end = s.offset(), int(s.call.End().Offset())
	for _, r := range s.stmt.Redirs {
		start, end = min(start, int(r.Pos().Offset())), max(end, int(r.End().Offset()))
	}
	return start, end
}

// movable reports whether the command means the same after other commands have run,
// and can be written a second time without adding a line.
func (s site) movable(command string) bool {
	if s.call.Args[0].Lit() == "eval" || runsCommands(s.call.Args[0]) {
		return false
	}
	for _, r := range s.stmt.Redirs {
		if r.Op == syntax.Hdoc || r.Op == syntax.DashHdoc || r.Op == syntax.WordHdoc {
			return false
		}
	}
	if strings.Contains(source(command, s.stmt.Redirs...)+source(command, s.call.Assigns...)+source(command, s.call.Args[0]), "\n") {
		return false
	}
	return !contains(s.stmt, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.ParamExp:
			return node.Param == nil || slices.Contains([]string{"?", "_", "PIPESTATUS", "BASH_SUBSHELL"}, node.Param.Value)
		case *syntax.Redirect:
			return node.Hdoc != nil
		}
		return false
	}) && !contains(s.call, func(node syntax.Node) bool { _, ok := node.(*syntax.ProcSubst); return ok })
}

// hoists reports whether the arguments must be expanded just once, ahead of the command.
func (s site) hoists(command string) bool {
	return slices.ContainsFunc(s.call.Args[1:], func(arg *syntax.Word) bool {
		text := source(command, arg)
		return runsCommands(arg) || strings.Contains(text, "\n") || strings.Contains(text, "RANDOM")
	})
}

func runsCommands(node syntax.Node) bool {
	return contains(node, func(node syntax.Node) bool { _, ok := node.(*syntax.CmdSubst); return ok })
}

func contains(root syntax.Node, match func(syntax.Node) bool) (found bool) {
	syntax.Walk(root, func(node syntax.Node) bool {
		found = found || match(node)
		return !found
	})
	return found
}

// source returns the text of nodes as it was typed, with a space after each.
func source[N syntax.Node](command string, nodes ...N) string {
	var text strings.Builder
	for _, node := range nodes {
		text.WriteString(command[node.Pos().Offset():node.End().Offset()] + " ")
	}
	return text.String()
}

// finalStmt returns the statement that ends the line and gives it its exit code,
// and whether "&&" leads to it.
func finalStmt(file *syntax.File) (last *syntax.Stmt, chained bool) {
	last = file.Stmts[len(file.Stmts)-1]
	if and, ok := last.Cmd.(*syntax.BinaryCmd); ok && and.Op == syntax.AndStmt && !last.Background {
		return and.Y, true
	}
	return last, false
}
