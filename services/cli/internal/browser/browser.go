// Package browser opens a secret link in the user's browser.
package browser

import (
	"errors"
	"fmt"
	"html"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

const (
	// failureWait is how long a launcher gets to fail. One that is the browser itself never ends.
	failureWait = time.Second
	// pageLife outlasts the link in a page.
	pageLife = 10 * time.Minute
)

// launcher returns the program that opens a page, with its arguments, or nil.
func launcher() []string {
	for choice := range strings.SplitSeq(os.Getenv("BROWSER"), ":") {
		if _, err := exec.LookPath(choice); err == nil { // Its path may have spaces.
			return []string{choice}
		}
		if words := strings.Fields(choice); len(words) > 0 {
			return words
		}
	}
	switch {
	case runtime.GOOS == "darwin" && os.Getenv("SSH_CONNECTION") == "":
		return []string{"open"}
	case runtime.GOOS != "darwin" && os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != "":
		return []string{"xdg-open"}
	}
	return nil
}

// Available reports whether there is a browser to try.
func Available() bool { return launcher() != nil }

// Open shows link. Every user of the machine can read a process's arguments, so the
// browser is given only the path of a private page in dataDir that leads to the link.
func Open(link, dataDir string) error {
	page, err := writePage(link, filepath.Join(dataDir, "sign-in"))
	if err != nil {
		return err
	}
	words, target := launcher(), (&url.URL{Scheme: "file", Path: page}).String()
	if i := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, "%s") }); i > 0 {
		words[i] = strings.ReplaceAll(words[i], "%s", target)
	} else {
		words = append(words, target)
	}
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env = slices.DeleteFunc(os.Environ(), func(pair string) bool { return strings.HasPrefix(pair, "REINS_API_KEY=") })
	// Ctrl-C must not close the browser.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	select {
	case err = <-ended:
	case <-time.After(failureWait):
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s: %w", words[0], err), os.Remove(page))
	}
	return nil
}

// writePage also clears away the earlier pages, which nobody can tell when a browser has read.
func writePage(link, dir string) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	earlier, _ := os.ReadDir(dir)
	for _, entry := range earlier {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > pageLife {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // Another process may have been faster.
		}
	}
	f, err := os.CreateTemp(dir, "*.html")
	if err != nil {
		return "", err
	}
	_, err = fmt.Fprintf(f, `<!DOCTYPE html><html lang="en"><meta charset="utf-8"><meta http-equiv="refresh" content="0;url=%s"><title>Reins</title><a href="%[1]s">Open the console</a></html>`, html.EscapeString(link))
	if err := errors.Join(err, f.Close()); err != nil {
		return "", err
	}
	return filepath.Abs(f.Name())
}
