// Package cgroup makes a control group for each tenant, beneath the one that the process is in:
//
//	OWN/reins-dispatch-PID-ID/             all sandboxes, and the limit of their memory together
//	OWN/reins-dispatch-PID-ID/tenant-NAME  one tenant's
//	OWN/reins-services                     version 2 only: the process itself
//
// It uses runc's library for the files, but not that library's managers, which for version 2
// write to every group from the root down.
package cgroup
