package leader

import (
	"slices"
	"time"

	"github.com/covey-sched/covey/consensus"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// voterGrace lets a voter restart without being replaced.
	voterGrace = 5 * time.Second
	// Voters are looked at often only while they are changing.
	restingReview, changingReview = time.Second, 20 * time.Millisecond
)

func (l *Leader) reviewVoters() {
	select {
	case l.retend <- struct{}{}:
	default:
	}
}

// tendVoters runs beside the loop, since changing Raft's configuration blocks.
func (l *Leader) tendVoters() {
	stocks := stocks{}
	for pause := changingReview; ; {
		select {
		case <-l.ctx.Done():
			return
		case <-l.retend:
		case <-time.After(pause):
		}
		census := make(chan []consensus.Candidate, 1)
		if l.post(l.ctx, func() { census <- l.census() }) != nil {
			return
		}
		select {
		case <-l.ctx.Done():
			return
		case candidates := <-census:
			l.tendStocks(stocks, candidates)
			if pause = changingReview; candidates != nil && l.tend(candidates) {
				pause = restingReview
			}
		}
	}
}

func (l *Leader) tend(candidates []consensus.Candidate) (settled bool) {
	var fit []consensus.Member
	selfUnfit := false
	for _, c := range candidates {
		if c.Fitness == consensus.Fit {
			fit = append(fit, c.Member)
		}
		selfUnfit = selfUnfit || model.NodeID(c.Member) == l.Self && c.Fitness == consensus.Unfit
	}
	if selfUnfit && len(fit) > 0 && l.Log.HandOver(fit...) == nil {
		return true
	}
	settled, err := l.Log.Tend(candidates)
	if err != nil {
		l.Logger.Debug("changing the voters", "error", err)
	}
	_ = l.post(l.ctx, l.recordVoters)
	return settled
}

func (l *Leader) recordVoters() {
	var voters []model.NodeID
	for _, member := range l.Log.Voters() {
		voters = append(voters, model.NodeID(member))
	}
	if cluster := l.working.Cluster; !slices.Equal(voters, cluster.Voters) {
		l.Logger.Info("the voters changed", "voters", voters)
		cluster.Voters = voters
		l.sched.Record(ledger.Change{Cluster: &cluster})
	}
}

func (l *Leader) noteFitness(s *session) (fit bool) {
	if fit = s != nil && l.working.Nodes[s.node].State == model.NodeReady; fit {
		l.lastFit[s.node] = time.Now()
	}
	return fit
}

// census describes the members. It is nil while a voter has yet to store the
// roster, since after a restart it could not trust a new voter that it lacks.
func (l *Leader) census() (candidates []consensus.Candidate) {
	for _, host := range l.working.Members() {
		c := consensus.Candidate{Member: consensus.Member(host.ID), Rack: host.Offer.Rack}
		s := l.sessions[host.ID]
		if s != nil && s.roster.Version < l.working.RosterVersion && slices.Contains(l.working.Cluster.Voters, host.ID) {
			return nil
		}
		if l.noteFitness(s) {
			c.ID, c.Fitness = s.raftID, consensus.Fit
		} else if time.Since(l.lastFit[host.ID]) < voterGrace {
			c.Fitness = consensus.Unsure
		}
		candidates = append(candidates, c)
	}
	return candidates
}
