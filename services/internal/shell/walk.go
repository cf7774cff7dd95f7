package shell

import (
	"fmt"
	"maps"
	"strconv"

	"mvdan.cc/sh/v3/syntax"
)

// A position says what a command's place in the line implies for its exit
// code. The zero value is a command that may not run and whose code is lost.
type position struct {
	sure    bool // it has run if the line succeeds
	last    bool // if it fails, the line fails
	fatal   bool // if the shell that runs it exits with a failure, the line fails
	guarded bool // it is the condition of something, so errexit ignores it
	step    bool // it starts only when all before it has ended
}

// state is what earlier commands have changed in the current shell.
type state struct {
	errexit, pipefail bool
	mayHaveExited     bool // with success, so that nothing later is sure to run
	// functions holds the names defined so far: true if they surely are.
	functions map[string]bool
}

type walker struct {
	line Line
	state
	depth, scripts, step, offset int
}

func (w *walker) opaque(format string, args ...any) {
	if w.line.Opaque == "" {
		w.line.Opaque = fmt.Sprintf(format, args...)
	}
}

// counts reports whether a failure at p fails the line.
func (w *walker) counts(p position) bool {
	return p.last || w.errexit && p.fatal && !p.guarded
}

func (w *walker) script(text string, p position) {
	if w.scripts == maxScripts {
		w.opaque("%v", errTooDeep)
		return
	}
	file, err := parse(text)
	if err != nil {
		w.opaque("it does not parse (%v)", err)
		return
	}
	w.scripts++
	w.list(file.Stmts, p)
	w.scripts--
}

// subshell runs body in a copy of the shell, whose exit code stands at p.
func (w *walker) subshell(p position, body func(position)) {
	saved := w.state
	p.last = w.counts(p)
	p.fatal = p.last
	body(p)
	w.state = saved
}

func (w *walker) list(stmts []*syntax.Stmt, p position) {
	for i, stmt := range stmts {
		at := p
		if i < len(stmts)-1 {
			code, exits := exitCode(stmts[i+1])
			at.last = p.fatal && exits && code == "$?"
		}
		w.stmt(stmt, at)
	}
}

func (w *walker) stmt(s *syntax.Stmt, p position) {
	if w.depth == maxDepth {
		w.opaque("%v", errTooDeep)
		return
	}
	w.depth++
	defer func() { w.depth-- }()

	if p.step && w.scripts == 1 {
		w.step = int(s.Pos().Offset())
	}
	for _, r := range s.Redirs {
		w.nested(r)
	}
	if s.Negated {
		p.last, p.guarded = false, true
	}
	if s.Background {
		w.line.Unordered = true
		w.subshell(position{}, func(p position) { w.command(s, p) })
	} else {
		w.command(s, p)
	}
}

func (w *walker) command(s *syntax.Stmt, p position) {
	switch cmd := s.Cmd.(type) {
	case nil:
	case *syntax.CallExpr:
		w.call(cmd, s.Redirs, p)
	case *syntax.BinaryCmd:
		w.binary(cmd, p)
	case *syntax.Block:
		w.list(cmd.Stmts, p)
	case *syntax.Subshell:
		w.subshell(p, func(p position) { w.list(cmd.Stmts, p) })
	case *syntax.TimeClause:
		if cmd.Stmt != nil {
			w.stmt(cmd.Stmt, p)
		}
	case *syntax.FuncDecl:
		w.line.Unordered = true
		w.stmt(cmd.Body, position{})
		if cmd.Name != nil {
			w.define(cmd.Name.Value, p.sure)
		}
	default:
		w.nested(cmd)
	}
}

func (w *walker) define(function string, surely bool) {
	if len(w.functions) == maxDepth {
		w.opaque("it defines too many functions")
		return
	}
	// A copy, because an enclosing shell keeps the old map.
	functions := map[string]bool{}
	maps.Copy(functions, w.functions)
	functions[function] = surely
	w.functions = functions
}

func (w *walker) binary(cmd *syntax.BinaryCmd, p position) {
	left, right := p, p
	switch cmd.Op {
	case syntax.AndStmt:
		left.guarded = true
		right.sure = p.sure && p.last
	case syntax.OrStmt:
		left.guarded = true
		left.last = w.surelyFails(cmd.Y, p)
		right.sure = false
	default:
		left.step, right.step = false, false
		if !w.pipefail {
			left = position{}
		}
		w.subshell(left, func(p position) { w.stmt(cmd.X, p) })
		w.subshell(right, func(p position) { w.stmt(cmd.Y, p) })
		return
	}
	w.stmt(cmd.X, left)
	w.stmt(cmd.Y, right)
}

// surelyFails reports whether the right side of "||" fails the line, as
// "exit 1" and "{ echo failed; exit 1; }" do.
func (w *walker) surelyFails(s *syntax.Stmt, p position) bool {
	if code, exits := exitCode(s); exits {
		return p.fatal && (code == "$?" || isFailure(code))
	}
	block, ok := s.Cmd.(*syntax.Block)
	if !ok || len(block.Stmts) == 0 || s.Negated || s.Background {
		return false
	}
	for _, inner := range block.Stmts {
		if code, exits := exitCode(inner); exits {
			return p.fatal && isFailure(code)
		}
		if _, simple := inner.Cmd.(*syntax.CallExpr); !simple {
			break
		}
	}
	return false
}

// exitCode reports whether s is a plain exit, and its code: "$?" for that of
// the previous command, and "" if it is computed.
func exitCode(s *syntax.Stmt) (code string, exits bool) {
	call, ok := s.Cmd.(*syntax.CallExpr)
	if !ok || s.Background || len(call.Args) == 0 || call.Args[0].Lit() != "exit" {
		return "", false
	}
	if len(call.Args) == 1 {
		return "$?", true
	}
	if parts := call.Args[1].Parts; len(parts) == 1 {
		if exp, ok := parts[0].(*syntax.ParamExp); ok && exp.Short && exp.Param.Value == "?" {
			return "$?", true
		}
	}
	return call.Args[1].Lit(), true
}

func isFailure(code string) bool {
	n, err := strconv.Atoi(code)
	return err == nil && n%256 != 0
}

// nested visits the commands anywhere inside node, none of which is sure to run.
func (w *walker) nested(node syntax.Node) {
	syntax.Walk(node, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.Stmt:
			w.stmt(node, position{})
			return false
		case *syntax.CmdSubst:
			w.subshell(position{}, func(p position) { w.list(node.Stmts, p) })
			return false
		case *syntax.Assign:
			w.line.Assigns = append(w.line.Assigns, assignment(node))
		case *syntax.ProcSubst, *syntax.CoprocClause:
			w.line.Unordered = true
		case *syntax.ParamExp:
			if e := node.Exp; e != nil && e.Op == syntax.OtherParamOps && e.Word != nil && e.Word.Lit() == "P" {
				w.opaque("a variable is expanded as a prompt, which can run commands")
			}
		}
		return true
	})
}
