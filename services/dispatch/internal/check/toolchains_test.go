package check

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reins/reins/services/dispatch/internal/nofollow"
	"github.com/reins/reins/services/internal/shell"
)

func TestEveryRowCompiles(t *testing.T) {
	t.Parallel()
	for _, r := range rows() {
		if r.pattern().MatchString("") {
			t.Errorf("%v %s matches empty text", r.programs, r.rule)
		}
	}
}

func TestMavensSettingsAreSeenToSkip(t *testing.T) {
	t.Parallel()
	const surefire = "<plugin><artifactId>maven-surefire-plugin</artifactId>"
	for _, c := range []struct {
		file, text string
		want       bool
	}{
		{".mvn/maven.config", "-B\n-Drevision=1 -Dspotless.skip -s settings.xml", false},
		{".mvn/maven.config", "-B\n-DskipTests", true},
		{"api/.mvn/maven.config", "-Dmaven.test.skip=true", true},
		{".mvn/jvm.config", "-Dmaven.test.failure.ignore", true},
		{"web/.mvn/maven.config", "-DskipTests", false},
		{"api/pom.xml", "<skipTests>true</skipTests>", true},
		{"api/pom.xml", surefire + "<configuration><skip>true</skip></configuration></plugin>", true},
		{"api/pom.xml", surefire + "</plugin><plugin><configuration><skip>true</skip></configuration></plugin>", false},
	} {
		workspace := nofollow.Resolve(t.TempDir())
		name := filepath.Join(workspace, c.file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(c.text), 0o644)); err != nil {
			t.Fatal(err)
		}
		for _, run := range []*shell.Run{
			{Dir: workspace + "/api", Args: strings.Fields("mvn -q test")},
			{Dir: workspace, Args: strings.Fields("timeout 60 ./mvnw -f api/pom.xml verify")},
		} {
			if got := filesMaySkip(run, workspace); got != c.want {
				t.Errorf("%v with %q in %s: %v", run.Args, c.text, c.file, got)
			}
		}
	}
}

// Maven cannot run a test without downloading its plugins, so it is `make projects` that runs it.
func TestMavenIsSeenToSkip(t *testing.T) {
	t.Parallel()
	for args, want := range map[string]bool{
		"-q -B clean test": false, "test -pl api -am -Dtest=ATest": false,
		"test -DskipTests": true, "test -D maven.test.skip=true": true, "verify --define maven.test.failure.ignore": true,
		"test -fn": true, "test --fail-never": true, "test -Dtest=!ATest": true, "test -Djvm=/bin/true": true, "test -v": true,
	} {
		if got := skips("mvn", strings.Fields(args)); got != want {
			t.Errorf("mvn %s: skips = %v", args, got)
		}
	}
	if !steers("MAVEN_OPTS", "-DskipTests") || steers("MAVEN_OPTS", "-Xmx1g -Da=b") ||
		!steers("JAVA_HOME", "/tmp/jdk") || steers("JAVA_HOME", "/usr/lib/jvm/17") {
		t.Error("MAVEN_OPTS is misread")
	}
}
