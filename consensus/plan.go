package consensus

import (
	"cmp"
	"slices"
)

// Fitness says whether a member should vote.
type Fitness uint8

// The degrees of fitness.
const (
	Unfit Fitness = iota
	// Unsure is for a member that went quiet a moment ago and may be restarting.
	Unsure
	Fit
)

// Candidate is a member of the cluster.
type Candidate struct {
	Member Member
	// ID is set if the member is Fit.
	ID      ID
	Rack    string
	Fitness Fitness
	// Lacking keeps it from being given a vote, since it has yet to copy something that is kept outside the log.
	Lacking bool
}

// server is a member of Raft's configuration. A current one is answering and caught up.
type server struct {
	id      ID
	votes   bool
	current bool
}

type action uint8

const (
	rest action = iota
	wait
	add
	promote
	remove
)

type step struct {
	action action
	id     ID
}

// nextStep returns one change of configuration, never one that leaves less than a majority current.
func nextStep(leader ID, servers []server, candidates []Candidate) step {
	for _, c := range candidates {
		if c.Fitness == Unsure && slices.ContainsFunc(servers, func(s server) bool { return s.votes && s.id.Member() == c.Member }) {
			return step{action: wait}
		}
	}
	// One that was removed a moment ago still looks current, but will never answer again.
	servers = slices.Clone(servers)
	for i, s := range servers {
		servers[i].current = s.current && isMember(candidates, s.id)
	}
	voters, standby := choose(leader, servers, candidates)
	for _, id := range append(slices.Clone(voters), standby...) {
		if !slices.ContainsFunc(servers, func(s server) bool { return s.id == id }) {
			return step{add, id}
		}
	}
	var joining, leaving []server
	for _, s := range servers {
		switch wanted := slices.Contains(voters, s.id); {
		case wanted && !s.votes:
			joining = append(joining, s)
		case !wanted && s.votes:
			leaving = append(leaving, s)
		case !wanted && !slices.Contains(standby, s.id):
			return step{remove, s.id}
		}
	}
	// Nothing moves until all newcomers are ready, so that the steps follow each other at once.
	isLacking := func(s server) bool {
		return slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Lacking && c.Member == s.id.Member() })
	}
	if slices.ContainsFunc(joining, isBehind) || slices.ContainsFunc(joining, isLacking) {
		return step{action: wait}
	}
	// A dead voter goes before its successor votes: two of three is safer than three of four.
	var next step
	switch dead := slices.IndexFunc(leaving, isBehind); {
	case dead >= 0:
		next = step{remove, leaving[dead].id}
	case len(joining) > 0:
		next = step{promote, joining[0].id}
	case len(leaving) > 0:
		next = step{remove, leaving[0].id}
	default:
		return step{action: rest}
	}
	if !hasMajority(next.applyTo(servers)) {
		return step{action: wait}
	}
	return next
}

func isMember(candidates []Candidate, id ID) bool {
	return slices.ContainsFunc(candidates, func(c Candidate) bool { return c.Member == id.Member() })
}

func isBehind(s server) bool { return !s.current }

// choose returns who should vote, and who should be kept caught up without a vote.
func choose(leader ID, servers []server, candidates []Candidate) (voters, standby []ID) {
	standing := map[ID]int{leader: -3} // the lower, the less it takes to have it vote
	for _, s := range servers {
		if s.id != leader {
			standing[s.id] = -1
		}
		if s.id != leader && s.votes {
			standing[s.id] = -2
		}
	}
	var fit []Candidate
	for _, c := range candidates {
		if c.Member == leader.Member() {
			c.ID, c.Fitness = leader, Fit
		}
		if c.Fitness == Fit {
			fit = append(fit, c)
		}
	}
	if len(fit) >= 3 {
		return spread(fit, standing), nil
	}
	for _, s := range servers {
		// Only an operator's removals take a cluster below three voters.
		if s.id == leader || s.votes && isMember(candidates, s.id) && len(candidates) >= 3 {
			voters = append(voters, s.id)
		}
	}
	for _, c := range fit {
		if !slices.Contains(voters, c.ID) {
			standby = append(standby, c.ID)
		}
	}
	return voters, standby
}

// spread picks three or five, each from the rack that has the fewest so far.
func spread(fit []Candidate, standing map[ID]int) (voters []ID) {
	count := 3
	if len(fit) >= 5 {
		count = 5
	}
	inRack := map[string]int{}
	for range count {
		best := slices.MinFunc(fit, func(a, b Candidate) int {
			return cmp.Or(cmp.Compare(inRack[a.Rack], inRack[b.Rack]), cmp.Compare(standing[a.ID], standing[b.ID]), cmp.Compare(a.Member, b.Member))
		})
		voters = append(voters, best.ID)
		inRack[best.Rack]++
		fit = slices.DeleteFunc(fit, func(c Candidate) bool { return c.ID == best.ID })
	}
	return voters
}

func (s step) applyTo(servers []server) []server {
	after := slices.Clone(servers)
	at := slices.IndexFunc(after, func(other server) bool { return other.id == s.id })
	switch s.action {
	case add:
		after = append(after, server{id: s.id})
	case promote:
		after[at].votes = true
	case remove:
		after = slices.Delete(after, at, at+1)
	case rest, wait:
	}
	return after
}

func hasMajority(servers []server) bool {
	balance := 0
	for _, s := range servers {
		if s.votes && s.current {
			balance++
		} else if s.votes {
			balance--
		}
	}
	return balance > 0
}
