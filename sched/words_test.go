package sched_test

import (
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched"
	"github.com/covey-sched/covey/sched/model"
)

// This file reads the words in which the tests write settings, nodes and jobs.

func applyYAML(s *sched.Scheduler, text string) error {
	var change api.Settings
	must(0, yaml.Unmarshal([]byte(text), &change))
	settings, err := change.ApplyTo(s.Ledger().Cluster.Settings)
	if err != nil {
		return err
	}
	return s.Configure(settings)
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

func parseReadings(words []string) model.Readings {
	readings := model.Readings{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, "=")
		readings[name] = must(strconv.ParseFloat(value, 64))
	}
	return readings
}

func parseOffer(name string, words []string) model.Offer {
	offer := model.Offer{Name: name, Labels: map[string]string{}}
	var shape []string
	for _, word := range words {
		switch key, value, _ := strings.Cut(word, "="); key {
		case "":
		case "rack":
			offer.Rack = value
		case "disk":
			offer.Labels[key] = value
		case "accept":
			offer.Accept = value
		case "rank":
			offer.Rank = value
		case "sensor":
			offer.Sensors = append(offer.Sensors, value)
		case "threshold":
			offer.Thresholds = parseReadings([]string{value})
		case "slots":
			for cpus := range strings.SplitSeq(value, ",") {
				offer.Slots = append(offer.Slots, model.Resources{CPU: must(model.ParseMilli(cpus)), Memory: 2 * model.GiB})
			}
		default:
			shape = append(shape, word)
		}
	}
	offer.Capacity, offer.Devices = parseShape(shape)
	return offer
}

var conditions = map[string]model.Condition{
	"after-ok": model.AfterOK, "after-fail": model.AfterFail, "after-any": model.AfterAny, "after-each": model.AfterEach,
	"after-each-any": model.AfterEachAny, "after-start": model.AfterStart,
}

// parseJob reads asks separated by "+".
func parseJob(words []string) *model.Job {
	job := &model.Job{Owner: model.User{Name: "ann"}}
	ask, spec := model.Ask{Pending: model.OneTask(1)}, &job.Spec
	flags := map[string]*bool{"no-requeue": &spec.NoRequeue, "wait-for-nodes": &spec.WaitForNodes, "preemptible": &spec.Preemptible, "restart": &spec.Restart}
	texts := map[string]*string{"user": &job.Owner.Name, "name": &spec.Name, "queue": &spec.Queue, "require": &spec.Require, "rank": &spec.Rank}
	var shape []string
	parallel := map[string]string{}
	for _, word := range append(slices.Clip(words), "+") {
		switch key, value, _ := strings.Cut(word, "="); {
		case key == "":
		case flags[key] != nil:
			*flags[key] = true
		case texts[key] != nil:
			*texts[key] = value
		case key == "tasks":
			ask.Pending, job.AtOnce, _ = model.ParseArray(value)
			spec.Array = slices.Clone(ask.Pending)
		case key == "codes":
			spec.Manner = &model.Manner{RequeueCode: 99, HoldCode: 100}
		case key == "begin":
			spec.Begin = epoch.Add(must(model.ParseDuration(value)))
		case key == "retries":
			spec.Retries = uint32(must(strconv.Atoi(value)))
		case strings.HasPrefix(key, "after-"):
			for id := range strings.SplitSeq(value, ",") {
				spec.After = append(spec.After, model.Dependency{Job: model.JobID(must(strconv.Atoi(id))), On: conditions[key]})
			}
		case key == "time":
			spec.TimeLimit = must(model.ParseDuration(value))
		case key == "priority":
			spec.Priority = int32(must(strconv.Atoi(value)))
		case key == "urgency":
			ask.Priority = int32(must(strconv.Atoi(value)))
		case key == "near":
			ask.PreferNodes = strings.Split(value, ",")
		case key == "rack":
			ask.PreferRacks = strings.Split(value, ",")
		case key == "app":
			job.App = &model.App{LastTask: model.MasterTask}
		case key == "external":
			job.App, ask.Pending = &model.App{External: true}, nil
		case slices.Contains([]string{"slots", "spread", "pe", "master-memory", "master-require", "master-alone"}, key):
			parallel[key] = value
		case key == "+":
			ask.Shape, _ = parseShape(shape)
			job.Asks = append(job.Asks, ask)
			ask, shape = model.Ask{Pending: model.OneTask(1)}, nil
		default:
			shape = append(shape, word)
		}
	}
	if parallel["slots"] != "" {
		makeGang(job, parallel)
	}
	return job
}

func makeGang(job *model.Job, words map[string]string) {
	slots := must(model.ParseSpans(words["slots"]))[0]
	_, alone := words["master-alone"]
	job.Spec.Gang = &model.Gang{Min: int64(slots.First), Max: int64(slots.Last), Spread: must(model.ParseSpread(words["spread"])), Environment: words["pe"], MasterAlone: alone}
	job.Asks = append(job.Asks, model.Ask{Shape: job.Asks[0].Shape, PreferNodes: job.Asks[0].PreferNodes, PreferRacks: job.Asks[0].PreferRacks})
	if job.Asks[0].Require = words["master-require"]; words["master-memory"] != "" {
		job.Asks[0].Shape.Memory = must(model.ParseBytes(words["master-memory"]))
	}
}
