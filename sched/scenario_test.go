package sched_test

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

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
			s := &scenario{Scheduler: newScheduler()}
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

func newScheduler() *sched.Scheduler {
	s := sched.New(ledger.New())
	s.SetTime(1)
	settings := model.DefaultSettings()
	settings.MaxRequeues = 2
	s.Record(ledger.Change{Cluster: &model.Cluster{Settings: settings}})
	return s
}

type scenario struct {
	*sched.Scheduler
	transcript strings.Builder
}

func (s *scenario) sayf(format string, args ...any) {
	fmt.Fprintf(&s.transcript, "  "+format+"\n", args...)
}

func (s *scenario) play(t *testing.T, line string) {
	if strings.HasPrefix(line, " ") {
		return
	}
	s.transcript.WriteString(line)
	words := strings.Fields(line)
	if len(words) == 0 || words[0] == "#" {
		return
	}
	s.event(words[0], words[1:])
	s.Place(100)
	l := s.Ledger()
	for _, change := range s.Changes() {
		if c := change.Grant; c != nil {
			s.sayf("%s", strings.TrimSuffix(fmt.Sprintf("start %d.%d on %s, attempt %d %v", c.Job, c.Task, l.Nodes[c.Node].Offer.Name, c.Tries.Attempts, c.Devices), " map[]"))
		} else if c := l.Containers[change.Stop]; c != nil {
			s.sayf("stop %d.%d", c.Job, c.Task)
		} else if job := l.Job(change.Finish); job != nil && job.State() == model.Failed {
			s.sayf("%s", strings.TrimSpace(fmt.Sprintf("job %d failed at task %d: %s %s", job.ID, job.Failure.Task, job.Failure.Ending.Cause, job.Failure.Ending.Detail)))
		} else if job != nil {
			s.sayf("job %d %s", job.ID, job.State())
		}
	}
	if err := l.Audit(); err != nil {
		t.Fatalf("after %q: %v", line, err)
	}
}

func (s *scenario) event(verb string, args []string) {
	l := s.Ledger()
	switch verb {
	case "node":
		offer := model.Offer{Name: args[0]}
		offer.Capacity, offer.Devices = parseShape(args[1:])
		s.SetReachable(s.AddNode(model.Key(args[0]), offer).ID, true)
	case "away", "back":
		s.SetReachable(l.MemberNamed(args[0]).ID, verb == "back")
	case "lose":
		s.KeeperEnded(l.MemberNamed(args[0]).ID, 0, model.CauseNodeLost)
	case "submit":
		if _, err := s.Submit(parseJob(args), nil, nil); err != nil {
			s.sayf("refused: %v", err)
		}
	case "cancel":
		job, tasks := s.target(args[0])
		s.Cancel(job, tasks)
	case "exit", "unsuitable":
		job, tasks := s.target(args[0])
		ending := model.Ending{Cause: model.CausePassedOver, Detail: "no folder"}
		if verb == "exit" {
			ending = model.Ending{Cause: model.CauseExit, Code: must(strconv.Atoi(args[1]))}
		}
		for _, container := range l.OfJob(job.ID) {
			if tasks.Has(container.Task) {
				s.Exited(container.Node, model.Exit{Container: container.ID, Ending: ending})
			}
		}
	case "restore":
		s.NewGeneration(1, model.Generation{})
	case "release":
		job, _ := s.target(args[0])
		s.Hold(job, "")
	default:
		panic("unknown event " + verb)
	}
}

func (s *scenario) target(text string) (job *model.Job, tasks model.TaskSet) {
	id, list, hasTasks := strings.Cut(text, ".")
	if hasTasks {
		tasks = must(model.ParseSpans(list))
	}
	return s.Ledger().Jobs[model.JobID(must(strconv.Atoi(id)))], tasks
}

func parseShape(words []string) (model.Resources, model.Devices) {
	shape, devices := model.Resources{CPU: model.Whole, Named: map[string]model.Milli{}}, model.Devices{}
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); {
		case key == "cpus":
			shape.CPU = must(model.ParseMilli(value))
		case key == "memory":
			shape.Memory = must(model.ParseBytes(value))
		case strings.Contains(value, ","):
			devices[key] = strings.Split(value, ",")
			shape.Named[key] = model.Milli(len(devices[key])) * model.Whole
		default:
			shape.Named[key] = must(model.ParseMilli(value))
		}
	}
	return shape, devices
}

// parseJob reads asks separated by "+", which form a group if the word "together" is among them.
func parseJob(words []string) *model.Job {
	job := &model.Job{}
	var group uint32
	for part := range strings.SplitSeq(strings.Join(words, " "), "+") {
		ask := model.Ask{Pending: model.OneTask(1)}
		var shape []string
		for word := range strings.FieldsSeq(part) {
			switch key, value, _ := strings.Cut(word, "="); key {
			case "tasks":
				ask.Pending, job.AtOnce, _ = model.ParseArray(value)
			case "priority":
				job.Spec.Priority = int32(must(strconv.Atoi(value)))
			case "together":
				group = 1
			case "no-requeue":
				job.Spec.NoRequeue = true
			case "wait-for-nodes":
				job.Spec.WaitForNodes = true
			default:
				shape = append(shape, word)
			}
		}
		ask.Shape, _ = parseShape(shape)
		ask.Group = group
		job.Asks = append(job.Asks, ask)
	}
	return job
}
