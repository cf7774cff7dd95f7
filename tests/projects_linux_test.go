package tests

import (
	"cmp"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	pt "github.com/reins/reins/internal/providertest"
	"github.com/reins/reins/tests/harness"
)

var projectsWanted = flag.String("projects", "", `which real projects to try, which download their dependencies: "quick" or "all"`)

// A realProject has third-party dependencies, which its own package manager installs on the host.
type realProject struct {
	programs string
	slow     bool
	files    map[string]string
	// install runs on the host at the top. The steps run in the sandbox, offline, in the folder dir.
	install, dir string
	steps        []string
}

func nodeWorkspaces(more map[string]string) map[string]string {
	files := map[string]string{
		".gitignore":                 "node_modules\n",
		"package.json":               `{"private": true, "workspaces": ["packages/*"]}`,
		"packages/util/package.json": `{"name": "util-a", "version": "1.0.0", "dependencies": {"is-number": "7.0.0"}}`,
		"packages/util/index.js":     `module.exports = require("is-number")`,
		"packages/web/package.json":  `{"name": "web", "version": "1.0.0", "scripts": {"test": "semver 1.2.3 && node test.js"}, "dependencies": {"util-a": "1.0.0", "semver": "7.6.3"}}`,
		"packages/web/test.js":       `require("assert")(require("util-a")(5))`,
	}
	maps.Copy(files, more)
	return files
}

const (
	sixTest   = "import six, unittest\nclass T(unittest.TestCase):\n    def test(self): self.assertTrue(six.PY3)\n"
	junitTest = "public class ATest {\n  @org.junit.Test public void good() {}\n}\n"
	junitPOM  = `<project><modelVersion>4.0.0</modelVersion><groupId>example</groupId><artifactId>parent</artifactId><version>1</version><packaging>pom</packaging>
<properties><maven.compiler.source>8</maven.compiler.source><maven.compiler.target>8</maven.compiler.target></properties>
<dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.13.2</version></dependency></dependencies>
<build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>3.2.5</version></plugin></plugins></build></project>`
)

func realProjects() map[string]realProject {
	return map[string]realProject{
		"npm": {programs: "npm", files: nodeWorkspaces(nil), install: "npm install", dir: "packages/web", steps: []string{
			"npm test", "git log --oneline", "cp -r ../.. $TMPDIR/copy && cd $TMPDIR/copy && npm ci --offline && npm test -w web",
		}},
		"pnpm": {programs: "pnpm", install: "pnpm install", dir: "packages/web", steps: []string{"pnpm test"},
			files: nodeWorkspaces(map[string]string{"pnpm-workspace.yaml": "packages: ['packages/*']\nlinkWorkspacePackages: true\n"})},
		"pnpm install": {programs: "pnpm", install: "pnpm install", slow: true,
			steps: []string{"pnpm install --offline", "rm -r node_modules && pnpm install --offline && pnpm -r test"},
			files: nodeWorkspaces(map[string]string{"pnpm-workspace.yaml": "packages: ['packages/*']\nlinkWorkspacePackages: true\n"})},
		"yarn": {programs: "yarn", slow: true, files: nodeWorkspaces(nil), install: "yarn install", steps: []string{
			"rm -r node_modules && yarn install --offline --frozen-lockfile && yarn workspace web test",
		}},
		"venv": {programs: "python3", files: map[string]string{".gitignore": ".venv\n__pycache__\n", "test_a.py": sixTest},
			// The interpreter is a copy that no folder on PATH leads to.
			install: `from=$(python3 -c 'import sys; print(sys.base_prefix)') own=$HOME/python; mkdir -p $own/bin $own/lib
				cp -L $(python3 -c 'import sys; print(sys.executable)') $own/bin/python3
				ln -s $from/lib/python3* $own/lib/
				$own/bin/python3 -m venv --without-pip .venv && python3 -m pip -q --python .venv/bin/python install six==1.16.0`,
			steps: []string{".venv/bin/python -m unittest", ". .venv/bin/activate && python -m unittest"}},
		"uv": {programs: "uv", install: "uv sync", steps: []string{"uv run python -m unittest", "rm -r .venv && uv run --offline python -m unittest"},
			files: map[string]string{".gitignore": ".venv\n__pycache__\n", "test_a.py": sixTest,
				"pyproject.toml": "[project]\nname = 'a'\nversion = '1'\nrequires-python = '>=3.8'\ndependencies = ['six==1.16.0']\n"}},
		"go": {programs: "go", install: "go mod tidy && go test ./...", steps: []string{"go test -count=1 ./...", "go build -o /tmp/a . && /tmp/a"}, files: map[string]string{
			"go.mod":    "module a\n\ngo 1.22\n\nrequire github.com/google/uuid v1.6.0\n",
			"a.go":      "package main\n\nimport \"github.com/google/uuid\"\n\nfunc main() { println(uuid.NewString()) }\n",
			"a_test.go": "package main\n\nimport \"testing\"\n\nfunc TestA(*testing.T) { main() }\n",
		}},
		"cargo": {programs: "cargo", install: "cargo fetch", steps: []string{"cargo test --lib"}, files: map[string]string{
			".gitignore": "target\n",
			"Cargo.toml": "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n[dependencies]\nitoa = '=1.0.11'\n",
			"src/lib.rs": "#[test]\nfn a() { assert_eq!(itoa::Buffer::new().format(1), \"1\") }\n",
		}},
		"pre-commit": {programs: "pre-commit", install: "pre-commit install --install-hooks",
			files: map[string]string{".pre-commit-config.yaml": "repos:\n- repo: local\n  hooks:\n" +
				"  - {id: flakes, name: flakes, entry: pyflakes, language: python, types: [python], additional_dependencies: [pyflakes==3.2.0]}\n"},
			steps: []string{"echo 'import os' > a.py && git add a.py && git commit -m bad 2>&1 | grep 'imported but unused'", "echo 'a = 1' > a.py && git commit -am good 2>&1 | grep Passed"}},
		"maven": {programs: "mvn", slow: true, install: "(cd parent && mvn -q install) && rm -r parent && mvn -q install && rm -r target",
			steps: []string{"mvn -o validate", "mvn test | grep 'Tests run: 1'", "mvn -o -q install"}, files: map[string]string{
				".gitignore": "target\n", "parent/pom.xml": junitPOM, "src/test/java/ATest.java": junitTest,
				"pom.xml": "<project><modelVersion>4.0.0</modelVersion><artifactId>a</artifactId>" +
					"<parent><groupId>example</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent></project>",
			}},
		"gradle": {programs: "gradle", slow: true, install: "gradle --no-daemon -q test && rm -r build .gradle",
			steps: []string{"gradle --offline test && test -e build/test-results/test/TEST-ATest.xml"}, files: map[string]string{
				".gitignore": "build\n.gradle\n", "src/test/java/ATest.java": junitTest, "settings.gradle": "",
				"build.gradle": "plugins { id 'java' }\nrepositories { mavenCentral() }\ndependencies { testImplementation 'junit:junit:4.13.2' }\n",
			}},
	}
}

// installed returns an Env whose user has installed the project, and committed it.
func (p realProject) installed(t *testing.T) *harness.Env {
	if *projectsWanted == "" || p.slow && *projectsWanted != "all" {
		t.Skip("make projects runs this")
	}
	for program := range strings.FieldsSeq(p.programs) {
		if _, err := exec.LookPath(program); err != nil && program == "gradle" { // which few have, and no package of the make target brings
			t.Skip(err)
		}
		harness.Program(t, program)
	}
	env := harness.New(t, "")
	theirs, _ := os.UserHomeDir()
	for variable, name := range map[string]string{"RUSTUP_HOME": ".rustup", "PYENV_ROOT": ".pyenv"} {
		env.Vars = append(env.Vars, variable+"="+cmp.Or(os.Getenv(variable), filepath.Join(theirs, name)))
	}
	if p.programs == "go" { // The standard library is compiled already.
		cache, err := exec.Command("go", "env", "GOCACHE").Output()
		harness.Must(t, err)
		env.Vars = append(env.Vars, "GOCACHE="+strings.TrimSpace(string(cache)))
	}
	env.Workspace.Fill(p.files)
	env.Workspace.Commit()
	// Only the installation gets the developer's variables, which may name a mirror or a proxy.
	install := exec.CommandContext(t.Context(), "bash", "-ec", p.install+"\ngit add -A; git commit -qnm installed --allow-empty")
	install.Dir, install.Env = env.Workspace.Path, append(append(os.Environ(), env.Vars...),
		"JAVA_TOOL_OPTIONS=-Duser.home="+env.Home.Path, "XDG_CACHE_HOME="+env.Home.Join(".cache"), "XDG_DATA_HOME=", "CARGO_HOME=", "GOPATH=", "GOMODCACHE=", "PNPM_HOME=", "CI=")
	if out, err := install.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", p.install, err, out)
	}
	return env
}

// homeState lists each file in the user's home that is not one of Reins, with its size and time.
func homeState(env *harness.Env) string {
	return harness.Run(env.T, exec.Command("find", env.Home.Path, "-name", "reins", "-prune", "-o", "-type", "f", "-printf", "%p %s %T@\n")).Want(0).Stdout
}

func TestRealProjectsBuildAndTestWithNoSetUp(t *testing.T) {
	t.Parallel()
	for name, p := range realProjects() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			env := p.installed(t)
			top, before := env.Workspace, homeState(env)
			env.Workspace = top.Sub(p.dir)
			s := env.Serve().NewSession(nil)
			for _, step := range p.steps {
				callTools(env, s, pt.Command(step)).WantCalls(t, harness.OK)
			}
			if status := top.Git("status", "--short"); strings.TrimSpace(status) != "" {
				t.Errorf("git status: %s", status)
			}
			if homeState(env) != before {
				t.Error("the user's caches were written")
			}
		})
	}
}
