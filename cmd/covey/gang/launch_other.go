//go:build !linux

package gang

import "errors"

var errNoJob = errors.New("this works only inside a parallel job, and those run on Linux")

// Hosts fails, since there is no job.
func Hosts() ([]Host, error) { return nil, errNoJob }

// Run fails, since there is no job.
func (Launch) Run() ([]Ended, error) { return nil, errNoJob }
