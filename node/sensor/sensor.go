// Package sensor reads a node's load, and the figures that its owner's commands print.
package sensor

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/hook"
	"github.com/covey-sched/covey/sched/model"
)

// minTimeout is what a command gets even if it is run more often than that.
const minTimeout = 5 * time.Second

// Sampler keeps the latest readings. A sensor whose command fails has none.
type Sampler struct {
	// Fresh gets a signal after each reading, for one listener.
	Fresh chan struct{}

	mu       sync.Mutex
	readings model.Readings
}

// NewSampler returns one with no readings.
func NewSampler() *Sampler {
	return &Sampler{Fresh: make(chan struct{}, 1), readings: model.Readings{}}
}

// Readings returns a copy of the latest.
func (s *Sampler) Readings() model.Readings {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.readings)
}

// Run reads every sensor at each interval until ctx ends. A command named load stands in for the load average.
func (s *Sampler) Run(ctx context.Context, commands map[string]string, interval time.Duration, logger *slog.Logger) {
	readers := map[string]func() (float64, error){model.Load: loadAverage}
	for name, command := range commands {
		readers[name] = func() (float64, error) { return run(ctx, command, max(interval, minTimeout)) }
	}
	var workers sync.WaitGroup
	for name, read := range readers {
		workers.Go(func() { // each by itself, so that one that hangs holds up no other
			for failing := false; ctx.Err() == nil; {
				value, err := read()
				if err != nil && !failing && ctx.Err() == nil {
					logger.Warn("a sensor gives no value", "sensor", name, "error", err)
				}
				failing = err != nil
				s.note(name, value, !failing)
				select {
				case <-time.After(interval):
				case <-ctx.Done():
				}
			}
		})
	}
	workers.Wait()
}

func (s *Sampler) note(name string, value float64, good bool) {
	s.mu.Lock()
	if s.readings[name] = value; !good {
		delete(s.readings, name)
	}
	s.mu.Unlock()
	select {
	case s.Fresh <- struct{}{}:
	default:
	}
}

func loadAverage() (float64, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, err
	}
	load, err := proc.LoadAvg()
	if err != nil {
		return 0, err
	}
	return load.Load1, nil
}

func run(ctx context.Context, script string, timeout time.Duration) (float64, error) {
	var output strings.Builder
	if err := (hook.Command{Script: script, Env: os.Environ(), Timeout: timeout, Output: &output}).Run(ctx); err != nil {
		return 0, err
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(output.String()), 64)
	if err != nil || math.IsNaN(value) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("it printed %.40q, and not one number", &output)
	}
	return value, nil
}
