package tests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func TestTheLocalUsersAgentIsKeptFromTenantsWorkspacesWhereverTheyAre(t *testing.T) {
	t.Parallel()
	for name, place := range map[string]func(env *harness.Env, volume string) error{
		"on a volume": func(env *harness.Env, _ string) error {
			env.Config = "workspace_root = \"~/volume\"\n" + env.Config
			return nil
		},
		"behind a link": func(env *harness.Env, volume string) error {
			env.Config = "workspace_root = \"~/link\"\n" + env.Config
			return os.Symlink(volume, env.Home.Join("link"))
		},
		"behind a link in the data folder": func(env *harness.Env, volume string) error {
			return os.Symlink(volume, env.DataDir.Join("workspaces"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "[tenants.acme]")
			volume := env.Home.Sub("volume")
			harness.Must(t, place(env, volume.Path))
			srv := env.Serve()
			look := func(s *harness.Session, file string) (seen int) {
				env.Model.Enqueue(pt.Calls(pt.Command("cat "+file), pt.Tool("read_file", pt.Args{"path": file})), pt.Say("Done."))
				for _, result := range s.Send("Look.").Results() {
					seen += strings.Count(result.GetOutput(), "the content")
				}
				return seen
			}
			wide := func() *harness.Session {
				return srv.NewSession(&reinsv1.SessionOptions{Controls: &reinsv1.Controls{Permission: fullAccessLevel}})
			}
			// The tenant's folder does not exist yet.
			env.Home.Write("open/file", "the content")
			if seen := look(wide(), env.Home.Join("open/file")); seen != 2 {
				t.Fatalf("%d of the tools read a file that is not private", seen)
			}

			acme := srv.As("acme", reinsv1.Role_ROLE_MEMBER)
			id := acme.NewWorkspace()
			file := volume.Join("acme/" + id + "/files/file")
			harness.Must(t, os.WriteFile(file, []byte("the content"), 0o644))
			if seen := look(acme.NewSession(&reinsv1.SessionOptions{Workspace: id}), "file"); seen != 2 {
				t.Errorf("%d of the tenant's own tools read its file", seen)
			}
			if seen := look(wide(), file); seen != 0 {
				t.Errorf("%d of the local user's tools read the tenant's file", seen)
			}
			_, err := srv.Sessions.CreateSession(harness.Context(t), &reinsv1.CreateSessionRequest{Session: &reinsv1.SessionOptions{Workspace: filepath.Dir(file)}})
			harness.WantReason(t, err, "WORKSPACE_UNAVAILABLE")
		})
	}
}
