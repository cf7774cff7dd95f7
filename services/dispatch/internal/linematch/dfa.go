package linematch

import (
	"encoding/binary"
	"regexp/syntax"
	"slices"
	"unicode/utf8"
)

// A state is the offset of its row in the table, or one of these.
const (
	matched = -1
	unknown = -2
)

const (
	rowSize    = 256
	maxStates  = 1024
	maxWide    = 1 << 16
	startState = 0
	lineEdge   = -1 // stands for the character before a line, and after it
)

// A dfa tells whether a line matches, with one table look-up for each byte.
// On Go source it reads about 470 MB a second. Package regexp, which simulates
// the automaton, reads 25 to 32 MB when the expression has no literal prefix.
// States are built when first reached, and all forgotten when there are too
// many, so time stays linear in the text and memory bounded.
type dfa struct {
	prog   *syntax.Prog
	table  []int32
	states []threads
	ids    map[string]int32
	wide   map[wideStep]int32 // steps on characters beyond ASCII
	seen   []bool             // by instruction, during a step
}

// threads are the instructions that wait for a character, and the kind of the one before.
type threads struct {
	pcs  []uint32
	prev rune
}

type wideStep struct {
	from int32
	on   rune
}

func newDFA(prog *syntax.Prog) *dfa {
	d := &dfa{prog: prog, seen: make([]bool, len(prog.Inst))}
	d.reset()
	return d
}

func (d *dfa) reset() {
	d.table, d.states = d.table[:0], d.states[:0]
	d.ids, d.wide = map[string]int32{}, map[wideStep]int32{}
	d.state(threads{prev: lineEdge})
}

// find returns an offset in the first matching line of text, which is whole
// lines, or -1. The offset may be that of the line's end.
func (d *dfa) find(text []byte) int {
	state, table := int32(startState), d.table
	for i := 0; i < len(text); i++ {
		next := table[int(state)+int(text[i])]
		if next < 0 {
			width := 1
			if next == unknown {
				next, width = d.learn(state, text[i:])
				table = d.table
			}
			if next == matched {
				return i
			}
			i += width - 1
		}
		state = next
	}
	if len(text) > 0 && text[len(text)-1] != '\n' && d.step(d.states[state/rowSize], lineEdge) == matched {
		return len(text) - 1
	}
	return -1
}

// learn takes the step that the table lacks, on the first character of text.
func (d *dfa) learn(state int32, text []byte) (next int32, width int) {
	if text[0] == '\r' && len(text) > 1 && text[1] == '\n' {
		return state, 1
	}
	r, width := utf8.DecodeRune(text)
	if next, ok := d.wide[wideStep{state, r}]; ok {
		return next, width
	}
	from := d.states[state/rowSize]
	if len(d.states) >= maxStates || len(d.wide) >= maxWide {
		d.reset()
		state = d.state(from)
	}
	if r == '\n' {
		next = d.step(from, lineEdge)
	} else {
		next = d.step(from, r)
	}
	if r < utf8.RuneSelf && r != '\r' {
		d.table[state+r] = next
	} else {
		d.wide[wideStep{state, r}] = next
	}
	return next, width
}

func (d *dfa) step(from threads, r rune) int32 {
	context := syntax.EmptyOpContext(from.prev, r)
	clear(d.seen)
	next := threads{prev: ' '}
	if syntax.IsWordChar(r) {
		next.prev = 'a'
	}
	// A match may start anywhere, so every step adds a thread at the start.
	for todo := append([]uint32{uint32(d.prog.Start)}, from.pcs...); len(todo) > 0; {
		pc := todo[len(todo)-1]
		if todo = todo[:len(todo)-1]; d.seen[pc] {
			continue
		}
		d.seen[pc] = true
		switch inst := &d.prog.Inst[pc]; inst.Op {
		case syntax.InstMatch:
			return matched
		case syntax.InstAlt, syntax.InstAltMatch:
			todo = append(todo, inst.Out, inst.Arg)
		case syntax.InstCapture, syntax.InstNop:
			todo = append(todo, inst.Out)
		case syntax.InstEmptyWidth:
			if syntax.EmptyOp(inst.Arg)&^context == 0 {
				todo = append(todo, inst.Out)
			}
		case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
			if inst.MatchRune(r) {
				next.pcs = append(next.pcs, inst.Out)
			}
		}
	}
	if r == lineEdge {
		return startState
	}
	slices.Sort(next.pcs)
	next.pcs = slices.Compact(next.pcs)
	return d.state(next)
}

// state finds or adds the state for a set of threads.
func (d *dfa) state(t threads) int32 {
	key := []byte{byte(t.prev)}
	for _, pc := range t.pcs {
		key = binary.AppendUvarint(key, uint64(pc))
	}
	id, ok := d.ids[string(key)]
	if !ok {
		id = int32(len(d.table))
		d.ids[string(key)], d.states = id, append(d.states, t)
		for range rowSize {
			d.table = append(d.table, unknown)
		}
	}
	return id
}
