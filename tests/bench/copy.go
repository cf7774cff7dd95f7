package main

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	reinsv1 "github.com/reins/reins/gen/reins/v1"
)

// copyWorkspace sets CopyWorkspace, which flushes its copy to the disk, against cp -a, which does not.
func copyWorkspace(l *lab) ([]finding, error) {
	count, tries := l.size(50_000, 200), l.size(3, 1)
	r, err := l.serveReins("")
	if err != nil {
		return nil, err
	}
	api := reinsv1.NewWorkspaceServiceClient(r.conn)
	created, err := api.CreateWorkspace(r.ctx, &reinsv1.CreateWorkspaceRequest{})
	if err != nil {
		return nil, err
	}
	id := created.GetWorkspace().GetId()
	source := filepath.Join(r.home, ".local/share/reins/workspaces/local", id)
	files, err := l.folder(sourceTree(count))
	if err == nil {
		err = syscall.Rename(files, filepath.Join(source, "files"))
	}
	if err != nil {
		return nil, err
	}

	var ours, plain, flushed []float64
	for try := range tries {
		syscall.Sync()
		start := time.Now()
		copied, err := api.CopyWorkspace(r.ctx, &reinsv1.CopyWorkspaceRequest{WorkspaceId: id})
		if ours = append(ours, ms(time.Since(start))); err == nil {
			_, err = os.Stat(filepath.Join(source, "..", copied.GetWorkspace().GetId(), "files", needleFile))
		}
		if err != nil {
			return nil, err
		}

		syscall.Sync()
		start = time.Now()
		if err := l.command(l.dir, "cp", "-a", source, fmt.Sprint("cp", try)).Run(); err != nil {
			return nil, err
		}
		plain = append(plain, ms(time.Since(start)))
		syscall.Sync()
		flushed = append(flushed, ms(time.Since(start)))
	}
	measure := fmt.Sprintf("`CopyWorkspace` of %d files, flushed", count)
	return []finding{
		{measure, "ms", median(ours), "`cp -a`", median(plain), atMost(1)},
		{measure, "ms", median(ours), "`cp -a` and `sync`", median(flushed), atMost(1)},
	}, nil
}
