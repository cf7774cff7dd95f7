package repl

import (
	"context"
	"net/url"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
)

const actionForms = "read PATH, write PATH, run COMMAND, reach HOST, call SERVER.TOOL or tool NAME"

// recentEvents is how far back a bare /why looks for a refusal.
const recentEvents = 500

// ParseAction reads the subject of an explanation, such as "write main.go".
func ParseAction(text string) (*reinsv1.ExplainRequest, error) {
	verb, target := cutWord(text)
	action := &reinsv1.Action{}
	switch verb {
	case "read":
		action.Target = &reinsv1.Action_ReadPath{ReadPath: target}
	case "write":
		action.Target = &reinsv1.Action_WritePath{WritePath: target}
	case "run", "command":
		action.Target = &reinsv1.Action_Command{Command: target}
	case "reach", "host", "fetch":
		if u, err := url.Parse(target); err == nil && u.Hostname() != "" {
			target = u.Hostname()
		}
		action.Target = &reinsv1.Action_Host{Host: target}
	case "call", "mcp":
		action.Target = &reinsv1.Action_McpTool{McpTool: target}
	case "tool":
		if target != "" {
			return &reinsv1.ExplainRequest{Tool: target}, nil
		}
	}
	if action.Target == nil || target == "" {
		return nil, Usagef("name an action: %s", actionForms)
	}
	return &reinsv1.ExplainRequest{Action: action}, nil
}

func (c Chat) why(ctx context.Context, argument string) (Reply, error) {
	if argument == "" {
		return c.whyLast(ctx)
	}
	request, err := ParseAction(argument)
	if err != nil {
		return Reply{}, err
	}
	request.SessionId = c.Session
	r, err := c.Client.Sessions.Explain(ctx, request)
	if err != nil {
		return Reply{}, err
	}
	return Reply{Text: c.Screen.Explanation(r.GetExplanation())}, nil
}

// whyLast explains what policy last denied. The controls may have changed since.
func (c Chat) whyLast(ctx context.Context) (Reply, error) {
	tool, then, err := c.lastRefusal(ctx)
	if err != nil {
		return Reply{}, err
	}
	if then == nil {
		return Reply{Text: c.Screen.Note("Nothing was refused lately. Ask about an action: /why " + actionForms + ".")}, nil
	}
	r, err := c.Client.Sessions.Explain(ctx, &reinsv1.ExplainRequest{SessionId: c.Session, Tool: tool, Action: then.GetAction()})
	if err != nil {
		return Reply{}, err
	}
	head := "Last refused: " + tool + "."
	if then.GetReason() != r.GetExplanation().GetVerdict().GetReason() {
		head += " " + then.GetReason() + " As things stand now:"
	}
	return Reply{Text: render.Lines(c.Screen.Note(head), c.Screen.Explanation(r.GetExplanation()))}, nil
}

func (c Chat) lastRefusal(ctx context.Context) (tool string, refusal *reinsv1.Verdict, err error) {
	session, err := c.state(ctx)
	if err != nil {
		return "", nil, err
	}
	for e, err := range c.events(ctx, session.GetCursor()-min(session.GetCursor(), recentEvents)) {
		if err != nil {
			return "", nil, err
		}
		for _, v := range e.GetToolFinished().GetVerdicts() {
			if v.GetDecision() == reinsv1.Decision_DECISION_DENY {
				tool, refusal = e.GetToolFinished().GetTool(), v
			}
		}
	}
	return tool, refusal, nil
}
