package agent

import (
	"fmt"
	"os"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// Session ties one link to the keeper as it was when the link began.
type Session struct {
	agent  *Agent
	report func(*wire.Report)
	// survey is the one whose answer is awaited; blind means that the keeper could not be asked.
	survey uint64
	blind  bool
	ended  chan struct{}
}

// Attach starts a session and ends the one before. The first call of report has
// Holdings, and later ones have news for the leader. It must not block.
func (a *Agent) Attach(report func(*wire.Report)) *Session {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.endSession()
	a.surveys++
	a.session = &Session{agent: a, report: report, survey: a.surveys, blind: a.keeper == nil || a.silent(), ended: make(chan struct{})}
	switch {
	case a.keeper == nil:
		report(&wire.Report{Holdings: &wire.Holdings{Fault: a.absence}})
	case a.silent():
		report(&wire.Report{Holdings: &wire.Holdings{Fault: "its keeper does not answer"}})
	default:
		a.keeper.Send(wire.Request{Survey: a.surveys})
	}
	return a.session
}

func (a *Agent) endSession() {
	if a.session != nil {
		close(a.session.ended)
		a.session = nil
	}
}

func (a *Agent) relay(report *wire.Report) {
	switch s := a.session; {
	case s == nil:
	case s.blind:
		a.endSession()
	case s.survey != 0 && report.Holdings != nil && report.Holdings.Survey == s.survey:
		s.survey = 0
		s.report(report)
	case s.survey == 0 && (report.Exits != nil || report.Launched != 0 || report.Fault != nil || report.Renewed || report.Ended):
		s.report(report)
	}
}

// Ended returns a channel that is closed when the keeper dies, falls silent or comes back.
func (s *Session) Ended() <-chan struct{} { return s.ended }

func (s *Session) send(request wire.Request, sent func()) {
	a := s.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.session == s && !s.blind {
		a.keeper.Send(request)
		sent()
	}
}

// Renew passes on a lease of the given term that was asked for at a time on the boot clock.
func (s *Session) Renew(asked, term time.Duration, kill []model.ContainerID) {
	s.send(wire.Request{Renew: &wire.Renewal{Until: asked + term, Kill: kill}}, func() {
		s.agent.leaseTerm = term
		s.agent.setLease(asked + term)
	})
}

// Order passes on the leader's orders.
func (s *Session) Order(orders *wire.Orders) {
	if orders.Job != nil {
		s.agent.localize(orders.Job)
	}
	s.send(wire.Request{Orders: orders}, func() {
		for _, start := range orders.Start {
			if !start.Empty {
				s.agent.running++
			}
		}
	})
}

// localize adds what only this node knows.
func (a *Agent) localize(job *wire.Job) {
	job.Node, job.Rack, job.Socket = a.config.Node, a.config.Rack, a.config.Socket
	job.Hooks = a.config.Hooks
	job.Program, _ = os.Executable()
	var err error
	if job.Account, err = a.accountOf(job.Owner); err != nil {
		job.Unsuitable = err.Error()
	}
}

// accountOf returns whom a user's jobs run as here.
func (a *Agent) accountOf(owner model.User) (account.Account, error) {
	if !a.config.MultiUser {
		return account.Own(), nil
	}
	found, err := account.ByName(owner.Name)
	if err == nil && found.UID != owner.UID {
		err = fmt.Errorf("the account %q has uid %d, not %d", owner.Name, found.UID, owner.UID)
	}
	return found, err
}
