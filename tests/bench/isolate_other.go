//go:build !linux

package main

import (
	"context"
	"errors"
)

func isolate(context.Context) (inside bool, err error) {
	return false, errors.New("a peer needs Linux, for a network namespace")
}
