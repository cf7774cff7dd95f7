// Package acp lets an editor drive Reins over the Agent Client Protocol, version 1.
// It is a client of the public API like the chat, whose transcript and slash commands it uses.
package acp

import (
	"context"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	sdk "github.com/coder/acp-go-sdk"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// windDown is how long a cancel or an exit waits for what is under way.
const windDown = 5 * time.Second

// Options say how to reach the services, and how new sessions start.
type Options struct {
	Client *client.Client
	// InProcess is set if the services end with this process.
	InProcess bool
	// Session is how a new session starts. An empty workspace stands for the editor's folder.
	Session *reinsv1.SessionOptions
	// Resolve gives the name by which the services know a folder.
	Resolve func(folder string) (string, error)
	// Goal takes a new session's first prompt as a Goal, and Budgets apply to every Goal.
	Goal    bool
	Budgets *reinsv1.GoalBudgets
	Version string
	Log     *slog.Logger
}

// agent answers one editor's requests.
type agent struct {
	Options
	editor *sdk.AgentSideConnection
	wire   *wire
	// life ends when the editor has gone.
	life context.Context
	// takesNotices is set if the editor can show a line outside the conversation.
	takesNotices atomic.Bool

	mu       sync.Mutex
	sessions map[sdk.SessionId]*session
}

// Serve speaks the protocol until the editor closes either stream, or ctx ends.
func Serve(ctx context.Context, opts Options, in io.Reader, out io.Writer) {
	life, leave := context.WithCancel(ctx)
	defer leave()
	a := &agent{Options: opts, wire: newWire(out, leave), life: life, sessions: map[sdk.SessionId]*session{}}
	checked, toSDK := io.Pipe()
	defer toSDK.Close()
	a.editor = sdk.NewAgentSideConnection(a, a.wire, checked)
	a.editor.SetLogger(opts.Log)
	go func() {
		a.wire.receive(in, toSDK)
		leave()
	}()
	select {
	case <-life.Done():
	case <-a.editor.Done():
		leave()
	}
	a.wire.awaitResponses(windDown)
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range a.sessions {
		s.close()
	}
}

// Initialize answers with version 1 whatever was asked for, and leaves it to the editor to go on or not.
func (a *agent) Initialize(_ context.Context, req sdk.InitializeRequest) (sdk.InitializeResponse, error) {
	can := req.ClientCapabilities.Session
	a.takesNotices.Store(can != nil && can.Notices != nil)
	return sdk.InitializeResponse{
		ProtocolVersion: sdk.ProtocolVersionNumber,
		AgentInfo:       &sdk.Implementation{Name: "reins", Title: new("Reins"), Version: a.Version},
		AuthMethods:     []sdk.AuthMethod{},
		AgentCapabilities: sdk.AgentCapabilities{
			LoadSession:        true,
			PromptCapabilities: sdk.PromptCapabilities{Image: true, EmbeddedContext: true},
			SessionCapabilities: sdk.SessionCapabilities{
				List: &sdk.SessionListCapabilities{}, Resume: &sdk.SessionResumeCapabilities{}, Close: &sdk.SessionCloseCapabilities{},
				Delete: &sdk.SessionDeleteCapabilities{}, Title: &sdk.SessionTitleCapabilities{},
			},
		},
	}, nil
}

func (*agent) Authenticate(context.Context, sdk.AuthenticateRequest) (sdk.AuthenticateResponse, error) {
	return sdk.AuthenticateResponse{}, invalid("Reins has no way to sign in from an editor; keys come from its environment and its config")
}

func (*agent) Logout(context.Context, sdk.LogoutRequest) (sdk.LogoutResponse, error) {
	return sdk.LogoutResponse{}, sdk.NewMethodNotFound(sdk.AgentMethodLogout)
}

// session returns one that the editor has opened, and not closed.
func (a *agent) session(id sdk.SessionId) (*session, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if s := a.sessions[id]; s != nil {
		return s, nil
	}
	return nil, sdk.NewRequestError(codeNotFound, "the session is not open; create it with session/new, or load it", errorData{SessionID: id})
}

// replace makes s the open session of an id, or with nil leaves none. It closes the one that was.
func (a *agent) replace(id sdk.SessionId, s *session) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if old := a.sessions[id]; old != nil {
		old.close()
	}
	if a.sessions[id] = s; s == nil {
		delete(a.sessions, id)
	}
}
