package service

import "github.com/covey-sched/covey/sched/ledger"

// MaySubmit checks the caller before a node asks a registry on their behalf.
func MaySubmit(c *Call, _ None) (None, error) {
	return read(c, func(*ledger.Ledger, Caller) (None, error) { return None{}, nil })
}
