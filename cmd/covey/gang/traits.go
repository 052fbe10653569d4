//go:build linux

package gang

import "golang.org/x/sys/unix"

// traits is what a child inherits besides its environment, and so what copies get of their caller.
type traits struct {
	Umask int
	// Limits has the soft ones that job scripts set and a steward can bear.
	Limits map[int]uint64
}

func ownTraits() traits {
	t := traits{Umask: unix.Umask(0o077), Limits: map[int]uint64{}}
	unix.Umask(t.Umask)
	for _, resource := range []int{unix.RLIMIT_STACK, unix.RLIMIT_CORE, unix.RLIMIT_MEMLOCK} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			t.Limits[resource] = limit.Cur
		}
	}
	return t
}

// wear gives this process the traits, as far as its hard limits allow, and returns those that it had.
func (t traits) wear() (before traits) {
	before = ownTraits()
	unix.Umask(t.Umask)
	for resource, soft := range t.Limits {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			_ = unix.Setrlimit(resource, &unix.Rlimit{Cur: min(soft, limit.Max), Max: limit.Max}) // always allowed
		}
	}
	return before
}
