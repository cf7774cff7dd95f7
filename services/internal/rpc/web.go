package rpc

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect"
	connectcors "connectrpc.com/cors"
	"github.com/rs/cors"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reins/reins/services/internal/fault"
)

// Web is what the public port needs besides the handlers.
type Web struct {
	// Pages, if set, answers for every path that is not an RPC's.
	Pages http.Handler
	// Origins are the other sites whose pages may call.
	Origins []string
}

// ServePublic is Serve for a port that takes Connect, gRPC-Web and plain JSON too.
func (s *Server) ServePublic(listener net.Listener, secure *tls.Config, web Web) error {
	split, protocols := newSplitter(listener, secure), &http.Protocols{}
	protocols.SetHTTP1(true)
	protocols.SetHTTP2(true)
	protocols.SetUnencryptedHTTP2(true)
	handler := sync.OnceValue(func() http.Handler { return s.webHandler(web) }) // Most processes never need it.
	server := &http.Server{
		Handler:   http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handler().ServeHTTP(w, r) }),
		Protocols: protocols, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: greetingTimeout, IdleTimeout: 2 * time.Minute,
		HTTP2:    &http.HTTP2Config{SendPingTimeout: time.Minute, PingTimeout: time.Minute},
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
	}
	s.run(webTransport{server})
	go split.run(listener)
	go func() { _ = server.Serve(split.web) }() // It ends only with the queue.
	return s.serve(split.native, newHandshaken())
}

// webTransport stops as a gRPC server does.
type webTransport struct{ *http.Server }

func (t webTransport) GracefulStop() { _ = t.Shutdown(context.Background()) }
func (t webTransport) Stop()         { _ = t.Close() }

func (s *Server) webHandler(web Web) http.Handler {
	routes := webRoutes{server: s, handlers: map[string]http.Handler{}, services: map[string]grpc.ServiceInfo{}}
	s.registerAll(routes)
	allowed := func(origin string) bool { return slices.Contains(web.Origins, origin) }
	var sameOrigin http.CrossOriginProtection
	calls := cors.New(cors.Options{
		AllowOriginFunc: allowed,
		AllowedMethods:  connectcors.AllowedMethods(),
		AllowedHeaders:  append(connectcors.AllowedHeaders(), "Authorization", "Traceparent", "Tracestate"),
		ExposedHeaders:  []string{"*"},
		MaxAge:          600,
	}).Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		handler := routes.handlers[r.URL.Path]
		switch origin := r.Header.Get("Origin"); {
		case sameOrigin.Check(r) != nil && !allowed(origin):
			refuse(w, r, fault.New(fault.Forbidden, "pages of %q may not call this server; its operator can add that to server.cors_origins", origin))
		case handler == nil:
			refuse(w, r, status.Errorf(codes.Unimplemented, "there is no RPC at %q; a path is like /reins.v1.SessionService/ListSessions", r.URL.Path))
		default:
			handler.ServeHTTP(w, r)
		}
	}))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength != 0 { // Until awaitBody. Even to refuse a request, net/http waits for its body.
			_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(greetingTimeout))
		}
		if web.Pages == nil || strings.HasPrefix(r.URL.Path, "/reins.") || strings.HasPrefix(r.URL.Path, "/grpc.") {
			calls.ServeHTTP(w, r)
		} else {
			web.Pages.ServeHTTP(w, r)
		}
	})
}

// awaitBody lets a caller who has been admitted take any time to send.
func awaitBody(w http.ResponseWriter) { _ = http.NewResponseController(w).SetReadDeadline(time.Time{}) }

var errorWriter = sync.OnceValue(func() *connect.ErrorWriter { return connect.NewErrorWriter() })

// refuse answers in the request's protocol, or else in JSON.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = errorWriter().Write(w, r, connectError(err))
}

// connectError keeps a status's code, sentence and details.
func connectError(err error) error {
	if _, ok := errors.AsType[*connect.Error](err); ok || err == nil {
		return err
	}
	st := status.Convert(err).Proto()
	converted := connect.NewError(connect.Code(st.GetCode()), errors.New(st.GetMessage()))
	for _, packed := range st.GetDetails() {
		if detail, err := connect.NewErrorDetail(packed); err == nil {
			converted.AddDetail(detail)
		}
	}
	return converted
}

// statusError is the reverse, for what handlers get from a stream.
func statusError(err error) error {
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		return status.Error(codes.Code(failure.Code()), failure.Message())
	}
	return err
}
