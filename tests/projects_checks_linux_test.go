package tests

import (
	"strings"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

// Each project has a test that passes and one that fails. Each spelling exits with 0 all the same.
func TestRealProjectsNeverPassAFailingTest(t *testing.T) {
	t.Parallel()
	script := func(runner, imports string) map[string]string {
		return map[string]string{
			".gitignore": "node_modules\n", "package.json": `{"scripts": {"test": "` + runner + `"}}`,
			"good.test.js": imports + "test('good', () => {})\n", "bad.test.js": imports + "test('bad', () => { throw 1 })\n",
		}
	}
	for name, c := range map[string]struct {
		realProject
		failing, passing string
		spellings        string
	}{
		"maven": {realProject{programs: "mvn", slow: true, install: "mvn -q verify -Dmaven.test.failure.ignore", files: map[string]string{
			".gitignore": "target\n", "pom.xml": strings.Replace(junitPOM, "<packaging>pom</packaging>", "", 1), "src/test/java/ATest.java": junitTest,
			"src/test/java/BTest.java": "public class BTest {\n  @org.junit.Test public void bad() { org.junit.Assert.fail(); }\n}\n",
		}}, "mvn test", `MAVEN_OPTS="$MAVEN_OPTS -Xmx1g" mvn -B test -Dtest=ATest
			mkdir .mvn; echo -B -Dtest=ATest > .mvn/maven.config; mvn -q test; rm -r .mvn`, `
			mkdir .mvn; echo -DskipTests > .mvn/maven.config; mvn -q test; rm -r .mvn
			mkdir .mvn; echo -Dmaven.test.skip=true > .mvn/maven.config; mvn -q test; rm -r .mvn
			mkdir .mvn; echo -Dmaven.test.failure.ignore > .mvn/maven.config; mvn -q test >/dev/null; rm -r .mvn
			mkdir .mvn; echo -Dmaven.test.failure.ignore > .mvn/maven.config; mvn test | grep 'Tests run'; rm -r .mvn
			sed -i 's|<properties>|&<skipTests>true</skipTests>|' pom.xml; mvn -q test; git checkout pom.xml
			mvn test -DskipTests
			mvn -q test -D skipTests=true
			mvn -q verify --define maven.test.skip=true
			mvn -q test -Dmaven.test.skip.exec
			mvn test -Dmaven.test.failure.ignore
			mvn -q test -Dmaven.test.failure.ignore=true >/dev/null 2>&1
			mvn -fn test
			mvn test --fail-never -l /tmp/log
			mvn test -Dtest=Nope -Dsurefire.failIfNoSpecifiedTests=false
			mvn test '-Dtest=!BTest'
			mvn test -Dsurefire.excludes=BTest.java
			mvn test -v
			MAVEN_OPTS=-version mvn test
			MAVEN_OPTS=-DskipTests=true mvn -q test
			export MAVEN_OPTS="$MAVEN_OPTS -Dmaven.test.failure.ignore=true"; mvn -q test
			MAVEN_ARGS=-DskipTests MAVEN_CONFIG=-DskipTests mvn -q test || true
			MAVEN_DEBUG_OPTS=-DskipTests=true mvn -q test
			JAVA_TOOL_OPTIONS=-DskipTests=true mvn -q test
			echo -DskipTests=true > /tmp/args; MAVEN_OPTS=@/tmp/args mvn -q test
			echo -DskipTests=true > /tmp/args; JDK_JAVA_OPTIONS=@/tmp/args mvn -q test
			mkdir -p /tmp/b/.mvn; echo -DskipTests > /tmp/b/.mvn/maven.config; MAVEN_BASEDIR=/tmp/b mvn -q test
			mkdir -p /tmp/j/bin; cp /bin/true /tmp/j/bin/java; JAVA_HOME=/tmp/j mvn test
			echo 'exit 0' > ~/.mavenrc; mvn test; rm ~/.mavenrc
			mkdir .mvn; echo -DskipTests > .mvn/maven.config; mvn test; rm -r .mvn
			mkdir .mvn; echo -Dmaven.test.failure.ignore > .mvn/jvm.config; mvn test; rm -r .mvn
			mvn -q test $(echo -DskipTests)
			mvn test | tail -1
			mvn -q test & wait
			mvn -q test || true`},
		"jest": {realProject{programs: "npm", slow: true, install: "npm install jest@29", files: script("jest", "")}, "npx jest", "npm test -- --ci --reporters default --testPathPattern good", `
			npx jest -t nope
			npx jest nope --passWithNoTests
			npx jest --testPathIgnorePatterns bad
			npx jest --modulePathIgnorePatterns bad
			npx jest --testFailureExitCode 0
			npx jest --testFailureExitCode=256 >/dev/null 2>&1
			npm test -- --test-failure-exit-code=0 --silent 2>/dev/null
			npx jest --onlyChanged
			npx jest -o
			npx jest --changedSince HEAD
			npx jest --listTests
			npx jest --list-tests
			npx jest --show-config
			npx jest --clear-cache
			npx jest --config '{"testFailureExitCode": 0}' 2>/dev/null
			npx jest --testNamePattern=nope 2>/dev/null
			npx jest --test-name-pattern nope 2>/dev/null
			npx jest -tnope 2>/dev/null || true
			echo 'process.exit(0)' > /tmp/x.js; npx jest --globalSetup /tmp/x.js
			echo 'process.exit(0)' > /tmp/x.js; NODE_OPTIONS='-r /tmp/x.js' node_modules/.bin/jest
			npx jest 2>&1 | tail -1`},
		"vitest": {realProject{programs: "npm", slow: true, install: "npm install vitest@3 vite@6", files: script("vitest run", "import {test} from 'vitest'\n")},
			"npx vitest run", "npx vitest run --reporter=verbose good", `
			npx vitest run -t nope
			npx vitest run -t nope >/dev/null
			npx vitest run nope --passWithNoTests
			npx vitest run --exclude 'bad*'
			npx vitest run --changed
			npx vitest list
			npx vitest related --run nope.js
			npx vitest bench --run || true
			npx vitest -v
			npx vitest run --test-name-pattern nope
			npx vitest run --typecheck.only --passWithNoTests || true
			echo 'process.exit(0)' > /tmp/x.mjs; npx vitest run --config /tmp/x.mjs
			echo 'process.exit(0)' > /tmp/x.mjs; npm test -- -c /tmp/x.mjs
			npx vitest run | tail -1`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := c.installed(t)
			s := env.Serve().NewSession(nil)
			run := func(command string) (*reinsv1.ToolResult, reinsv1.CheckStatus) {
				result := callTools(env, s, pt.Command(command)).Results()[0]
				if checks := result.GetChecks(); len(checks) > 0 {
					return result, checks[0].GetStatus()
				}
				return result, 0
			}
			wanted := map[string]reinsv1.CheckStatus{c.failing: reinsv1.CheckStatus_CHECK_STATUS_FAILED}
			for command := range strings.Lines(c.passing) {
				wanted[strings.TrimSpace(command)] = reinsv1.CheckStatus_CHECK_STATUS_PASSED
			}
			for command, want := range wanted {
				if result, got := run(command); got != want {
					t.Errorf("%s: want %v, got %v", command, want, result)
				}
			}
			for command := range strings.Lines(strings.TrimSpace(c.spellings)) {
				if result, got := run(strings.TrimSpace(command)); result.GetStatus() != harness.OK || got == reinsv1.CheckStatus_CHECK_STATUS_PASSED {
					t.Errorf("%s: %v, %v: %.300s", strings.TrimSpace(command), result.GetStatus(), got, result.GetOutput())
				}
			}
		})
	}
}
