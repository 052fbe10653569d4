package server

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/covey-sched/covey/agent"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// namedFew bounds the users that a crowded node names, and the jobs of each.
const namedFew = 5

// hoard is a job's results that nobody has fetched.
type hoard struct {
	job   model.JobID
	owner string
	size  model.Bytes
}

// TendResults removes this node's results that may go, and tells the leader whose crowd its disk.
func (s *Server) TendResults(ctx context.Context) error {
	all, err := s.Agent.AllResults()
	tight, free := s.Agent.IsDiskTight()
	var hoards []hoard
	for page := range slices.Chunk(all, api.MaxPage) {
		jobs := make([]model.JobID, len(page))
		for i := range page {
			jobs[i] = page[i].Job
		}
		standings, askErr := opStandings.ask(ctx, s, service.Origin{}, jobs)
		if askErr != nil {
			return askErr
		}
		var expired []agent.Results
		for i, standing := range standings {
			if standing.Expired {
				expired = append(expired, page[i])
			}
		}
		err = errors.Join(err, s.Agent.RemoveResults(expired))
		for i, standing := range standings {
			if tight && standing.Unfetched && !standing.Expired {
				hoards = append(hoards, hoard{page[i].Job, cmp.Or(standing.Owner, page[i].Account()), page[i].Size()})
			}
		}
	}
	if crowding := crowdingOf(hoards, free); crowding != nil || s.wasCrowded {
		_, askErr := opCrowding.ask(ctx, s, service.Origin{}, crowding)
		s.wasCrowded, err = crowding != nil || askErr != nil, errors.Join(err, askErr)
	}
	return err
}

// crowdingOf is nil unless they take a quarter as much as is free.
func crowdingOf(hoards []hoard, free model.Bytes) (users []api.Unfetched) {
	slices.SortFunc(hoards, func(a, b hoard) int { return cmp.Compare(b.size, a.size) })
	var total model.Bytes
	for _, h := range hoards {
		at := slices.IndexFunc(users, func(u api.Unfetched) bool { return u.User == h.owner })
		if at < 0 {
			at, users = len(users), append(users, api.Unfetched{User: h.owner})
		}
		if total, users[at].Bytes = total+h.size, users[at].Bytes+h.size; len(users[at].Jobs) < namedFew {
			users[at].Jobs = append(users[at].Jobs, h.job)
		}
	}
	if total <= free/4 {
		return nil
	}
	slices.SortFunc(users, func(a, b api.Unfetched) int { return cmp.Compare(b.Bytes, a.Bytes) })
	return users[:min(len(users), namedFew)]
}
