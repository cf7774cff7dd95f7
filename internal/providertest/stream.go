package providertest

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"
)

// event is one server-sent event, ready to write.
type event []byte

func dataEvent(data []byte) event { return fmt.Appendf(nil, "data: %s\n\n", data) }

func namedEvent(name string, o object) event {
	o["type"] = name
	return fmt.Appendf(nil, "event: %s\ndata: %s\n\n", name, encode(o))
}

// stream is a reply in one API's events.
type stream struct {
	content []event
	end     []event
	failure event // the end, under the ErrorEvent fault
}

// merge joins the events of several calls, in turn or interleaved.
func (p Reply) merge(calls [][]event) []event {
	if !p.Bend.has(Interleaved) {
		return slices.Concat(calls...)
	}
	var merged []event
	for round, more := 0, true; more; round++ {
		more = false
		for _, events := range calls {
			if round < len(events) {
				merged, more = append(merged, events[round]), true
			}
		}
	}
	return merged
}

// exchange is one response being written.
type exchange struct {
	w             http.ResponseWriter
	gone, closing <-chan struct{}
}

func (x exchange) answer(d dialect, r *Request, p Reply) {
	if p.Hold != nil && !await(x, p.Hold) || !x.sleep(p.Delay) {
		return
	}
	if f := p.Failure; f != nil {
		if f.RetryAfter != "" {
			x.w.Header().Set("Retry-After", f.RetryAfter)
		}
		status := f.Status
		if d.api == Anthropic && f.Code == codeQuota {
			status = http.StatusBadRequest
		}
		x.w.Header().Set("Content-Type", "application/json")
		x.w.WriteHeader(status)
		_, _ = io.WriteString(x.w, cmp.Or(f.Body, string(encode(d.fail(*f)))))
		return
	}

	s := d.stream(r, p)
	x.w.Header().Set("Content-Type", "text/event-stream")
	if !x.send(p, s.content) {
		return
	}
	switch p.Fault {
	case Stall:
		x.flush()
		await[struct{}](x, nil)
	case KeepAlive:
		for x.send(Reply{Pace: 5 * time.Millisecond}, []event{event(": working\n\n"), namedEvent("ping", object{})}) {
		}
	case Cut:
	case Reset:
		x.flush()
		panic(http.ErrAbortHandler)
	case ErrorEvent:
		x.send(p, []event{s.failure})
	default:
		x.send(p, s.end)
	}
}

// send reports whether the client is still there.
func (x exchange) send(p Reply, events []event) bool {
	for _, e := range events {
		if p.Bend.has(CRLF) {
			e = append([]byte(": keep-alive\r\n\r\n"), bytes.ReplaceAll(e, []byte("\n"), []byte("\r\n"))...)
		}
		size := len(e)
		if p.Bend.has(Dribble) {
			size = 1
		}
		for part := range slices.Chunk(e, size) {
			if _, err := x.w.Write(part); err != nil {
				return false
			}
			if p.Pace > 0 || p.Bend.has(Dribble) {
				x.flush()
			}
		}
		if !x.sleep(p.Pace) {
			return false
		}
	}
	return true
}

func (x exchange) flush() { _ = http.NewResponseController(x.w).Flush() }

func (x exchange) sleep(d time.Duration) bool { return d == 0 || await(x, time.After(d)) }

// await reports whether ready fired before the client left or the test ended.
func await[T any](x exchange, ready <-chan T) bool {
	select {
	case <-ready:
		return true
	case <-x.gone:
	case <-x.closing:
	}
	return false
}
