package api

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Settings are the cluster's. In a change, what is left out keeps its value, and a list or a map replaces the old one whole.
// Times are like 90s or 2d, sizes like 4G, and shares like 25%.
type Settings struct {
	Lease        *string    `json:"lease,omitempty"         yaml:"lease"`
	Grace        *string    `json:"grace,omitempty"         yaml:"grace"`
	MaxRequeues  *int64     `json:"max_requeues,omitempty"  yaml:"max_requeues"`
	LogLimit     *string    `json:"log_limit,omitempty"     yaml:"log_limit"`
	ProcessLimit *int64     `json:"process_limit,omitempty" yaml:"process_limit"`
	Retention    *Retention `json:"retention,omitempty"     yaml:"retention"`
	Qsub         *Qsub      `json:"qsub,omitempty" yaml:"qsub"`
	Policy       `yaml:",inline"`
}

// Retention bounds what is kept of finished work.
type Retention struct {
	History *string `json:"history,omitempty" yaml:"history"`
	Jobs    *int64  `json:"jobs,omitempty"    yaml:"jobs"`
	Tasks   *int64  `json:"tasks,omitempty"   yaml:"tasks"`
	Logs    *string `json:"logs,omitempty"    yaml:"logs"`
	// Inputs is how long those of a failed job wait for a retry.
	Inputs *string `json:"inputs,omitempty" yaml:"inputs"`
	// Fetched is how long results stay after they are fetched, and Unfetched, which may be "forever", how long others stay after their job's end.
	Fetched   *string `json:"fetched,omitempty" yaml:"fetched"`
	Unfetched *string `json:"unfetched,omitempty" yaml:"unfetched"`
}

const withoutEnd = "forever"

// SettingsOf spells every setting out.
func SettingsOf(s model.Settings) Settings {
	lease := model.FormatDuration(s.Lease)
	if s.Lease == time.Minute {
		lease = "60s"
	}
	unfetched := withoutEnd
	if s.Retention.Unfetched > 0 {
		unfetched = model.FormatDuration(s.Retention.Unfetched)
	}
	return Settings{
		Lease: &lease, Grace: new(model.FormatDuration(s.Grace)), MaxRequeues: new(int64(s.MaxRequeues)),
		LogLimit: new(s.LogLimit.Exact()), ProcessLimit: &s.ProcessLimit,
		Retention: &Retention{
			History: new(model.FormatDuration(s.Retention.History)), Jobs: new(int64(s.Retention.Jobs)),
			Tasks: new(int64(s.Retention.Tasks)), Logs: new(model.FormatDuration(s.Retention.Logs)),
			Inputs: new(model.FormatDuration(s.Retention.ForInputs())), Fetched: new(model.FormatDuration(s.Retention.ForFetched())), Unfetched: &unfetched,
		},
		Qsub: qsubOf(s.ForClients), Policy: policyOf(s.Scheduling()),
	}
}

// ApplyTo returns old with this change, which is checked whole.
func (s *Settings) ApplyTo(old model.Settings) (model.Settings, error) {
	const forever = 36500 * 24 * time.Hour
	next, retention := old, cmp.Or(s.Retention, &Retention{})
	unfetched := retention.Unfetched
	if unfetched != nil && strings.EqualFold(*unfetched, withoutEnd) {
		unfetched, next.Retention.Unfetched = nil, 0
	}
	err := cmp.Or(
		setDuration("lease", s.Lease, &next.Lease, 2*time.Second, 24*time.Hour),
		setDuration("grace", s.Grace, &next.Grace, time.Millisecond, time.Hour),
		setCount("max_requeues", s.MaxRequeues, &next.MaxRequeues, 0, 1000),
		set("log_limit", s.LogLimit, model.ParseBytes, model.Bytes.String, &next.LogLimit, model.KiB, model.PiB),
		setCount("process_limit", s.ProcessLimit, &next.ProcessLimit, 8, 1<<22),
		setDuration("retention.history", retention.History, &next.Retention.History, time.Second, forever),
		setCount("retention.jobs", retention.Jobs, &next.Retention.Jobs, 1, 100_000_000),
		setCount("retention.tasks", retention.Tasks, &next.Retention.Tasks, 1, 1_000_000_000),
		setDuration("retention.logs", retention.Logs, &next.Retention.Logs, time.Second, forever),
		setDuration("retention.inputs", retention.Inputs, &next.Retention.Inputs, time.Second, forever),
		setDuration("retention.fetched", retention.Fetched, &next.Retention.Fetched, time.Second, forever),
		setDuration("retention.unfetched", unfetched, &next.Retention.Unfetched, time.Second, forever),
		setWhole("qsub", s.Qsub, &next.ForClients, Qsub.encode),
		s.applyTo(&next),
	)
	return next, err
}

func setDuration(key string, given *string, into *time.Duration, least, most time.Duration) error {
	return set(key, given, model.ParseDuration, model.FormatDuration, into, least, most)
}

func setCount[N int | int64 | uint32](key string, given *int64, into *N, least, most int64) error {
	count := int64(*into)
	err := set(key, given, func(n int64) (int64, error) { return n, nil }, func(n int64) string { return fmt.Sprint(n) }, &count, least, most)
	*into = N(count)
	return err
}

func set[Given any, Value cmp.Ordered](key string, given *Given, parse func(Given) (Value, error), format func(Value) string, into *Value, least, most Value) error {
	if given == nil {
		return nil
	}
	value, err := parse(*given)
	if err != nil {
		return fmt.Errorf("%s: %w", key, err)
	}
	if value < least || value > most {
		return model.Errorf(model.Invalid, "%s: %s is outside the range from %s to %s", key, format(value), format(least), format(most))
	}
	*into = value
	return nil
}
