package media

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

func TestOneTenantsImagesDoNotQueueAheadOfAnothers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		admitted, finish := make(chan string), make(chan struct{})
		decode := func(tenant string) {
			done, err := admit(ctx, tenant, maxPixels)
			if err != nil {
				return
			}
			defer done()
			select {
			case admitted <- tenant:
				<-finish
			case <-ctx.Done():
			}
		}
		for range 10 * placesPerTenant() {
			go decode("busy")
		}
		synctest.Wait()
		go decode("quiet")
		synctest.Wait()
		ahead := 0
		for ; <-admitted == "busy"; ahead++ {
			finish <- struct{}{}
		}
		if close(finish); ahead > placesPerTenant() {
			t.Errorf("%d images went first", ahead)
		}
	})
}

// slowFile counts the reads that have begun, and holds them up.
type slowFile struct {
	begun  atomic.Int64
	finish chan struct{}
}

func (f *slowFile) Read([]byte) (int, error) {
	f.begun.Add(1)
	<-f.finish
	return 0, io.EOF
}

func TestAFileIsNotReadUntilItsTurn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, calls := &slowFile{finish: make(chan struct{})}, 10*placesPerTenant()
		for range calls {
			go func() { _, _ = Read(t.Context(), "busy", "", file) }()
		}
		go func() { _, _ = Read(t.Context(), "quiet", "", file) }()
		synctest.Wait()
		if n := int(file.begun.Load()); n != placesPerTenant()+1 {
			t.Errorf("%d files are read at once", n)
		}
		close(file.finish)
		if synctest.Wait(); int(file.begun.Load()) != calls+1 {
			t.Errorf("%d files were read", file.begun.Load())
		}
	})
}
