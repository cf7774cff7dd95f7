package engine

import (
	"slices"

	"github.com/reins/reins/gen/reins/internalv1"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/internal/config"
	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/session/internal/model"
)

// window is a thread as encoded for a backend. It is only a cache of the state.
type window struct {
	*model.Window
	thread  *internalv1.Thread
	backend config.Backend
	encoded int
	replied bool
	// floor is the size with only the first item and the opening attachments, below which no compaction can go.
	floor int
}

// openWindow returns the agent's, with all of its history encoded.
func (a *agent) openWindow(backend *config.Backend) (*window, error) {
	kept := &a.crewWindow
	if a.isRoot() {
		kept = &a.window
	}
	w, thread := *kept, a.thread()
	if w == nil || w.thread != thread || !w.backend.Equal(backend) {
		a.followBackend(backend)
		thread = a.thread()
		prefix := model.Prefix{Base: thread.Prompt.Base, Ephemeral: thread.Prompt.Ephemeral, Tools: thread.Prompt.Tools, CacheKey: a.st.Conversation.CacheKey}
		if backend.PromptLayout == config.LayoutNarrow {
			prefix.Tools = slices.DeleteFunc(slices.Clone(prefix.Tools), func(tool *reinsv1.ToolSpec) bool {
				return !slices.Contains(thread.Prompt.Offered, tool.Name)
			})
		}
		opened, err := a.e.backends.Open(backend, prefix)
		if err != nil {
			return nil, err
		}
		w = &window{Window: opened, thread: thread, backend: *backend}
		*kept = w
	}
	items := thread.Items[w.encoded:]
	if err := a.supply(w.Window, items); err != nil {
		return nil, err
	}
	for _, item := range items {
		w.Append(item)
		w.replied = w.replied || item.GetReply() != nil
		if w.encoded++; w.encoded == 1 || !w.replied && len(item.Parts) > 0 {
			w.floor = w.Tokens()
		}
	}
	return w, nil
}

// nearlyFull leaves room for a reply or a summary. It also wants enough history
// for a summary to gain something, or a small window would compact at every step.
func (w *window) nearlyFull() bool {
	size, tokens := w.backend.ContextWindow, w.Tokens()
	room := min(max(size/5, w.backend.MaxOutputTokens), size/2)
	return w.Crowded() || tokens > size-room && tokens-w.floor > size/8 && w.encoded > 1
}

// backend returns the agent's: the one that its turn or crew started with.
func (a *agent) backend() (*config.Tenant, *config.Backend, error) {
	tenant, err := a.e.tenant(a.tenant)
	if err != nil {
		return nil, nil, err
	}
	name, modelName := a.st.Turn.Started.Backend, a.st.Turn.Started.Model
	if crew := a.state().Crew; crew != nil && crew.Backend != name {
		name, modelName = crew.Backend, ""
	}
	backend, err := findBackend(tenant, name, modelName)
	return tenant, backend, err
}

func findBackend(tenant *config.Tenant, name, modelName string) (*config.Backend, error) {
	backend, err := tenant.Backend(name)
	if err != nil {
		return nil, fault.New(fault.BackendUnresolved, "%w", err)
	}
	if modelName != "" {
		backend = new(*backend)
		backend.Model = modelName
	}
	return backend, nil
}

// openableBackend also checks that the backend has its key or its script.
func openableBackend(tenant *config.Tenant, name, modelName string) (*config.Backend, error) {
	backend, err := findBackend(tenant, name, modelName)
	if err != nil {
		return nil, err
	}
	if err := model.Check(backend); err != nil {
		return nil, fault.New(fault.BackendUnresolved, "%w", err)
	}
	return backend, nil
}
