package check

import (
	"strings"
	"testing"
)

func TestEveryRowCompiles(t *testing.T) {
	t.Parallel()
	for _, r := range rows() {
		if r.pattern().MatchString("") {
			t.Errorf("%v %s matches empty text", r.programs, r.rule)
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
