//go:build !linux

package copier

import "errors"

func copyRange(_, _, _ int) (int, error) { return 0, errors.ErrUnsupported }
