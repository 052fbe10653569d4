package sched

import "cmp"

func whyNoRuntime(h *host) string {
	return cmp.Or(h.Offer.NoRuntime, "its covey is older than images")
}

func describeNoRuntime(h *host) string { return "no container runtime: " + whyNoRuntime(h) }

// describeNoRuntimes is for a cluster in which no member has one.
func (s *Scheduler) describeNoRuntimes() string {
	names := map[string][]string{}
	for _, h := range s.members {
		names[whyNoRuntime(h)] = append(names[whyNoRuntime(h)], h.Offer.Name)
	}
	return "no node has a container runtime for its image: " + describeByReason(names)
}

// withRuntime qualifies "no node" if some were ruled out for having none.
func withRuntime(ruledOut int) string {
	if ruledOut > 0 {
		return " with a container runtime"
	}
	return ""
}
