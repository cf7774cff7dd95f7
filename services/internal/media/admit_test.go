package media

import (
	"context"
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
