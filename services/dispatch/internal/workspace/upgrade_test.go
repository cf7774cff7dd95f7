package workspace

import (
	"os"
	"path/filepath"
	"testing"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

func TestARequestThatTheFirstVersionServedFindsItsWorkspace(t *testing.T) {
	t.Parallel()
	// What the first version made of the tenant a and the request id "nightly".
	const old = "ws_75fc065f220f8ad48d3eb5ab"
	r := newRig(t, "")
	request := &reinsv1.CreateWorkspaceRequest{RequestId: "nightly"}
	id, _ := r.make(request)
	w, err := r.open(r.ctx, id)
	must(t, err)
	w.ID = old
	must(t, replaceJSON(filepath.Join(w.dir, recordFile), w.record))
	must(t, os.Rename(w.dir, w.volume.path(old)))

	if again, _ := r.make(request); again != old || id == old {
		t.Errorf("the repeat made %s, and the first try %s", again, id)
	}
	request.Labels = map[string]string{"another": "request"}
	if other, _ := r.make(request); other == old {
		t.Error("another request was given the old workspace")
	}
}
