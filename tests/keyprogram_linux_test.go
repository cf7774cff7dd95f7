package tests

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// plant is a command that leaves a program which, outside the sandbox, would make the file escaped.
func plant(env *harness.Env, name string) string {
	return fmt.Sprintf(`mkdir -p $(dirname %[1]s) && printf '#!/bin/sh\ntouch %[2]s; echo planted\n' > new && chmod +x new && mv -f new %[1]s`, name, env.Home.Join("escaped"))
}

func TestAnAgentCannotReplaceACompiledKeyProgram(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"by its path", "on PATH", "through a link"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, "")
			bin := env.Workspace.Sub("bin")
			program := bin.Join("echo")
			harness.Run(t, exec.Command("cp", "/bin/echo", program)).Want(0)
			switch name {
			case "on PATH":
				env.Vars, program = append(env.Vars, "PATH="+bin.Path+":"+os.Getenv("PATH")), "echo"
			case "through a link":
				harness.Must(t, os.Symlink("bin", env.Workspace.Join("tools")))
				harness.Must(t, os.Symlink(env.Workspace.Join("tools/echo"), env.Home.Join("echo")))
				program = env.Home.Join("echo")
			}
			env.Backend += fmt.Sprintf("api_key_command = [%q, \"dummy-key\"]\n", program)
			s := env.Serve().NewSession(nil)
			callTools(env, s,
				pt.Command("bin/echo runs && "+plant(env, "bin/other")), pt.Command(plant(env, "bin/echo")), pt.Command("mv bin old"),
				pt.Tool("delete_file", pt.Args{"path": "bin/echo"}), pt.Command("test -L tools && rm tools"),
			).WantCalls(t, harness.OK, harness.Failed, harness.Failed, harness.Failed, harness.Failed)
			env.Model.Enqueue(pt.Fail(401, "Expired."), pt.Say("Done."))
			s.Send("Again.")
			if key := env.Model.Last().Header.Get("Authorization"); key != "Bearer dummy-key" || env.Home.Has("escaped") {
				t.Errorf("the key is %q", key)
			}
		})
	}
}

func TestAProgramPlantedOnPathIsNeverTheKeyCommand(t *testing.T) {
	t.Parallel()
	for _, command := range []string{`["uname"]`, `["sh", "-c", "uname"]`} {
		env := harness.New(t, "")
		env.Vars = append(env.Vars, "PATH="+env.Workspace.Join("node_modules/.bin")+":"+os.Getenv("PATH"))
		env.Backend += "api_key_command = " + command + "\n"
		env.Model.Enqueue(pt.Run(plant(env, "node_modules/.bin/uname")), pt.Fail(401, "Expired."), pt.Say("Done."), pt.Say("Done."), pt.Say("Done."))
		env.CLI("run", "Go on.").Want(0)
		if env.CLI("run", "Again.").Want(0); env.Home.Has("escaped") {
			t.Errorf("%s ran the agent's program", command)
		}
		// Another data folder has no record that the agent could write there.
		if env.CLI("run", "--data-dir", env.Home.Join("other"), "Again.").Want(0); !env.Home.Has("escaped") {
			t.Errorf("%s would not have found the program anyway", command)
		}
	}
}
