package workspace

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/reins/reins/services/dispatch/internal/history"
	"github.com/reins/reins/services/dispatch/internal/history/objects"
	"github.com/reins/reins/services/dispatch/internal/workspace/repo"
	"github.com/reins/reins/services/internal/fault"
)

// maxBlobInMemory is the largest file that is compressed beside others, and not as a stream.
const maxBlobInMemory = 4 << 20

// storeBlobs puts the content of files in a repository as one pack, and returns their ids in order.
// Git's own import uses one processor: a fork with a copy of Linux's source takes 48 s with it, and 14 without.
func storeBlobs(ctx context.Context, r repo.Repo, from history.Reader, files []history.File) ([]objects.ID, error) {
	store, err := objects.OpenExisting(r.Dir)
	if err != nil {
		store.Close()
		return nil, fault.Volume(err)
	}
	defer store.Close()
	ids := make([]objects.ID, len(files))
	// A stream needs both the reader and the store, so two could each hold one and wait for the other.
	var streaming sync.Mutex
	workers, failed := errgroup.WithContext(ctx)
	workers.SetLimit(min(runtime.GOMAXPROCS(0), 8))
	for i := 0; i < len(files) && failed.Err() == nil; i++ {
		workers.Go(func() (err error) {
			if files[i].Size <= maxBlobInMemory {
				ids[i], err = storeWhole(store, from, files[i])
				return err
			}
			streaming.Lock()
			defer streaming.Unlock()
			ids[i], err = storeStream(store, from, files[i])
			return err
		})
	}
	if err = workers.Wait(); err == nil && ctx.Err() == nil {
		err = store.Seal()
	}
	if errors.Is(err, objects.ErrLost) {
		err = fault.Volume(err)
	}
	return ids, cmp.Or(err, context.Cause(ctx))
}

func storeWhole(store *objects.Store, from history.Reader, file history.File) (objects.ID, error) {
	content := bytes.NewBuffer(make([]byte, 0, file.Size))
	if err := from.CopyFile(content, file); err != nil {
		return objects.ID{}, err
	}
	id := objects.Sum(objects.Blob, content.Bytes())
	return id, store.Put(id, objects.Blob, content.Bytes())
}

func storeStream(store *objects.Store, from history.Reader, file history.File) (objects.ID, error) {
	content, writer := io.Pipe()
	copied := make(chan error, 1)
	go func() {
		copied <- from.CopyFile(writer, file)
		writer.Close()
	}()
	id, err := store.PutStream(objects.Blob, file.Size, content)
	content.Close()
	// Only the end of the copy says whether the content was the snapshot's.
	if failure := <-copied; failure != nil && !errors.Is(err, objects.ErrLost) {
		return id, failure
	}
	return id, err
}
