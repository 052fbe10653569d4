package sched

import (
	"cmp"

	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

// vetAsks returns the asks as they are to be, with their places among the job's.
func (s *Scheduler) vetAsks(j *job, changes []model.AskChange) ([]ledger.PlacedAsk, error) {
	placed, next := make([]ledger.PlacedAsk, len(changes)), len(j.Asks)
	weight, total := j.app.weight, j.Tasks.Total
	kinds := &kindsSeen{known: cmp.Or(j.backlog, &backlog{}).kinds, vetted: map[string]bool{}}
	for i := range changes {
		old, at := model.NewAsk(changes[i].Key), next
		if d := j.app.byKey[old.Key]; d != nil {
			old, at = j.Asks[d.ask], d.ask
			weight, total = weight-old.Weight(), total-old.Pending.Count()
		} else {
			next++
		}
		asks := []model.Ask{changes[i].Over(old)}
		divide(asks, s.policy)
		err := s.vetAsk(j, &asks[0], &old)
		if err == nil && len(asks[0].Pending) > 0 {
			err = s.vetKind(j, &asks[0], kinds)
		}
		if err != nil {
			return nil, model.In("the ask "+old.Key, err)
		}
		placed[i], weight, total = ledger.PlacedAsk{At: at, Ask: asks[0]}, weight+asks[0].Weight(), total+asks[0].Pending.Count()
	}
	switch {
	case next-1 > model.MaxKeys || weight > model.MaxAskBytes:
		return nil, model.Errorf(model.TooLarge, "an application may use %d keys, whose asks may take %s; raise the count of a key to use it again", model.MaxKeys, model.MaxAskBytes)
	case total > model.MaxTaskIndex:
		return nil, model.Errorf(model.TooLarge, "an application may ask for %d containers in all", model.MaxTaskIndex)
	}
	return placed, nil
}

func (s *Scheduler) vetAsk(j *job, ask, old *model.Ask) error {
	switch {
	case old.Granted > 0 && !old.SameSize(ask):
		return model.Errorf(model.Invalid, "containers of another size have been granted under this key; use a new one")
	case ask.Strict && len(ask.PreferNodes)+len(ask.PreferRacks) == 0:
		return model.Errorf(model.Invalid, "strict needs nodes or racks")
	}
	if ask.Require != old.Require {
		// Alone first, so that it cannot close the bracket around it.
		err := cmp.Or(s.checkRule(ruleKey{text: ask.Require}, j.Spec.WaitForNodes), s.checkRule(ruleKey{text: requirementOf(j.Job, ask)}, true))
		if err != nil {
			return model.In("require", err)
		}
	}
	return nil
}

// kindsSeen has the keys of the classes that an application waits for, and of those in a call, of which so many are new.
type kindsSeen struct {
	known  map[string]int
	vetted map[string]bool
	added  int
}

// vetKind checks that an ask could be granted, once for each class in a call.
func (s *Scheduler) vetKind(j *job, ask *model.Ask, kinds *kindsSeen) error {
	d := &demand{job: j, class: s.classOf(j.Job, ask)}
	defer s.dropClass(d.class)
	if kinds.vetted[d.class.key] {
		return nil
	}
	if kinds.vetted[d.class.key] = true; kinds.known[d.class.key] == 0 {
		kinds.added++
	}
	if len(kinds.known)+kinds.added > model.MaxKinds {
		return model.Errorf(model.TooLarge, "an application may wait for %d kinds of container at once; each size, require, avoid and strict list is one", model.MaxKinds)
	}
	if j.Spec.WaitForNodes {
		return nil
	}
	obstacle := cmp.Or(s.obstacleTo(s.narrowed(d)), s.obstacleBesideMaster(j, d.class))
	if obstacle != "" {
		return model.Errorf(model.Invalid, "it can never be granted: %s (a job with --wait-for-nodes may ask anyway)", obstacle)
	}
	return nil
}

// followAsk takes up an ask that is new or has been replaced.
func (s *Scheduler) followAsk(j *job, at int) {
	ask := &j.Asks[at]
	if at == len(j.demands) {
		if j.demands = append(j.demands, &demand{job: j, ask: at}); at == 1 {
			s.asking = insert(s.asking, j, compareJobs)
		}
		j.app.byKey[ask.Key] = j.demands[at]
	}
	d := j.demands[at]
	j.app.weight += ask.Weight() - d.weight
	class, near := s.classOf(j.Job, ask), preferenceOf(ask)
	urgent := j.urgency()
	if d.class != nil {
		s.dropClass(d.class)
	}
	// One that merely wants more or fewer keeps its place in line, and how far it has relaxed.
	if !d.listed || class != d.class || !near.equals(d.near) {
		j.unlist(d)
		s.setWanted(d, nil, 0)
		if d.near != nil {
			s.timers.drop(&d.near.timer)
		}
		d.class, d.private, d.near, d.habit = class, nil, near, s.habitOf(j.Job, ask)
	}
	d.weight = ask.Weight()
	s.requeueAsk(d, urgent)
}
