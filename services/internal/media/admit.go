package media

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/semaphore"
)

var (
	// decoding bounds the pixels that the process holds at once.
	decoding = semaphore.NewWeighted(maxPixels)
	// places has a semaphore for each tenant. It lets only a few of the tenant's images wait
	// for decoding, so that another's image does not queue behind hundreds.
	places sync.Map
)

func placesPerTenant() int { return max(2, runtime.GOMAXPROCS(0)/2) }

// admit waits until an image of so many pixels may be decoded.
func admit(ctx context.Context, tenant string, pixels int64) (done func(), _ error) {
	found, _ := places.LoadOrStore(tenant, semaphore.NewWeighted(int64(placesPerTenant())))
	own := found.(*semaphore.Weighted)
	if err := own.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := decoding.Acquire(ctx, pixels); err != nil {
		own.Release(1)
		return nil, err
	}
	return func() {
		decoding.Release(pixels)
		own.Release(1)
	}, nil
}
