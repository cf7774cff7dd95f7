package providertest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"
)

// Reply is the provider's answer to one request. The zero Reply is a
// well-formed answer with nothing in it.
type Reply struct {
	Reasoning string
	Redacted  bool // the reasoning is sent in opaque form only, where the API has one
	Text      string
	Calls     []Call
	Stop      Stop
	Usage     Usage // if zero, a token for every four bytes

	Failure *Failure // sent instead of a stream

	Hold  <-chan struct{} // nothing is sent until this is closed
	Delay time.Duration   // before the first byte
	Pace  time.Duration   // between events
	Chunk int             // characters to a delta; 0 sends each part as one delta
	Fault Fault
	Bend  Bend
}

// Call is a tool call. In a Reply, an empty ID is filled in.
type Call struct {
	ID, Name string
	Args     string // JSON
}

// Usage is what a reply reports. Input includes Cached and CacheWrite, and
// Output includes Reasoning.
type Usage struct {
	Input, Cached, CacheWrite, Output, Reasoning int
}

// Stop is why the model stopped.
type Stop int

const (
	// Finished is the normal end of a reply, with or without calls.
	Finished Stop = iota
	// MaxTokens means the output limit cut the reply short.
	MaxTokens
	// Refusal means the provider's filter ended the reply.
	Refusal
)

// Fault replaces the events that end a stream. All content is sent first.
type Fault int

const (
	// Stall goes silent until the client leaves.
	Stall Fault = iota + 1
	// Cut ends the response cleanly.
	Cut
	// Reset drops the connection.
	Reset
	// ErrorEvent reports, inside the stream, that the provider is overloaded.
	ErrorEvent
	// KeepAlive sends comments and pings until the client leaves.
	KeepAlive
)

// Bend is a set of the liberties that real servers take with the format. One
// that has no meaning in an API is ignored there.
type Bend int

const (
	// NoIDs leaves calls without ids.
	NoIDs Bend = 1 << iota
	// SameIDs gives every call of every reply one id.
	SameIDs
	// OddIDs uses long ids with characters that providers refuse.
	OddIDs
	// FreshIDs gives each fragment of a call a new id.
	FreshIDs
	// NoIndexes leaves out the index of calls and blocks.
	NoIndexes
	// ZeroIndexes gives every call and block index 0.
	ZeroIndexes
	// WrongFinish ends a reply that has calls as if it had none.
	WrongFinish
	// NoFinish ends the stream properly but gives no reason.
	NoFinish
	// NoSentinel leaves out the last event when the one before gives the reason.
	NoSentinel
	// RepeatedHeads repeats a call's id and name in each fragment.
	RepeatedHeads
	// WholeCalls sends each call in one event, with no argument deltas; Chat
	// Completions then carries the arguments as an object, not a string.
	WholeCalls
	// Interleaved alternates between the fragments of several calls.
	Interleaved
	// NoUsage reports no token counts.
	NoUsage
	// CRLF ends lines with CRLF and puts comments between events.
	CRLF
	// Dribble flushes the stream a byte at a time.
	Dribble
	// ReasoningApart counts the reasoning in the total of tokens, but not in the output.
	ReasoningApart
)

func (b Bend) has(flag Bend) bool { return b&flag != 0 }

// Failure is an HTTP error, sent in the shape of the API that was called.
type Failure struct {
	Status     int
	Code       string
	Message    string
	RetryAfter string // the header's value
	Body       string // if set, sent as it is
}

// Say is a reply of text alone.
func Say(text string) Reply { return Reply{Text: text} }

// Use is a reply of one call. See Tool for args.
func Use(name string, args any) Reply { return Calls(Tool(name, args)) }

// Run is a reply that calls run_command.
func Run(command string) Reply { return Calls(Command(command)) }

// Calls is a reply of several calls.
func Calls(calls ...Call) Reply { return Reply{Calls: calls} }

// Args is shorthand for the arguments of a call.
type Args map[string]any

// Tool builds a call. A string is sent as the arguments unchanged, valid or
// not; nil is {}; anything else is encoded as JSON.
func Tool(name string, args any) Call {
	switch args := args.(type) {
	case nil:
		return Call{Name: name, Args: "{}"}
	case string:
		return Call{Name: name, Args: args}
	}
	return Call{Name: name, Args: string(encode(args))}
}

// Command builds a call of run_command.
func Command(command string) Call { return Tool("run_command", Args{"command": command}) }

// Hang is a reply that never comes: it waits for the client to leave.
func Hang() Reply { return Reply{Hold: make(chan struct{})} }

// Fail is an HTTP error. Those that clients retry ask for no wait.
func Fail(status int, message string) Reply {
	return Reply{Failure: &Failure{Status: status, Message: message, RetryAfter: "0"}}
}

// RateLimited is a 429 with the given Retry-After header, such as "0".
func RateLimited(retryAfter string) Reply {
	return Reply{Failure: &Failure{Status: http.StatusTooManyRequests, Code: "rate_limit_exceeded", Message: "Too many requests.", RetryAfter: retryAfter}}
}

// OutOfQuota is the API's error for an account with no credit.
func OutOfQuota() Reply {
	return Reply{Failure: &Failure{Status: http.StatusTooManyRequests, Code: codeQuota, Message: "You exceeded your current quota.", RetryAfter: "0"}}
}

// Overflow is the API's error for a prompt larger than the context window.
func Overflow() Reply {
	return Reply{Failure: &Failure{Status: http.StatusBadRequest, Code: codeOverflow, Message: "Your input exceeds the context window of this model."}}
}

const (
	codeQuota    = "insufficient_quota"
	codeOverflow = "context_length_exceeded"
)

// completed fills in the ids and usage that the script left out.
func (p Reply) completed(r *Request) Reply {
	size := len(p.Reasoning) + len(p.Text)
	p.Calls = slices.Clone(p.Calls)
	for i := range p.Calls {
		c := &p.Calls[i]
		size += len(c.Args)
		switch {
		case p.Bend.has(NoIDs):
			c.ID = ""
		case p.Bend.has(SameIDs):
			c.ID = "call_0"
		case p.Bend.has(OddIDs):
			c.ID = fmt.Sprintf("functions.%s:%d|%070d", c.Name, i, r.N)
		case c.ID == "":
			c.ID = fmt.Sprintf("call_%d_%d", r.N, i+1)
		}
	}
	if p.Usage == (Usage{}) {
		p.Usage = Usage{Input: r.Tokens(), Output: size/bytesPerToken + 1}
	}
	return p
}

// listedOutput is the count of output tokens in one of OpenAI's APIs, as bent.
func (p Reply) listedOutput() int {
	if p.Bend.has(ReasoningApart) {
		return p.Usage.Output - p.Usage.Reasoning
	}
	return p.Usage.Output
}

// split cuts text into deltas.
func (p Reply) split(text string) []string {
	if text == "" {
		return nil
	}
	if p.Chunk <= 0 {
		return []string{text}
	}
	var parts []string
	for part := range slices.Chunk([]rune(text), p.Chunk) {
		parts = append(parts, string(part))
	}
	return parts
}

// indexed adds an event's index, as bent.
func (p Reply) indexed(o object, key string, index int) object {
	switch {
	case p.Bend.has(NoIndexes):
	case p.Bend.has(ZeroIndexes):
		o[key] = 0
	default:
		o[key] = index
	}
	return o
}

// object is a JSON object on its way out.
type object = map[string]any

func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(fmt.Sprintf("providertest: %v", err))
	}
	return data
}
