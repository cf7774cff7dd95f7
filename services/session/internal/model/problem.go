package model

import "errors"

// Problem says which backend failed and how, in none of the server's own words,
// which may quote the conversation. It is empty for an error that is not a backend's.
func Problem(err error) string {
	if f, ok := errors.AsType[*failure](err); ok {
		return "backend " + f.backend + " " + f.problem
	}
	return ""
}
