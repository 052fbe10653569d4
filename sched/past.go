package sched

import (
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// negligible is a past share that a user with no jobs need not be remembered for.
const negligible = 1e-9

// sweep reranks the accounts to which nothing happens, since their past moves on too.
func (s *Scheduler) sweep() {
	s.swept = s.now
	s.root.walk(func(a *account) {
		if s.rerank(a); a.isUser && a.jobs == 0 && a.past < negligible {
			delete(a.parent.users, a.name)
		}
	})
}

func (s *Scheduler) past() model.Past {
	s.sweep()
	past := model.Past{At: s.now, Typical: s.typical, Work: s.work}
	s.root.walk(func(a *account) {
		if a.isUser {
			past.Shares = append(past.Shares, model.PastShare{Queue: a.parent.name, User: a.name, Share: a.past})
		} else {
			past.Shares = append(past.Shares, model.PastShare{Queue: a.name, Share: a.past})
		}
	})
	return past
}

// SavePast records past use for the next leader, if anything has run since the last time.
func (s *Scheduler) SavePast() {
	if s.unsaved || s.root.running > 0 {
		s.Record(ledger.Change{Past: new(s.past())})
		s.unsaved = false
	}
}
