package rpc

import (
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// serveLines answers a streaming call that was made with plain JSON, since curl can't make Connect's frames.
// The body has the requests one after another, and the answer has each response on a line.
func serveLines(w http.ResponseWriter, r *http.Request, desc grpc.StreamDesc, limit int, call func(context.Context, channel) error) {
	l := &lines{ResponseWriter: w, request: r, limit: limit, single: !desc.ClientStreams}
	if desc.ClientStreams && desc.ServerStreams {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 needs no telling.
	}
	switch err := call(r.Context(), l); {
	case err != nil && l.begun:
		_, _ = io.WriteString(w, `{"error":`)
		refuse(bodyOnly{w}, r, err)
		_, _ = io.WriteString(w, "}\n")
	case err != nil:
		refuse(w, r, err)
	}
}

// lines is a channel of plain JSON.
type lines struct {
	http.ResponseWriter
	request *http.Request
	limit   int
	// body and requests are nil until the first Receive.
	body     *io.LimitedReader
	requests *json.Decoder
	// single says that the call takes one request, which is then all of the body.
	single bool
	begun  bool
}

func (l *lines) open() (err error) {
	var from io.Reader = l.request.Body
	switch encoding := l.request.Header.Get("Content-Encoding"); strings.ToLower(encoding) {
	case "", "identity":
	case "gzip":
		if from, err = gzip.NewReader(from); err != nil {
			return status.Errorf(codes.InvalidArgument, "the request is not gzip: %v", err)
		}
	default:
		return status.Errorf(codes.Unimplemented, "the content encoding %q is unknown; use gzip or none", encoding)
	}
	body := bufio.NewReader(from)
	if start, _ := body.Peek(len(byteOrderMark)); string(start) == byteOrderMark {
		_, _ = body.Discard(len(start))
	}
	l.body = &io.LimitedReader{R: body}
	l.requests = json.NewDecoder(l.body)
	return nil
}

func (l *lines) Receive(into any) (err error) {
	if l.body == nil {
		if err := l.open(); err != nil {
			return err
		}
	} else if l.single {
		return io.EOF
	}
	var request json.RawMessage
	if l.body.N = int64(l.limit) + 1; l.single {
		request, err = io.ReadAll(l.body) // Only at the body's end does net/http watch for a client that leaves.
	} else {
		err = l.requests.Decode(&request)
	}
	switch {
	case l.body.N == 0:
		return status.Errorf(codes.ResourceExhausted, "a message is past the limit of %d bytes", l.limit)
	case errors.Is(err, io.EOF):
		return io.EOF
	case err == nil:
		err = jsonCodec("").Unmarshal(request, into)
	}
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the request is not valid: %v", err)
	}
	return nil
}

func (l *lines) ResponseHeader() http.Header { return l.Header() }

func (l *lines) Send(message any) error {
	if !l.begun {
		l.begun = true
		l.Header().Set("Content-Type", "application/jsonl")
	}
	if message != nil {
		line, err := jsonCodec("").Marshal(message)
		if err != nil {
			return err
		}
		_, _ = l.Write(append(line, '\n')) // Flush has the same error.
	}
	if err := http.NewResponseController(l.ResponseWriter).Flush(); err != nil {
		return status.Error(codes.Canceled, "the client has left")
	}
	return nil
}

// bodyOnly is an answer whose status has been sent.
type bodyOnly struct{ http.ResponseWriter }

func (bodyOnly) WriteHeader(int) {}
