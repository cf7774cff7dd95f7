//go:build !linux

package ledger

import "context"

func measureBarred(context.Context, string) int64 { return 0 }
