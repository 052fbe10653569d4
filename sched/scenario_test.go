package sched_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/ledger"
	"github.com/covey-sched/covey/sched/model"
)

var update = flag.Bool("update", false, "rewrite the scenarios' expected decisions")

// TestScenarios replays testdata/sched. A line is an event, and the indented lines below it are what was decided.
func TestScenarios(t *testing.T) {
	paths, _ := filepath.Glob("../testdata/sched/*.txt")
	if len(paths) == 0 {
		t.Fatal("no scenarios")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want := must(os.ReadFile(path))
			s := &scenario{Scheduler: newScheduler(), now: epoch, reserved: map[model.NodeID]model.JobID{}}
			for line := range strings.Lines(string(want)) {
				s.play(t, line)
			}
			if *update {
				must(0, os.WriteFile(path, []byte(s.transcript.String()), 0o644))
			} else if got := s.transcript.String(); got != string(want) {
				t.Errorf("the decisions differ (-update rewrites them):\n%s", got)
			}
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

const epoch = model.Time(1e18)

func newScheduler() *sched.Scheduler {
	s := sched.New(ledger.New(), epoch)
	settings := model.DefaultSettings()
	settings.MaxRequeues = 2
	s.Record(ledger.Change{Cluster: &model.Cluster{Settings: settings}})
	return s
}

type scenario struct {
	*sched.Scheduler
	now        model.Time
	reserved   map[model.NodeID]model.JobID
	transcript strings.Builder
}

func (s *scenario) sayf(format string, args ...any) {
	s.transcript.WriteString("  " + strings.TrimSpace(fmt.Sprintf(format, args...)) + "\n")
}

func (s *scenario) play(t *testing.T, line string) {
	if strings.HasPrefix(line, " ") {
		return
	}
	s.transcript.WriteString(line)
	verb, rest, _ := strings.Cut(strings.TrimSpace(line), " ")
	if verb == "" || verb == "#" {
		return
	}
	switch verb {
	case "apply":
		s.refused(applyYAML(s.Scheduler, rest))
	case "call":
		s.call(rest)
	default:
		s.event(verb, must(shellquote.Split(rest)))
	}
	s.decide()
	if err := s.Audit(); err != nil {
		t.Fatalf("after %q: %v", line, err)
	}
}

func (s *scenario) refused(err error) {
	if err != nil {
		s.sayf("refused: %v", err)
	}
}

func (s *scenario) decide() {
	s.Place(100)
	l := s.Ledger()
	for _, change := range s.Changes() {
		if c := change.Grant; c != nil && l.Jobs.Get(c.Job).Spec.Gang != nil {
			s.sayGang(c)
		} else if c := l.Containers.Get(max(change.Stop, change.Evict)); c != nil && l.Jobs.Get(c.Job).Spec.Gang != nil {
			if !c.Rider {
				s.sayf("stop %d.%d on %s", c.Job, c.Task, l.Nodes[c.Node].Offer.Name)
			}
		} else if c := change.Grant; c != nil {
			s.sayf("%s", strings.TrimSuffix(fmt.Sprintf("start %d.%d on %s, attempt %d %v", c.Job, c.Task, l.Nodes[c.Node].Offer.Name, c.Tries.Attempts, c.Devices), " map[]"))
		} else if c := l.Containers.Get(change.Stop); c != nil {
			s.sayf("stop %d.%d", c.Job, c.Task)
		} else if c := l.Containers.Get(change.Evict); c != nil {
			s.sayf("evict %d.%d", c.Job, c.Task)
		} else if job := l.Job(change.Finish); job != nil && job.State() == model.Failed {
			s.sayf("job %d failed at task %d: %s %s", job.ID, job.Failure.Task, job.Failure.Ending.Cause, job.Failure.Ending.Detail)
		} else if job != nil {
			s.sayf("job %d %s", job.ID, job.State())
		}
	}
	for _, host := range l.Members() {
		if job := s.ConditionOf(host.ID).ReservedFor; job != s.reserved[host.ID] && job != 0 {
			s.sayf("reserve %s for job %d", host.Offer.Name, job)
		}
		s.reserved[host.ID] = s.ConditionOf(host.ID).ReservedFor
	}
}

func (s *scenario) sayGang(first *model.Container) {
	l := s.Ledger()
	var shares []string
	for c := range l.OfGang(l.Jobs.Get(first.Job), first.Task) {
		if !c.Rider {
			shares = append(shares, fmt.Sprint(l.Nodes[c.Node].Offer.Name, "=", len(l.WithRiders(c))))
		}
	}
	if first.Ask == 0 {
		s.sayf("start %d.%d on %s, attempt %d", first.Job, first.Task, strings.Join(shares, " "), first.Tries.Attempts)
	}
}

func (s *scenario) event(verb string, args []string) {
	l := s.Ledger()
	switch verb {
	case "node":
		s.SetReachable(s.AddNode(model.Key(args[0]), parseOffer(args[0], args[1:])).ID, true)
	case "away", "back":
		s.SetReachable(l.MemberNamed(args[0]).ID, verb == "back")
	case "lose":
		s.KeeperEnded(l.MemberNamed(args[0]).ID, 0, model.CauseNodeLost)
	case "drain", "resume":
		drain := model.Drain{On: verb == "drain"}
		if len(args) > 1 {
			drain.By = s.now.Add(must(model.ParseDuration(args[1])))
		}
		s.Drain(l.MemberNamed(args[0]).ID, drain)
	case "read":
		s.SetReadings(l.MemberNamed(args[0]).ID, parseReadings(args[1:]))
	case "wait":
		until := s.now.Add(must(model.ParseDuration(args[0])))
		for next := s.NextTimer(); next != 0 && next < until; next = s.NextTimer() {
			s.SetTime(next)
			s.decide()
		}
		s.now = until
		s.SetTime(until)
	case "submit":
		_, err := s.Submit(parseJob(args), nil, nil)
		s.refused(err)
	case "retry":
		s.Changes() // as if the job's end had been committed
		s.refused(s.Retry(model.JobID(must(strconv.Atoi(args[0]))), func(job *model.Job) (ledger.Revivable, error) { return l.Revivable(job, s.now) }))
	case "restore":
		s.NewGeneration(1, model.Generation{})
	case "takeover":
		s.SavePast()
		s.Scheduler = sched.New(l, s.now)
		for _, host := range l.Members() {
			s.SetReachable(host.ID, true)
		}
	case "shares":
		s.sayShares(s.Shares())
	default:
		job, tasks := s.target(args[0])
		s.jobEvent(verb, job, tasks, args[1:])
	}
}

func (s *scenario) jobEvent(verb string, job *model.Job, tasks model.TaskSet, args []string) {
	endings := map[string]model.Ending{
		"exit": {Cause: model.CauseExit}, "unsuitable": {Cause: model.CausePassedOver, Detail: "no folder"}, "stopped": {Cause: model.CauseCancelled},
		"overflow": {Cause: model.CauseOutOfMemory}, "overrun": {Cause: model.CauseTimeLimit},
	}
	switch ending, ends := endings[verb]; {
	case ends:
		on := ""
		for _, arg := range args {
			if name, isNode := strings.CutPrefix(arg, "on="); isNode {
				on = name
			} else {
				ending.Code = must(strconv.Atoi(arg))
			}
		}
		for _, container := range s.Ledger().OfJob(job.ID) {
			if (tasks == nil || tasks.Has(container.Task)) && (on == "" || s.Ledger().Nodes[container.Node].Offer.Name == on) {
				s.Exited(container.Node, model.Exit{Container: container.ID, Ending: ending})
			}
		}
	case verb == "cancel":
		s.Cancel(job, tasks)
	case verb == "launch":
		for _, container := range s.Ledger().OfJob(job.ID) {
			if tasks.Has(container.Task) && !container.Rider && container.Ask > 0 {
				s.Launched(container.Node, container.ID)
			}
		}
	case verb == "hold":
		s.Hold(job, "it was asked for", false)
	case verb == "release":
		s.Hold(job, "", false)
	case verb == "edit":
		edited, wanted := job.Clone(), parseJob(args)
		wanted.Spec.Array = job.Spec.Array
		edited.Spec, edited.Asks[0].Shape = wanted.Spec, wanted.Asks[0].Shape
		err := s.CheckEdit(edited)
		if s.refused(err); err == nil {
			s.Edit(edited)
		}
	case verb == "why":
		s.sayWhy(s.Explain(job.ID))
	default:
		panic("unknown event " + verb)
	}
}

func (s *scenario) sayWhy(e sched.Explanation) {
	s.sayf("%s", e.Reason)
	for _, ahead := range e.Ahead {
		s.sayf("ahead: %+v", ahead)
	}
	for _, ruledOut := range e.RuledOut {
		s.sayf("%s: %s", ruledOut.Examples, ruledOut.Reason)
	}
	if e.Unforeseeable {
		s.sayf("its start cannot be foreseen")
	}
	if e.Start != 0 {
		s.sayf("should start in %s", time.Duration(e.Start-s.now).Round(time.Second))
	}
}

func (s *scenario) sayShares(shares []sched.Share) {
	for _, share := range shares {
		if share.Running+share.Pending > 0 {
			s.sayf("%s: %d running, share %.2f, past %.2f", share.Name, share.Running, share.Now, share.Past)
			s.sayShares(share.Below)
		}
	}
}

func (s *scenario) target(text string) (job *model.Job, tasks model.TaskSet) {
	id, list, hasTasks := strings.Cut(text, ".")
	if hasTasks {
		tasks = must(model.ParseSpans(list))
	}
	return s.Ledger().Jobs.Get(model.JobID(must(strconv.Atoi(id)))), tasks
}
