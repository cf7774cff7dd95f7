package egress

import (
	"bufio"
	"compress/gzip"
	"compress/zlib"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
)

// These quote nothing that the server sent, since part of a credential escapes a mask.
var (
	errUnreadable = errors.New("the server's answer broke off or was not valid HTTP")
	errEncoding   = errors.New("the server's answer has an encoding that was not asked for, and cannot be searched for credentials")
)

// roundTrip makes a request whose answer may hold the mask's credentials, and returns it
// without them. It rules out what the mask could not see through: a range, another protocol,
// and an encoding that it cannot undo.
func (m *mask) roundTrip(req *http.Request, send func(*http.Request) (*http.Response, error)) (*http.Response, error) {
	// A trace in the context would be given informational answers as they came.
	ctx, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(req.Context(), cancel)
	end := func() { stop(); cancel() }
	req = req.Clone(ctx)
	for _, name := range []string{"Range", "If-Range", "Request-Range", "Upgrade", "Connection", "Te", "Accept-Charset"} {
		req.Header.Del(name)
	}
	// Whoever asks for no compression, as for an archive, gets the bytes that are stored.
	encoding := "identity"
	if strings.Contains(req.Header.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	req.Header.Set("Accept-Encoding", encoding)

	resp, err := send(req)
	if err != nil {
		end()
		return nil, m.failure(err)
	}
	wire := resp.Body
	body := &maskedBody{closers: []func(){func() { _ = wire.Close() }, end}}
	plain, err := body.unpack(resp)
	if err != nil {
		_ = body.Close()
		return nil, err
	}
	body.reader = m.reader(plain)
	// A new response, since the transport adds trailers to its own.
	clean := &http.Response{
		StatusCode: resp.StatusCode, Status: m.text(resp.Status), Proto: resp.Proto, ProtoMajor: resp.ProtoMajor, ProtoMinor: resp.ProtoMinor,
		Header: http.Header{}, Body: body, ContentLength: resp.ContentLength, Request: req,
	}
	for name, values := range resp.Header {
		if lower := strings.ToLower(name); m.text(lower) == lower && lower != "accept-ranges" {
			for _, value := range values {
				clean.Header.Add(name, m.text(value))
			}
		}
	}
	return clean, nil
}

// failure keeps the errors that arise before any credential is sent.
func (m *mask) failure(err error) error {
	network, _ := errors.AsType[*net.OpError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	if _, viaProxy := errors.AsType[*proxyError](err); network != nil || untrusted || viaProxy {
		return errors.New(m.text(err.Error()))
	}
	return errUnreadable
}

type maskedBody struct {
	reader  io.Reader
	closers []func()
}

func (b *maskedBody) Read(p []byte) (int, error) {
	n, err := b.reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = errUnreadable
	}
	return n, err
}

func (b *maskedBody) Close() error {
	for _, closer := range b.closers {
		closer()
	}
	return nil
}

// unpack undoes the response's content encodings, and takes them out of its headers.
func (b *maskedBody) unpack(resp *http.Response) (plain io.Reader, err error) {
	if resp.StatusCode == http.StatusSwitchingProtocols || resp.StatusCode == http.StatusPartialContent {
		return nil, errEncoding
	}
	codings := strings.FieldsFunc(strings.ToLower(strings.Join(resp.Header.Values("Content-Encoding"), ",")), func(r rune) bool { return r == ',' || r == ' ' })
	if codings = slices.DeleteFunc(codings, func(coding string) bool { return coding == "identity" }); len(codings) == 0 {
		return resp.Body, nil
	}
	resp.Header.Del("Content-Encoding")
	resp.Header.Del("Content-Length")
	resp.ContentLength = -1
	buffered := bufio.NewReader(resp.Body)
	if _, err := buffered.Peek(1); errors.Is(err, io.EOF) { // the answer to HEAD, for one
		return buffered, nil
	}
	const mostCodings = 2
	plain = buffered
	for i, coding := range slices.Backward(codings) {
		switch {
		case i >= mostCodings:
			err = errEncoding
		case coding == "gzip", coding == "x-gzip":
			plain, err = gzip.NewReader(plain)
		case coding == "deflate":
			plain, err = zlib.NewReader(plain)
		default:
			err = errEncoding
		}
		if err != nil {
			return nil, errEncoding
		}
	}
	return plain, nil
}
