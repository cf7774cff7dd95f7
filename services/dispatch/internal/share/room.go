package share

import (
	"errors"
	"math"
	"time"

	"github.com/reins/reins/services/internal/fault"
	"github.com/reins/reins/services/internal/space"
)

// The reserve of a disk has two parts. The last quarter is the services' own, and no command may
// write there. With several tenants the rest is for those that did not fill the disk: once it
// has been reached, each tenant may add an allowance to what it then has.
//
// One user alone has most likely filled the disk with something else, and must be able to go on
// working there. The kernel limits no file then, since a program that rewrites one in place would
// leave it empty. In the last eighth, a command that writes much is ended.
const (
	floorPart     = 4
	allowancePart = 8
	lonePart      = 8

	// tight is the room below which a file could outgrow it between two looks, so that the kernel
	// has to limit files. With more, that would only hinder programs that make large sparse ones.
	tight = 1 << 30
	// fastestWrite is about what commands can write in a second.
	fastestWrite = 4 << 30
)

// Room is what a tenant may still write.
type Room struct {
	// Bytes is 0 or less if it may only delete.
	Bytes int64
	// MaxFile is the length that the kernel lets a command's file reach, or negative for any.
	MaxFile int64
	// Spare is how much of Bytes may go to the history's copies, which must not take the last of it from a user who is alone.
	Spare int64

	cause cause
	// counted is Bytes as far as it rests on a count of the tenant's files, and MaxInt64 if it does not.
	counted int64
	// heavy is 0 unless a disk is down to its reserve. A command that has lately written this many bytes is then ended.
	heavy       int64
	used, quota int64
}

// A standing is all that decides a tenant's room.
type standing struct {
	disks []space.Disk
	// reserve and quota are as configured, and shared says that there are several tenants.
	reserve, quota int64
	shared         bool
	// used is the tenant's total, and base what that was when a disk reached its reserve.
	used, base int64
}

// onAllowance reports whether the tenant is down to its allowance.
func (s standing) onAllowance() bool {
	for _, d := range s.disks {
		if s.shared && d.Free() < reserveOf(s.reserve, d.Size) {
			return true
		}
	}
	return false
}

func (s standing) room() Room {
	r := Room{Bytes: math.MaxInt64, MaxFile: math.MaxInt64, Spare: math.MaxInt64, counted: math.MaxInt64, used: s.used, quota: s.quota}
	bound := func(why cause, bytes, maxFile int64) {
		if r.MaxFile = min(r.MaxFile, maxFile); bytes < r.Bytes {
			r.Bytes, r.cause = bytes, why
		}
	}
	if s.quota > 0 {
		// A file may be growing that is already counted, so only the whole quota is a sure bound for it.
		r.counted = s.quota - s.used
		bound(diskQuota, r.counted, s.quota)
	}
	for _, d := range s.disks {
		reserve, free := reserveOf(s.reserve, d.Size), d.Free()
		if reserve == 0 {
			continue
		}
		aboveFloor, allowance := free-reserve/floorPart, reserve/allowancePart
		if r.Spare = min(r.Spare, aboveFloor); !s.shared {
			above := free - reserve/lonePart
			if bound(diskReserve, max(above, min(free/2, slack)), math.MaxInt64); above <= 0 {
				r.heavy = slack
			}
			continue
		}
		bound(diskReserve, aboveFloor, aboveFloor)
		bound(diskReserve, max(free-reserve, allowance), max(free-reserve, allowance))
		if free < reserve {
			r.counted, r.heavy = min(r.counted, s.base+allowance-s.used), allowance
			bound(diskReserve, s.base+allowance-s.used, allowance)
		}
		if aboveFloor <= 0 {
			r.heavy = slack
		}
	}
	switch r.Spare = min(r.Spare, r.Bytes); {
	case r.Bytes <= 0:
		r.MaxFile = 0
	case r.MaxFile >= tight:
		r.MaxFile = -1
	}
	return r
}

// Scratch returns how much may be written beside a path by work that then frees about as much, such
// as a repack. No quota holds that back, but it leaves the reserve, or half of what there is.
func (k *Keeper) Scratch(path string) int64 {
	disk := space.Of(path)
	if disk.Size == 0 {
		return math.MaxInt64
	}
	return max(disk.Free()-reserveOf(k.config.Current().Local().Limits.DiskReserveBytes, disk.Size), disk.Free()/2)
}

// nextLook returns how long the Keeper can wait: the least time in which commands could use the room up.
func (r Room) nextLook() time.Duration {
	seconds := float64(r.Bytes) / fastestWrite
	return max(time.Duration(min(seconds, longInterval.Seconds())*float64(time.Second)), shortInterval)
}

// Err names the limit that the room is under, and the way out.
func (r Room) Err() error {
	const fix = "delete files, workspaces, or sessions with their history"
	if r.cause == diskQuota {
		return fault.New(fault.QuotaExceeded, "the tenant has used %s of its %s of disk (quotas.disk_bytes); %s, or have the operator raise it",
			space.Show(r.used), space.Show(r.quota), fix)
	}
	return fault.New(fault.DiskFull, "the server's disk is nearly full, and the rest is kept in reserve (limits.disk_reserve_bytes); %s", fix)
}

// Shortage is Err without the figures, for a warning that is given once.
func (r Room) Shortage() error {
	if r.cause == diskQuota && r.Spare == r.Bytes {
		return errors.New("the tenant has too little left of its quota of disk (quotas.disk_bytes)")
	}
	return errors.New("the server's disk is nearly full (limits.disk_reserve_bytes)")
}
