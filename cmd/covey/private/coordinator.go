package private

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/covey-sched/covey/cmd/covey/private/recipe"
)

// planVariable carries the plan to the coordinator. Unlike its command, a job's environment is never shown.
const planVariable = "COVEY_CLUSTER_PLAN"

// plan is what `cluster up` was asked for.
type plan struct {
	Recipe *recipe.Recipe
	Given  recipe.Values
	Idle   time.Duration
	// OneShot ends the cluster when its last client leaves, even if that was killed.
	OneShot bool
}

// coordinator is the command of a cluster's job. Its standard output is for `cluster up` and the user.
type coordinator struct {
	plan
	// nodes has the first node first.
	nodes   []string
	orders  []*json.Encoder
	reports chan report
}

func coordinate(ctx context.Context) error {
	c := &coordinator{reports: make(chan report)}
	hosts, err := os.ReadFile(os.Getenv("COVEY_HOSTFILE"))
	if err := cmp.Or(err, json.Unmarshal([]byte(os.Getenv(planVariable)), &c.plan), os.Unsetenv(planVariable)); err != nil {
		return fmt.Errorf("this runs only as the job that `covey cluster up` submits: %w", err)
	}
	for line := range strings.Lines(string(hosts)) {
		name, _, _ := strings.Cut(line, " ")
		c.nodes = append(c.nodes, name)
	}
	k, err := c.newKit(ctx, len(c.nodes))
	if err != nil {
		return err
	}

	var supervisors sync.WaitGroup
	defer supervisors.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	for _, node := range c.nodes {
		if err := c.startSupervisor(ctx, &supervisors, node, k); err != nil {
			return err
		}
	}
	if err := c.startServices(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	k.Layers = append(k.Layers, c.Recipe.Client)
	door, err := openDoor(ctx, os.Getenv("COVEY_NODE_ADDR"), k)
	if err != nil {
		return err
	}
	fmt.Println(door.contact)
	return c.serve(ctx, door)
}

// startSupervisor starts one that runs until ctx ends. Its ending sooner is reported as a failure.
func (c *coordinator) startSupervisor(ctx context.Context, running *sync.WaitGroup, node string, k *kit) error {
	command := exec.CommandContext(ctx, "covey", "exec", node, "--", "covey", "cluster", "supervise")
	stdin, inErr := command.StdinPipe()
	stdout, outErr := command.StdoutPipe()
	command.Stderr, command.Cancel, command.WaitDelay = os.Stderr, stdin.Close, stopPatience+time.Second
	if err := cmp.Or(inErr, outErr, command.Start()); err != nil {
		return err
	}
	pass := func(r report) {
		select {
		case c.reports <- r:
		case <-ctx.Done():
		}
	}
	running.Go(func() {
		for decoder := json.NewDecoder(stdout); ; {
			var next report
			if decoder.Decode(&next) != nil {
				break
			}
			pass(next)
		}
		_ = command.Wait()
		pass(report{Failure: fmt.Sprintf("the supervisor on %s ended (%s)", node, command.ProcessState)})
	})
	c.orders = append(c.orders, json.NewEncoder(stdin))
	c.order(len(c.orders)-1, order{Kit: k, Ports: c.Recipe.Ports})
	return nil
}

func (c *coordinator) order(node int, o order) {
	_ = c.orders[node].Encode(o) // a supervisor that is gone is reported
}

// hear deals with what any report may hold.
func (r *report) hear() error {
	if r.Note != "" {
		fmt.Println(r.Note)
	}
	if r.Failure != "" {
		return errors.New(r.Failure)
	}
	return nil
}

// startServices starts each as soon as those before it are ready, and returns when all are.
func (c *coordinator) startServices(ctx context.Context) error {
	var waiting []recipe.Service
	unready := map[string]int{} // on how many nodes
	for _, s := range c.Recipe.Services {
		if s.IsExternal(c.Given) {
			fmt.Println(s.Name, "is external, and not started")
		} else {
			waiting, unready[s.Name] = append(waiting, s), c.width(&s)
		}
	}
	for len(unready) > 0 {
		waiting = slices.DeleteFunc(waiting, func(s recipe.Service) bool {
			if slices.ContainsFunc(s.After, func(name string) bool { return unready[name] > 0 }) {
				return false
			}
			for node := range c.width(&s) {
				c.order(node, order{Start: &s})
			}
			return true
		})
		select {
		case <-ctx.Done():
			return nil
		case r := <-c.reports:
			if err := r.hear(); err != nil {
				return err
			}
			if unready[r.Ready]--; unready[r.Ready] == 0 {
				fmt.Println(r.Ready, "is ready")
			}
			maps.DeleteFunc(unready, func(_ string, nodes int) bool { return nodes <= 0 })
		}
	}
	return nil
}

// width returns on how many nodes, from the first, a service runs.
func (c *coordinator) width(s *recipe.Service) int {
	if s.On == recipe.First {
		return 1
	}
	return len(c.nodes)
}
