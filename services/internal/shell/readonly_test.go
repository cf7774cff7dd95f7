package shell_test

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/reins/reins/services/internal/shell"
)

var exploring = []string{
	"sleep 0.25; echo waited-$((100 + 3))",
	"ls -la && cat README.md | head -50", "cd src && ls *.go | wc -l", "pwd; ls -R . 2>/dev/null", "cat *.md src/{a,b}.go",
	"grep -rn 'func main' --include=*.go . 2>&1 | head", "grep -o x a.txt >/dev/null || echo none >&2", "wc -l <a.txt",
	`rg -n "TODO|FIXME" -g '*.go' src/*`, "rg --files | sort | uniq -c | sort -rn -k1,1", "rg --pretty --glob=*.go x", `rg x -- "$f"`,
	`find . -type f \( -name '*.go' -o -name '*.md' \) -not -path './.git/*' -maxdepth 3 -mindepth 1 -print`,
	"find . -name '*.go' -print0 | xargs -0 grep -l main", "git ls-files | xargs wc -l", "ls | xargs -I{} head -1 {}", "ls | xargs",
	"sed -n '1,80p' a.txt", "sed -n -e 1p -e '$p' a.txt", "sed -n '/^func [A-Z]/,/^}/p' src/a.go", "nl -ba a.txt | sed -n '10,20p;30q'",
	`sed -E 's/[[:space:]]+/ /g; s|a\|b|w e|' a.txt`, `sed -n 1p -- "$f"`,
	"git log --oneline -10", "git --no-pager diff HEAD~1 -- '*.go'", "git -C src status --short", "git show HEAD:a.txt", "git blame -L1,5 a.txt",
	"git grep -n main", "git branch -a", "git branch --list 'fix*'", "git remote -v", "git stash list", "git config --get user.name",
	"GIT_PAGER=cat git log -1", "LC_ALL=C sort a.txt", "git rev-parse --show-toplevel", "git tag", "git --version",
	`for f in *.go; do echo "== $f"; head -5 "$f"; done`, `for f in src/*.go; do sed -n 1,5p "$f"; done`,
	"for f in a.txt b.txt; do git log -1 $f; done", `d=src; rg x "$d/a.go" $d/*.go`, `for i in $(seq 3); do echo ${i%.go}; done`,
	`ls | while IFS= read -r f; do [ -f "$f" ] && wc -l <"$f"; done`, `if [[ -d src && $x == a* ]]; then ls src; else echo no; fi`,
	`[ "$(wc -l <a.txt)" -gt 1 ]`, `printf '%s\n' "$(basename "$PWD")"`, `printf -- '--- %s\n' a`, "diff <(sort a.txt) <(sort b.txt)",
	"set -euo pipefail; cat a.txt", "timeout 5 tail -n 20 *.log", "command -v go", "date +%s", "(cd src; ls) # look", "cat `ls`",
	"case $x in a) ls;; *) pwd;; esac", "grep x <<<abc", "grep -r golang.org/x/sys .", "ls \\\n -l", "time ls",
}

// writing holds lines that really change the folder of newRepository.
var writing = []string{
	"echo x >new", "echo x >>a.txt", "ls &>new", "ls >&new", "ls 2>new", "ls >|new", "cat <>new", ">new", "{ ls; } >new", "ls | tee new",
	"echo x 1<a.txt >/dev/stdout", "echo \\\r\ntouch new", "echo $(touch new)", "cat <(touch new)", "echo `touch new`", "ls # \\\ntouch new",
	"find . -name a.txt -delete", "find . -fprint new", `find . -name a.txt -exec rm {} \;`, "find -- . -name a.txt $(echo -delete)",
	"sort -o new a.txt", "sort a.txt -ro new", "sort --out=new a.txt", "sort --random-source -- $(echo -onew) a.txt", "sort *", "sort {-onew,a.txt}",
	"uniq a.txt new", "uniq -c - new", "uniq ?.txt", "echo a.txt new | xargs uniq", "echo a.txt new | xargs -I{} -L1 uniq",
	"sed -i s/a/x/ a.txt", "sed s/a/x/ a.txt -i", "sed -ni 1p a.txt", "sed --in-pl 1d a.txt", "sed -n 'w new' a.txt", "sed 's/a/b/gw new' a.txt",
	"sed '1e touch new' a.txt", "sed 's/.*/touch new/e' a.txt", "sed -e 'w new' -e p a.txt", "sed p a.txt -e 'w new'", "sed 's/[/]/p/w new' a.txt",
	"sed -n '/a/{p;W new\n}' a.txt", `for f in *; do sort "$f" a.txt; done`, `f='a.txt -onew'; sort $f`, `sort "$f"-onew a.txt; f=x`,
	`f=a.txt; for i in 1 2; do sort "$f" a.txt; f=-onew; done`, `f=a.txt; read f <<<-onew; sort "$f" a.txt`, `f=x-onew; sort "${f#x}" a.txt`,
	`_=a.txt; echo -onew; sort "$_" a.txt`,
	"git diff --output=new", "git log --output new", "git branch new", "git tag new", "git branch -m new", "git config a.b c", "git stash",
	"git remote add o u", "git -c diff.external='touch new' diff", "GIT_EXTERNAL_DIFF='touch new' git diff", "git grep -O'touch new' a",
	"x='a[$(touch new)]'; echo $((x))", "x='a[$(touch new)]'; [[ $x -eq 1 ]]", "x='a[$(touch new)]'; echo ${!x}", "x='a[$(touch new)]'; echo ${x:x}",
	"x='$(touch new)'; echo ${x@P}", "test -v 'a[$(touch new)]'", `o=-v; [ "$o" 'a[$(touch new)]' ]`, "printf -v 'a[$(touch new)]' x",
	"read 'a[$(touch new)]' <a.txt", `echo "${x:-'$(touch new)'}"`, "ls() { touch new; }; ls", "./ls", "PATH=.:$PATH ls", "for PATH in .; do ls; done",
	"read PATH <<<.; ls", "timeout 5 touch new", "echo new | xargs touch", `awk 'BEGIN { print >"new" }'`, "eval 'touch new'", "cat <<E\n$(touch new)\nE",
}

func TestWhatModelsTypeToExploreReadsOnly(t *testing.T) {
	t.Parallel()
	for _, command := range exploring {
		if !shell.ReadsOnly(command) {
			t.Errorf("ReadsOnly(%q) = false", command)
		}
	}
}

func TestALineThatWritesDoesNotReadOnly(t *testing.T) {
	t.Parallel()
	template := newRepository(t)
	for _, command := range writing {
		if shell.ReadsOnly(command) {
			t.Errorf("ReadsOnly(%q) = true", command)
		}
		if !changes(t, template, command) {
			t.Errorf("%q changes nothing, so it shows nothing", command)
		}
	}
}

func TestALineInDoubtDoesNotReadOnly(t *testing.T) {
	t.Parallel()
	for _, command := range []string{
		"", "ls 'open", "sleep 1 &", "coproc ls", "/bin/ls", "$x", "LS", "'git log'", "git", "git -C src", "git $x", "git -p log", "git log $x",
		"ps aux", "pgrep go", "ss -l", "curl localhost", "kill -0 1", "cat /proc/net/tcp", "cd /proc", "ls //proc/", "ls /pr*/1", "cat ../../proc/1/stat",
		"ls /sys/class/net", "cat </dev/tcp/localhost/80", "tail --pid=1 -f x", "echo $$", "env", "df", "test -w a", "[[ -w a ]]", "find . -writable",
		"rg --pre ./x a", "rg --pre=./x a", "rg x *", "ls | xargs rg x", "ls | xargs -I ls ls", "ls | xargs -p cat", "fd -x rm", "tree -o x", "file -C",
		"git show --remerge-diff", "git log --help", "git fetch", "git remote show origin", "date -s now", "date 01010000", "printf %n PATH",
		"export x=1; ls", "LD_PRELOAD=x ls", "IFS=,; ls", "set -k", "echo ${X:=1}", "ls {fd}<a", "ls >(cat)", "ls >$x", "bash -c ls", "exec ls", "sed -f x a",
		"timeout $x ls", "select x in a; do ls; done", strings.Repeat("(", 7000) + "ls", strings.Repeat("ls;", 1<<20),
	} {
		if shell.ReadsOnly(command) {
			t.Errorf("ReadsOnly(%.80q) = true", command)
		}
	}
}

func TestWhatReadsOnlyLeavesTheFolderUnchangedInBash(t *testing.T) {
	t.Parallel()
	template := newRepository(t)
	lines := rapid.Custom(randomLine)
	rapid.Check(t, func(r *rapid.T) {
		// Several lines share a copy of the folder, which costs more than they do.
		batch := rapid.SliceOfN(lines, 1, 12).Draw(r, "lines")
		if changes(t, template, batch...) {
			r.Fatalf("the folder has changed")
		}
	})
	if changes(t, template, exploring...) {
		t.Error("exploring has changed the folder")
	}
}

// randomLine mixes harmless and harmful arguments until ReadsOnly accepts the
// result, so that what is tested lies close to what is refused.
func randomLine(t *rapid.T) string {
	pick := func(from ...string) string { return rapid.SampledFrom(from).Draw(t, "") }
	for range 20 {
		command := pick("cat", "sort", "uniq", "sed", "sed -n", "find .", "grep", "echo", "printf", "test", "read", "xargs", "xargs sort", "timeout 5",
			"git diff", "git log", "git branch", "git branch --list", "git tag", "git tag -l", "git config --get", "git remote", "git grep", "git")
		for range rapid.IntRange(1, 4).Draw(t, "") {
			command += " " + pick("a.txt", "b.txt", "new", "src/*", "*", "?.txt", "--", "-", "-o", "-onew", "-ro", "-i", "-e", "-n", "-c", "-d", "-f", "-v", "-k", "-t",
				"-I{}", "{}", "--output=new", "--o", "--sort", "-delete", "-fprint", "-name", "p", "1d", "'w new'", "s/a/b/", "'s/a/b/w new'", "touch", "sort", "uniq",
				"$f", `"$f"`, `"$f"/a.go`, "{a.txt,new}", "$(echo -onew)", "'a[$(touch new)]'", ">new", ">/dev/null", "2>&1", "<a.txt", "$((f))",
				"'"+strings.Join(rapid.SliceOfN(rapid.SampledFrom([]string{"s/", "/", "a", "[", "]", "^", `\`, "[:", ":]", ";", "p", "w new", "g"}), 1, 8).Draw(t, ""), "")+"'")
		}
		value := pick("a.txt", "src", "-onew", "'a.txt new'", "'a.txt -i'", "*", "src/*", "''", "'a[$(touch new)]'")
		command = strings.NewReplacer("CMD", command, "VALUE", value).Replace(
			pick("CMD", "CMD", "f=VALUE; CMD", "for f in VALUE; do CMD; done", "echo VALUE | CMD", "echo $(CMD)", "ls && (CMD)", "CMD; f=VALUE"))
		if shell.ReadsOnly(command) {
			return command
		}
	}
	return "ls"
}

// newRepository makes a git repository with an uncommitted change, a file whose
// name is an option, and a program called ls that writes.
func newRepository(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	out, err := bash(t.Context(), dir, `set -e; mkdir src; echo 'package a' >src/a.go; printf 'b\na\n' >a.txt; echo b >b.txt; echo x >./-onew
		printf '#!/bin/sh\n: >new\n' >ls; chmod +x ls; git init -q --template=; git config user.name test; git config user.email test@example.com
		git add .; git commit -qm first; echo a >>a.txt`).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	return dir
}

func bash(ctx context.Context, dir, command string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "bash", "-c", command)
	cmd.Dir, cmd.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "GIT_CONFIG_NOSYSTEM=1"}
	return cmd
}

// changes runs the commands in a copy of template, and reports whether that differs afterwards.
func changes(t *testing.T, template string, commands ...string) bool {
	t.Helper()
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(template)); err != nil {
		t.Fatal(err)
	}
	before := describeFolder(t, dir)
	for _, command := range commands {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		_ = bash(ctx, dir, command).Run() // Many lines fail, and must change nothing all the same.
		cancel()
	}
	return describeFolder(t, dir) != before
}

func describeFolder(t *testing.T, dir string) string {
	t.Helper()
	var all strings.Builder
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		fmt.Fprintln(&all, name)
		// Git refreshes the file times in its index if it can, and does without if it cannot.
		if err != nil || entry.IsDir() || name == ".git/index" {
			return err
		}
		content, err := os.ReadFile(filepath.Join(dir, name))
		all.Write(content)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return all.String()
}

func BenchmarkReadsOnly(b *testing.B) {
	for b.Loop() {
		shell.ReadsOnly("cd src && git log --oneline -5 | head; find . -name '*.go' | xargs grep -n main | sed -n 1,40p")
	}
}
