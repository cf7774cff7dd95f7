package main

import (
	"errors"
	"fmt"
	"math"
)

// A contender is a harness in one set-up. Its value is its name in the table.
type contender string

// Each peer is set against Reins on the same model API: Chat Completions, or Responses for Codex, which has no other.
const (
	reinsOnChat      contender = "Reins"
	reinsOnResponses contender = "Reins on Responses"
	reinsApart       contender = "Reins with its services apart, on PostgreSQL"
	grokBuild        contender = "Grok Build"
	codexServer      contender = "Codex"
	noHarness        contender = "no harness"
)

// figures are what one experiment measured on each contender. A peer whose path was not given has NaN.
type figures map[contender]float64

// versus sets the figure of Reins against another's.
func (f figures) versus(other contender, measure, unit string, want target) finding {
	ours := reinsOnChat
	if other == codexServer {
		ours = reinsOnResponses
	}
	return finding{measure, unit, f[ours], string(other), f[other], want}
}

// on measures one contender after another, each freshly started.
func (l *lab) on(measure func(agent, contender) (float64, error), contenders ...contender) (figures, error) {
	found := figures{}
	for _, c := range contenders {
		found[c] = math.NaN()
		err := l.with(c, func(a agent) (err error) {
			found[c], err = measure(a, c)
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c, err)
		}
	}
	return found, nil
}

// onServers is on for what only Reins and Codex can do.
func (l *lab) onServers(measure func(server) (float64, error)) (figures, error) {
	return l.on(func(a agent, _ contender) (float64, error) { return measure(a.(server)) }, reinsOnResponses, codexServer)
}

// with lends a running contender to use, unless it is a peer whose path was not given.
func (l *lab) with(c contender, use func(agent) error) error {
	var a agent
	var err error
	switch c {
	case reinsOnChat:
		a, err = l.serveReins("")
	case reinsOnResponses:
		a, err = l.serveReins(l.model.backend("openai-responses"))
	case reinsApart:
		s := &stage{lab: l, layout: "split", window: wholeHistory}
		failure := s.perform(func(s *stage) {
			s.serve("")
			err = use(s.agent)
		})
		return errors.Join(failure, err)
	case grokBuild:
		if l.grok == "" {
			return nil
		}
		a, err = l.newGrok()
	case codexServer:
		if l.codex == "" {
			return nil
		}
		a, err = l.serveCodex()
	case noHarness:
		a = &bare{lab: l}
	}
	if err != nil {
		return err
	}
	defer a.stop()
	return use(a)
}
