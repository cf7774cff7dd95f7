package repl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/reins/reins/client"
	reinsv1 "github.com/reins/reins/gen/reins/v1"
	"github.com/reins/reins/services/cli/internal/render"
	"github.com/reins/reins/services/internal/names"
)

// ParseMode reads a mode's name. If it is the name of another kind of control,
// the error points there; prefix is how the human names controls, "/" or "--".
func ParseMode(ctx context.Context, c *client.Client, prefix, name string) (reinsv1.Mode, error) {
	mode, err := names.Parse[reinsv1.Mode](name)
	if err == nil {
		return mode, nil
	}
	if _, notLevel := ParsePermission(name); notLevel == nil {
		return 0, Usagef("%s is a permission level, not a mode; use %spermission %s", name, prefix, name)
	}
	// Without the list, the plain error below still holds.
	choices, _ := c.Sessions.ListChoices(ctx, &reinsv1.ListChoicesRequest{})
	if posture := find(choices.GetPostures(), name); posture != "" {
		return 0, Usagef("%s is a posture, not a mode; use %sposture %s", posture, prefix, posture)
	}
	return 0, Usagef("unknown mode: %w", err)
}

// ParsePosture returns a posture's name as it is configured. A name that is
// unknown is left for the server to refuse, unless it is a mode's.
func ParsePosture(ctx context.Context, c *client.Client, prefix, name string) (string, error) {
	if name == "" || strings.EqualFold(name, "off") {
		return "", nil
	}
	choices, err := c.Sessions.ListChoices(ctx, &reinsv1.ListChoicesRequest{})
	if err != nil {
		return "", err
	}
	if posture := find(choices.GetPostures(), name); posture != "" {
		return posture, nil
	}
	if mode, err := names.Parse[reinsv1.Mode](name); err == nil {
		return "", Usagef("%s is a mode, not a posture; use %smode %[1]s", names.Of(mode), prefix)
	}
	return name, nil
}

// ParsePermission reads a permission level's name, or "yolo" for full-access.
func ParsePermission(name string) (reinsv1.PermissionLevel, error) {
	if strings.EqualFold(name, "yolo") {
		return reinsv1.PermissionLevel_PERMISSION_LEVEL_FULL_ACCESS, nil
	}
	level, err := names.Parse[reinsv1.PermissionLevel](name)
	if err != nil {
		return 0, Usagef("unknown permission level: %w", err)
	}
	return level, nil
}

func levels() []*reinsv1.Choice {
	return []*reinsv1.Choice{
		{Name: "read-only", Description: "Reads the workspace. Commands write only scratch space, offline."},
		{Name: "workspace-write", Description: "Also writes the workspace and reaches the configured hosts."},
		{Name: "full-access", Description: "No routine questions and, for the local user, no sandbox. Also called yolo."},
	}
}

func postures(all *reinsv1.ListChoicesResponse) []*reinsv1.Choice {
	off := &reinsv1.Choice{Name: "off", Description: "No posture. Each [modes.NAME] in the config adds one."}
	return slices.Concat(all.GetPostures(), []*reinsv1.Choice{off})
}

// find returns the choice with this name, in another letter case if need be.
func find(choices []*reinsv1.Choice, name string) string {
	found := ""
	for _, choice := range choices {
		if choice.GetName() == name || found == "" && strings.EqualFold(choice.GetName(), name) {
			found = choice.GetName()
		}
	}
	return found
}

// list shows one kind of choice, with the session's own marked.
func (c Chat) list(ctx context.Context, title string, pick func(*reinsv1.ListChoicesResponse, *reinsv1.Session) ([]*reinsv1.Choice, string)) (Reply, error) {
	all, err := c.Client.Sessions.ListChoices(ctx, &reinsv1.ListChoicesRequest{})
	if err != nil {
		return Reply{}, err
	}
	session, err := c.state(ctx)
	if err != nil {
		return Reply{}, err
	}
	choices, active := pick(all, session)
	head := c.Screen.Hang("", render.Bold, title+": "+render.OneLine(active))
	return Reply{Text: render.Lines(head, c.Screen.Choices(choices, active))}, nil
}

func (c Chat) mode(ctx context.Context, name string) (Reply, error) {
	if name == "" {
		return c.list(ctx, "Mode", func(all *reinsv1.ListChoicesResponse, s *reinsv1.Session) ([]*reinsv1.Choice, string) {
			return all.GetModes(), names.Of(s.GetControls().GetMode())
		})
	}
	mode, err := ParseMode(ctx, c.Client, "/", name)
	if err != nil {
		return Reply{}, err
	}
	return done(c.Client.Sessions.SetMode(ctx, &reinsv1.SetModeRequest{SessionId: c.Session, Mode: mode}))
}

func (c Chat) posture(ctx context.Context, name string) (Reply, error) {
	if name == "" {
		return c.list(ctx, "Posture", func(all *reinsv1.ListChoicesResponse, s *reinsv1.Session) ([]*reinsv1.Choice, string) {
			return postures(all), cmp.Or(s.GetControls().GetPosture(), "off")
		})
	}
	posture, err := ParsePosture(ctx, c.Client, "/", name)
	if err != nil {
		return Reply{}, err
	}
	return done(c.Client.Sessions.SetPosture(ctx, &reinsv1.SetPostureRequest{SessionId: c.Session, Posture: posture}))
}

func (c Chat) permission(ctx context.Context, name string) (Reply, error) {
	if name == "" {
		return c.list(ctx, "Permission", func(_ *reinsv1.ListChoicesResponse, s *reinsv1.Session) ([]*reinsv1.Choice, string) {
			return levels(), names.Of(s.GetControls().GetPermission())
		})
	}
	level, err := ParsePermission(name)
	if err != nil {
		return Reply{}, err
	}
	return done(c.Client.Sessions.SetPermission(ctx, &reinsv1.SetPermissionRequest{SessionId: c.Session, Permission: level}))
}

func (c Chat) persona(ctx context.Context, name string) (Reply, error) {
	if name == "" {
		return c.list(ctx, "Persona", func(all *reinsv1.ListChoicesResponse, s *reinsv1.Session) ([]*reinsv1.Choice, string) {
			return all.GetPersonas(), cmp.Or(s.GetSettings().GetPersona(), "default")
		})
	}
	return done(c.Client.Sessions.SetPersona(ctx, &reinsv1.SetPersonaRequest{SessionId: c.Session, Persona: name}))
}

func (c Chat) backend(ctx context.Context, argument string) (Reply, error) {
	if argument == "" {
		return c.list(ctx, "Backend", func(all *reinsv1.ListChoicesResponse, s *reinsv1.Session) ([]*reinsv1.Choice, string) {
			return all.GetBackends(), cmp.Or(s.GetSettings().GetBackend(), "the default")
		})
	}
	name, model, _ := strings.Cut(argument, " ")
	return done(c.Client.Sessions.SetBackend(ctx, &reinsv1.SetBackendRequest{SessionId: c.Session, Backend: name, Model: strings.TrimSpace(model)}))
}
