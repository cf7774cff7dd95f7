// Package intake decides what kind of request a human has made.
package intake

import (
	"slices"
	"strings"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// A class is a kind of request. When a request holds several kinds of clause
// the greatest wins: "find out why it fails and fix it" is an action.
type class uint8

const (
	explanation class = iota + 1
	research
	ask
	plan
	action
)

var requestClasses = [...]reinsv1.RequestClass{
	explanation: reinsv1.RequestClass_REQUEST_CLASS_EXPLANATION,
	research:    reinsv1.RequestClass_REQUEST_CLASS_RESEARCH,
	ask:         reinsv1.RequestClass_REQUEST_CLASS_ASK,
	plan:        reinsv1.RequestClass_REQUEST_CLASS_PLAN,
	action:      reinsv1.RequestClass_REQUEST_CLASS_ACTION,
}

// A Reading is the classifier's verdict on a request.
type Reading struct {
	Class reinsv1.RequestClass
	// Admin marks an action that explicitly administers a system.
	Admin bool
}

// Classify reads a request. It is deterministic and takes linear time. Code
// blocks, quotations and pasted logs are evidence, never instructions.
func Classify(text string) Reading {
	sentences, pasted := prose(text)
	r := reader{lexicon: words(), pasted: pasted != ""}
	r.trouble = slices.ContainsFunc([]string{"error", "exception", "fail", "panic", "fatal"}, func(sign string) bool { return strings.Contains(pasted, sign) })
	for _, s := range sentences {
		r.sentence(s)
	}
	return r.verdict(slices.Concat(tokensOf(sentences)...))
}

// A reader collects what the clauses of one request say.
type reader struct {
	*lexicon
	pasted     bool
	trouble    bool             // something is said or shown to have gone wrong
	asked      [action + 1]bool // by an order or a question
	implied    class            // by a statement
	restrained bool             // "don't change anything"
	admin      bool
}

func (r *reader) verdict(all []string) Reading {
	if r.defers.in(all) && (!r.asked[plan] || r.choices.in(all)) {
		return Reading{Class: requestClasses[ask]}
	}
	restrained := r.restrained || r.restraints.in(all)
	r.asked[action] = r.asked[action] && !restrained
	kind := r.implied
	for c, asked := range r.asked {
		if asked {
			kind = class(c)
		}
	}
	switch {
	case kind == action && restrained, kind == 0 && (restrained || r.pasted):
		kind = research
	case kind == 0:
		kind = explanation
	}
	return Reading{Class: requestClasses[kind], Admin: kind == action && r.admin}
}

func (r *reader) sentence(s sentence) {
	var lead class // of the order or question that later clauses may continue
	var negated, embedded bool
	for i, c := range s.clauses {
		words, polite := r.withoutCourtesy(c.words)
		if len(words) == 0 {
			continue
		}
		if n := r.negations.prefix(words); n > 0 {
			r.restrained = r.restrained || r.forbidsChange(words[n:])
			negated = true
			continue
		}
		fresh := polite || c.joint == byTurn
		// In "don't add, move or delete files" the negation covers the list.
		if negated && !fresh && (c.joint.lists() || len(words) == 1) {
			r.restrained = r.restrained || r.forbidsChange(words)
			continue
		}
		negated = false
		rest := s.from(i, words)
		kind := r.request(words, rest, s.question && !polite)
		// In "explain how to build and run it" nothing is to be run.
		covered := embedded && !r.remedies.starts(words) && (c.joint.lists() && lead != research || !r.pronounOrders.starts(words))
		continues := i > 0 && !fresh && (covered || kind == action && !r.hasObject(words) && (lead != 0 || c.joint.lists()))
		switch {
		case continues && (kind == action || lead != 0 && c.joint.lists() && !r.hasObject(words)):
		case kind == action && r.intentions.in(c.words[:len(c.words)-len(words)]):
			r.implied, embedded = action, true
			r.admin = r.admin || r.administers(words, rest)
		case kind != 0:
			if r.interrogatives.starts(words) && kind < ask && s.offersChoice(i) && r.people.in(rest) {
				kind = ask // "do we pin it, or let it float?"
			}
			r.asked[kind] = true
			r.admin = r.admin || kind == action && r.administers(words, rest)
			lead, embedded = kind, kind == plan || kind == ask || kind != action && r.hypotheticals.in(words)
		case polite && lead == 0 && !r.subjects.starts(words), polite && r.articles.starts(words):
			r.implied = action
		case lead == 0 && (!s.question || r.doubts.in(words)):
			r.statement(words, rest)
		}
	}
	switch last := s.clauses[len(s.clauses)-1]; {
	case lead != 0:
	case s.question && last.joint == byOr:
		r.asked[ask] = true // "tabs or spaces?"
	case s.question:
		r.implied = max(r.implied, r.question(s.from(0, s.clauses[0].words)))
	case r.pleas.starts(last.words):
		r.implied = action // "dark mode, please"
	}
}

// withoutCourtesy drops openings such as "ok so could you please", and reports
// whether one of them made the clause a request.
func (r *reader) withoutCourtesy(words []string) (rest []string, polite bool) {
	for {
		if n := r.courtesies.prefix(words); n > 0 && !r.advising.starts(words) {
			words, polite = words[n:], true
		} else if n := r.fillers.prefix(words); n > 0 && !r.negations.starts(words) {
			words = words[n:]
		} else if polite && len(words) > 0 {
			return append([]string{r.verbOf(words[0])}, words[1:]...), true
		} else {
			return words, polite
		}
	}
}

// verbOf turns the "running" of "would you mind running" into "run".
func (r *reader) verbOf(word string) string {
	stem, ok := strings.CutSuffix(word, "ing")
	if !ok || stem == "" {
		return word
	}
	for _, verb := range []string{stem, stem + "e", stem[:len(stem)-1]} {
		for _, verbs := range []phrases{r.actions, r.adminVerbs, r.researching, r.explaining, r.planning, r.advising, r.relays, r.producers} {
			if verbs[verb] != nil {
				return verb
			}
		}
	}
	return word
}

// forbidsChange tells "don't change anything" from "don't change the API".
func (r *reader) forbidsChange(words []string) bool {
	words, _ = r.withoutCourtesy(words)
	if !r.changes.starts(words) {
		return false
	}
	object := slices.DeleteFunc(slices.Clone(words[1:]), func(w string) bool { return r.everything.starts([]string{w}) || r.changes.starts([]string{w}) })
	return len(object) == 0
}

func (r *reader) hasObject(words []string) bool {
	return len(words) > 1 && (r.determiners.starts(words[1:]) || r.plainVerbs.starts(words)) || r.intransitives.starts(words)
}

// opensWithNoun tells "build fails" and "test output is empty" from orders.
func (r *reader) opensWithNoun(words []string) bool {
	if len(words) < 2 || r.plainVerbs.starts(words) || r.interrogatives.starts(words) || r.determiners.starts(words[1:]) {
		return false
	}
	return r.predicates.starts(words[1:]) || r.actions.starts(words) && r.predicates.starts(words[2:])
}

// request classifies a clause that is an order or a question, and otherwise
// returns 0. rest is the clause with the remainder of its sentence.
func (r *reader) request(words, rest []string, question bool) class {
	if n := r.relays.prefix(words); n > 0 {
		return r.question(rest[n:])
	}
	if n := r.producers.prefix(words); n > 0 {
		if kind := r.product(words[n:]); kind != 0 {
			return kind
		}
	}
	switch {
	case r.opensWithNoun(words):
		return 0
	case r.assents.starts(words):
		return action
	case r.planning.starts(words):
		return plan
	case r.advising.starts(words):
		return ask
	case r.explaining.starts(words):
		if r.causes.in(words) && r.symptoms.in(rest) {
			return research
		}
		return explanation
	case r.researching.starts(words):
		if r.planQuestions.in(words) {
			return plan
		}
		return research
	case r.interrogatives.starts(words) && (question || !r.subordinates.starts(words)):
		return r.question(rest)
	case r.actions.starts(words), r.adminVerbs.starts(words):
		return action
	}
	return 0
}

// product classifies "write X" or "give me X" by what X is.
func (r *reader) product(object []string) class {
	if r.destinations.in(object) {
		return 0
	}
	if end := slices.IndexFunc(object, func(w string) bool { return r.prepositions.starts([]string{w}) }); end >= 0 {
		object = object[:end]
	}
	// The last noun decides: a test strategy is a plan, and a plan table is not.
	for i := min(len(object), 7) - 1; i >= 0; i-- {
		switch noun := object[i:]; {
		case i > 0 && r.plans.prefix(object[i-1:]) == 2:
			return plan
		case r.artefacts.starts(noun):
			return 0
		case r.plans.starts(noun):
			return plan
		case r.choices.starts(noun):
			return ask
		case r.findings.starts(noun):
			return research
		case r.explanations.starts(noun):
			return explanation
		}
	}
	return 0
}

func (r *reader) question(words []string) class {
	switch {
	case r.planQuestions.in(words):
		return plan
	case r.decisions.in(words) && !r.generalities.starts(words):
		return ask
	case r.rationales.in(words) && !r.symptoms.in(words) && !r.pasted, r.concepts.in(words) && (!r.causes.in(words) || !r.symptoms.in(words)):
		return explanation
	case r.symptoms.in(words), r.lookups.in(words), r.causes.in(words):
		return research
	case r.inspections.starts(words) && r.here.in(words), r.trouble:
		return research
	}
	return explanation
}

// statement notes what a clause implies when the request gives no order.
func (r *reader) statement(words, rest []string) {
	r.trouble = r.trouble || r.symptoms.in(words)
	switch {
	case r.doubts.in(words):
		r.asked[r.question(rest)] = true
	case r.wishes.in(words), len(words) > 2 && r.determiners.starts(words[1:]) && !r.subjects.starts(words) && !r.predicates.in(words):
		r.implied = action
		r.admin = r.admin || r.administers(words, rest)
	case r.symptoms.in(words):
		r.implied = max(r.implied, research)
	case !r.pasted && !r.subjects.starts(words) && !r.predicates.in(words) && !r.smallTalk.in(words):
		r.implied = action // an order whose verb is not in the lexicon
	}
}

func (r *reader) administers(words, rest []string) bool {
	return (r.adminVerbs.starts(words) || r.systems.in(rest)) && !r.artefacts.in(rest) && !r.coding.starts(words)
}
