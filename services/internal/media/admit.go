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
	// waiting lets only a few of a tenant's images wait for decoding, so that another's
	// image does not queue behind hundreds.
	waiting places
	// reading bounds the files that a tenant's calls hold in memory.
	reading places
)

// places has a semaphore for each tenant.
type places struct{ byTenant sync.Map }

func placesPerTenant() int { return max(2, runtime.GOMAXPROCS(0)/2) }

func (p *places) enter(ctx context.Context, tenant string) (leave func(), _ error) {
	found, _ := p.byTenant.LoadOrStore(tenant, semaphore.NewWeighted(int64(placesPerTenant())))
	own := found.(*semaphore.Weighted)
	if err := own.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { own.Release(1) }, nil
}

// admit waits until an image of so many pixels may be decoded.
func admit(ctx context.Context, tenant string, pixels int64) (done func(), _ error) {
	leave, err := waiting.enter(ctx, tenant)
	if err != nil {
		return nil, err
	}
	if err := decoding.Acquire(ctx, pixels); err != nil {
		leave()
		return nil, err
	}
	return func() {
		decoding.Release(pixels)
		leave()
	}, nil
}
