package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client/master"
)

const (
	keyVariable = "WORDCOUNT_KEY"
	maxFailures = 4
)

// job is the master. All that must outlive it is in the committed files, so a new attempt carries on from those.
type job struct {
	input, output           string
	maps, reduces, replicas int

	*master.Master
	program string
	// steps has the maps and then the reduces.
	steps     [2][]*task
	tasks     map[string]*task
	localMaps int
	allMaps   int
}

type task struct {
	ask  api.Ask
	work Work
	// busy says that a container is asked for or runs.
	busy, done bool
	failures   int
}

func (j *job) run(ctx context.Context) (err error) {
	var news api.News
	if j.Master, news, err = master.Attach(ctx); err != nil {
		return err
	}
	if err = j.prepare(ctx); err != nil {
		return errors.Join(err, j.Finish(ctx, err))
	}
	for {
		if err := j.hear(ctx, &news); err != nil {
			return errors.Join(err, j.Finish(ctx, err)) // another attempt would fail alike
		}
		if j.askForWork() {
			break
		}
		if news, err = j.Next(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("%d of %d maps were node-local\n", j.localMaps, j.allMaps)
	return j.merge()
}

// workDir is named after the job, so that nothing of an earlier run is taken for done.
func (j *job) workDir() string { return filepath.Join(j.output, fmt.Sprint("job-", j.Job)) }

func (j *job) prepare(ctx context.Context) error {
	input, inputErr := os.Stat(j.input)
	nodes, nodesErr := j.Client.Nodes(ctx)
	program, programErr := os.Executable()
	if err := errors.Join(inputErr, nodesErr, programErr, os.MkdirAll(j.workDir(), 0o700)); err != nil {
		return err
	}
	j.program, j.tasks = program, map[string]*task{}
	add := func(step int, key string, work Work) *task {
		work.Output = filepath.Join(j.workDir(), key)
		j.tasks[key] = &task{ask: api.Ask{Key: key}, work: work}
		j.steps[step] = append(j.steps[step], j.tasks[key])
		return j.tasks[key]
	}
	var mapped []string
	for i := range int64(j.maps) {
		t := add(0, fmt.Sprint("map-", i), Work{Inputs: []string{j.input}, From: input.Size() * i / int64(j.maps), To: input.Size() * (i + 1) / int64(j.maps), Partitions: j.reduces})
		// A distributed filesystem would say which nodes hold the split. This stands in for it.
		for _, at := range rand.New(rand.NewPCG(uint64(i), 0)).Perm(len(nodes))[:min(j.replicas, len(nodes))] {
			t.ask.Nodes = append(t.ask.Nodes, nodes[at].Name)
		}
		mapped = append(mapped, t.work.Output)
	}
	for i := range j.reduces {
		add(1, fmt.Sprint("reduce-", i), Work{Inputs: mapped, Partition: i})
	}
	for _, node := range nodes {
		if host, _, _ := net.SplitHostPort(node.Address); node.Name == os.Getenv("COVEY_NODE") {
			return serveTasks(host, j.workDir(), j.tasks)
		}
	}
	return errors.New("this node is not in the cluster")
}

func (j *job) hear(ctx context.Context, news *api.News) error {
	for _, grant := range news.Granted {
		t := j.tasks[grant.Key]
		if t.busy = true; grant.Launched {
			continue
		}
		if t.work.isMap() {
			if j.allMaps++; grant.Locality == "node" {
				j.localMaps++
			}
		}
		go func() { // a failure comes back as the container's end
			_ = j.Launch(ctx, grant, api.Launch{Command: []string{j.program, j.workDir()}, Env: map[string]string{keyVariable: grant.Key}})
		}()
	}
	for _, end := range news.Completed {
		t := j.tasks[end.Key]
		if t.busy = false; end.ExitCode == 0 {
			continue
		}
		log.Printf("%s failed on %s: %s", end.Key, end.Node, end.Reason)
		if t.failures++; t.failures == maxFailures {
			return fmt.Errorf("%s failed %d times; see `covey logs %s`", end.Key, maxFailures, end.ID)
		}
	}
	return nil
}

// askForWork asks for what is left of the first step that is not done, and reports whether both are.
func (j *job) askForWork() (done bool) {
	for _, step := range j.steps {
		done = true
		for _, t := range step {
			if !t.busy && !t.done {
				_, err := os.Stat(t.work.Output)
				if t.done, t.busy = err == nil, err != nil; t.busy {
					j.Add(t.ask)
				}
			}
			done = done && t.done
		}
		if !done {
			return false
		}
	}
	return true
}

func (j *job) merge() error {
	all := counts{}
	for _, t := range j.steps[1] {
		if err := all.addFile(filepath.Join(t.work.Output, "0")); err != nil {
			return err
		}
	}
	if err := all.write(filepath.Join(j.output, "counts")); err != nil {
		return err
	}
	return os.RemoveAll(j.workDir())
}
