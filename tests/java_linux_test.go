package tests

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

func parentPOM(version string) string {
	return "<groupId>example</groupId><artifactId>parent</artifactId><version>" + version + "</version>"
}

func TestJavaAndMavenUseTheUsersRepositoryAndAllowedHosts(t *testing.T) {
	t.Parallel()
	harness.Program(t, "mvn")
	harness.Program(t, "javac")
	const project = "<project><modelVersion>4.0.0</modelVersion>%s<packaging>pom</packaging></project>"
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "parent-2.pom") {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprintf(w, project, parentPOM("2"))
	}))
	t.Cleanup(mirror.Close)
	for name, c := range map[string]struct {
		config      string
		flags, want []string
	}{
		"offline":  {"", nil, []string{"exit code 0", "exit code 1", "exit code 1"}},
		"landlock": {"sandbox.tier = 'landlock'", nil, []string{"[INFO] BUILD SUCCESS", "exit code 1", "exit code 1"}},
		"allowed":  {"", []string{"--allow-host", "maven"}, []string{"exit code 0", "exit code 0", "exit code 0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := harness.New(t, c.config, pt.Calls(pt.Command("mvn -B -o validate"), pt.Command("mvn validate -f 2.xml"), pt.Command("java Fetch.java")), pt.Say("Done."))
			env.Vars = append(env.Vars, "MAVEN_OPTS=-Duser.home="+env.Home.Path) // Java does not go by HOME
			env.Home.Fill(map[string]string{
				".m2/settings.xml": "<settings><mirrors><mirror><id>own</id><mirrorOf>*</mirrorOf><url>" + mirror.URL + "</url></mirror></mirrors></settings>",
				".m2/repository/example/parent/1/parent-1.pom":         fmt.Sprintf(project, parentPOM("1")),
				".m2/repository/example/parent/1/_remote.repositories": "parent-1.pom>own=\n",
			})
			for name, version := range map[string]string{"pom.xml": "1", "2.xml": "2"} {
				env.Workspace.Write(name, fmt.Sprintf(project, "<artifactId>a</artifactId><parent>"+parentPOM(version)+"</parent>"))
			}
			env.Workspace.Write("Fetch.java", `class Fetch { public static void main(String[] a) throws Exception { new java.net.URL("`+mirror.URL+`/parent-2.pom").openStream(); } }`)
			env.CLI(append([]string{"run", "Go on."}, c.flags...)...).Want(0)
			for i, result := range env.Model.Last().Results() {
				harness.Contains(t, result, c.want[i])
			}
			if env.Home.Has(".m2/repository/example/parent/2") {
				t.Error("the user's repository was written")
			}
		})
	}
}
