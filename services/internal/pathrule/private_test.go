package pathrule

import (
	"slices"
	"testing"
)

func TestAPrivateFolderLeavesOpenOnlyAWorkspaceWithinIt(t *testing.T) {
	t.Parallel()
	private := Private{"/data", "/data/w/key"}
	for _, c := range []struct {
		path, workspace string
		closed          bool
	}{
		{"/data/db", "/project", true},
		{"/data/db", "/", true},
		{"/data/db", "/data", true},
		{"/data/db", "/data/w", true},
		{"/data/w/key", "/data/w", true},
		{"/data/w/file", "/data/other", true},
		{"/data/w/file", "/data/w", false},
		{"/database", "/", false},
	} {
		if got := private.Covers(c.path, c.workspace); got != c.closed {
			t.Errorf("%s from %s: closed is %v", c.path, c.workspace, got)
		}
	}
	if whole := private.Whole("/data/w"); !slices.Equal(whole, Private{"/data/w/key"}) || !private.Surround("/data/w") || private.Surround("/data") {
		t.Errorf("closed whole: %v", whole)
	}
}

func TestACredentialIsOpenedOnlyByName(t *testing.T) {
	t.Parallel()
	secrets := Credentials("/home/u", []string{"/home", "/home/u/.aws/config"})
	if !slices.Contains(secrets, "/home/u/.ssh") || slices.Contains(secrets, "/home/u/.aws") {
		t.Errorf("got %v", secrets)
	}
}
