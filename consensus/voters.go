package consensus

import (
	"errors"
	"slices"

	"github.com/hashicorp/raft"
)

func (l *Log) servers() []server {
	var servers []server
	for _, s := range l.raft.GetConfiguration().Configuration().Servers {
		id := ID(s.ID)
		servers = append(servers, server{id: id, votes: s.Suffrage == raft.Voter, current: id == l.id || l.transport.isCurrent(id)})
	}
	return servers
}

func (l *Log) voters() []ID {
	var voters []ID
	for _, s := range l.servers() {
		if s.votes {
			voters = append(voters, s.id)
		}
	}
	slices.Sort(voters)
	return voters
}

// Voters returns the members that vote in the latest configuration that this log holds.
func (l *Log) Voters() []Member {
	var members []Member
	for _, id := range l.voters() {
		members = append(members, id.Member())
	}
	slices.Sort(members)
	return members
}

// Holders returns the members that hold the log, with true for those that vote.
func (l *Log) Holders() map[Member]bool {
	holders := map[Member]bool{}
	for _, s := range l.servers() {
		holders[s.id.Member()] = holders[s.id.Member()] || s.votes
	}
	return holders
}

// Tend takes one step towards the right set of voters. Only the leader calls it,
// with every member of the cluster. It reports whether nothing is left to do.
func (l *Log) Tend(candidates []Candidate) (settled bool, err error) {
	for i, c := range candidates {
		candidates[i].Fitness = l.transport.judge(c)
	}
	next := nextStep(l.id, l.servers(), candidates)
	id, address := raft.ServerID(next.id), raft.ServerAddress(next.id)
	switch next.action {
	case add:
		err = l.raft.AddNonvoter(id, address, 0, rpcTimeout).Error()
	case promote:
		err = l.raft.AddVoter(id, address, 0, rpcTimeout).Error()
	case remove:
		err = l.raft.RemoveServer(id, 0, rpcTimeout).Error()
	case rest, wait:
	}
	return next.action == rest, err
}

// HasMajorityAmong reports whether the leader would keep its majority with only the members that pass.
func (l *Log) HasMajorityAmong(passes func(Member) bool) bool {
	servers := l.servers()
	for i, s := range servers {
		servers[i].current = s.current && passes(s.id.Member())
	}
	return hasMajority(servers)
}

// HandOver makes another voter the leader, one of the given members if there are any.
func (l *Log) HandOver(among ...Member) error {
	for _, s := range l.servers() {
		if s.votes && s.current && s.id != l.id && (len(among) == 0 || slices.Contains(among, s.id.Member())) {
			if l.raft.LeadershipTransferToServer(raft.ServerID(s.id), raft.ServerAddress(s.id)).Error() == nil {
				return nil
			}
		}
	}
	return errors.New("no other voter can take over")
}

// IsMember reports whether this log is in the latest configuration that it holds, with or without a vote.
func (l *Log) IsMember() bool {
	return slices.ContainsFunc(l.servers(), func(s server) bool { return s.id == l.id })
}
