package api

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/covey-sched/covey/sched/model"
)

// Submission describes a job. Only Command is required, unless it is External.
type Submission struct {
	Name string `json:"name,omitempty"`
	// Command is the program and its arguments; with Script, the script's name and arguments.
	Command []string          `json:"command,omitempty"`
	Script  []byte            `json:"script,omitempty"`
	Env     map[string]string `json:"env,omitempty"`
	// Workdir is an absolute path. Without it each task runs in a scratch folder.
	Workdir string `json:"workdir,omitempty"`
	// Output and Error are files that take those streams instead of the log. {job}, {task}, {name} and {node} are filled in, and {{ gives a brace.
	Output string `json:"output,omitempty"`
	Error  string `json:"error,omitempty"`
	// Stdin is set by `covey run`, which then attaches: "data", "open" if there may never be any, or "terminal".
	Stdin string `json:"stdin,omitempty"`
	// Umask is 0o077 unless given.
	Umask *uint32 `json:"umask,omitempty"`

	// CPUs is 1 unless given. Like Memory, a size such as 512M or 4G, it is for each task.
	CPUs      *float64           `json:"cpus,omitempty"`
	Memory    string             `json:"memory,omitempty"`
	Resources map[string]float64 `json:"resources,omitempty"`
	// Time limits each task, and is like 90s, 2h30m or 2d.
	Time string `json:"time,omitempty"`
	// Array is like 1-100, 1,5,7, 1-1000:2 (a step) or 1-1000%50 (at most 50 at once).
	Array string `json:"array,omitempty"`

	// EachLine makes a task for each of these, which gets it as COVEY_LINE and in place of {} in the arguments. Array may then
	// choose among them, or be like %50. For more than a request holds, give Array, and as Lines the id of stored text with one on each line.
	EachLine []string     `json:"each_line,omitempty"`
	Lines    model.Object `json:"lines,omitempty"`
	// Inputs are unpacked into each task's scratch folder.
	Inputs []Input `json:"inputs,omitempty"`

	Order
	// Begin is the earliest that a task may start.
	Begin  time.Time `json:"begin,omitzero"`
	Manner *Manner   `json:"manner,omitempty"`
	// Tags mean nothing to covey, and come back with the job.
	Tags map[string]string `json:"tags,omitempty"`
	// Retries is how often a task that fails by itself is run again.
	Retries int32 `json:"retries,omitempty"`

	Queue       string `json:"queue,omitempty"`
	Priority    int32  `json:"priority,omitempty"`
	Hold        bool   `json:"hold,omitempty"`
	Preemptible bool   `json:"preemptible,omitempty"`
	// Restart is empty, "never" or "always".
	Restart      string `json:"restart,omitempty"`
	NoRequeue    bool   `json:"no_requeue,omitempty"`
	WaitForNodes bool   `json:"wait_for_nodes,omitempty"`

	// App makes the command a master, which asks for containers. With External, the submitter is the master instead.
	App      bool `json:"app,omitempty"`
	External bool `json:"external,omitempty"`

	Parallel
	InImage

	// Require is an expression that a node must meet, and Rank one by which the highest node is chosen.
	Require     string   `json:"require,omitempty"`
	Rank        string   `json:"rank,omitempty"`
	PreferNodes []string `json:"prefer_nodes,omitempty"`
	PreferRacks []string `json:"prefer_racks,omitempty"`
}

// RestartAlways has a task run again however it ends, until the job is cancelled.
const RestartAlways = "always"

// RestartOf returns the Restart that gives spec.
func RestartOf(spec *model.Spec) string {
	if spec.Restart {
		return RestartAlways
	}
	return ""
}

// Submitted answers a Submission.
type Submitted struct {
	ID model.JobID `json:"id"`
}

// Draft is a checked Submission in the scheduler's terms.
type Draft struct {
	Job                 *model.Job
	Script, Environment []byte
	// Lines has yet to be stored. Holders are the nodes that have all of the job's objects.
	Lines   []byte `msgpack:"-"`
	Holders []model.NodeID
}

// Draft checks the submission against every limit that does not depend on the cluster.
func (s *Submission) Draft() (Draft, error) {
	job := &model.Job{
		Asks: []model.Ask{{Pending: model.OneTask(1), PreferNodes: s.PreferNodes, PreferRacks: s.PreferRacks}},
		Spec: model.Spec{
			Name: s.Name, Command: s.Command, Workdir: s.Workdir, Output: s.Output, Error: s.Error,
			Umask: *cmp.Or(s.Umask, new(uint32(0o077))), Priority: s.Priority, NoRequeue: s.NoRequeue, WaitForNodes: s.WaitForNodes,
			Queue: strings.ToLower(s.Queue), Preemptible: s.Preemptible, Restart: strings.EqualFold(s.Restart, RestartAlways),
			Require: strings.TrimSpace(s.Require), Rank: strings.TrimSpace(s.Rank),
		},
	}
	if s.Hold {
		job.Held = "it was submitted with --hold"
	}
	var shapeErr, timeErr, arrayErr error
	job.Asks[0].Shape, shapeErr = s.shape()
	if s.Time != "" {
		job.Spec.TimeLimit, timeErr = model.ParseDuration(s.Time)
	}
	if array := s.array(); array != "" {
		job.Spec.Array, job.AtOnce, arrayErr = model.ParseArray(array)
		job.Asks[0].Pending = job.Spec.Array
	}
	environment, environmentErr := s.environment()
	if err := cmp.Or(shapeErr, timeErr, arrayErr, environmentErr, s.checkProgram(), s.checkPaths(), s.checkTerms(), model.CheckText("the name", s.Name)); err != nil {
		return Draft{}, err
	}
	lines, linesErr := s.addLines(&job.Spec)
	if err := cmp.Or(linesErr, s.addInputs(&job.Spec), s.addOrder(&job.Spec), s.makeGang(job), s.setStdin(&job.Spec), s.addManner(&job.Spec)); err != nil {
		return Draft{}, err
	}
	environment, err := s.makeImage(job, environment)
	if err != nil {
		return Draft{}, err
	}
	if s.External {
		job.App, job.Asks[0].Pending, job.Spec.Name = &model.App{External: true}, nil, cmp.Or(s.Name, "app")
	} else if s.App {
		job.App = &model.App{LastTask: model.MasterTask}
	}
	if job.Spec.Name == "" {
		if job.Spec.Name = path.Base(s.Command[0]); model.CheckText("", job.Spec.Name) != nil {
			job.Spec.Name = "job"
		}
	}
	return Draft{Job: job, Script: s.Script, Environment: environment, Lines: lines}, nil
}

func (s *Submission) shape() (shape model.Resources, err error) {
	if shape.CPU, err = model.MilliOf(*cmp.Or(s.CPUs, new(1.0))); err != nil {
		return shape, fmt.Errorf("cpus: %w", err)
	}
	if s.Memory != "" {
		if shape.Memory, err = model.ParseBytes(s.Memory); err != nil {
			return shape, err
		}
		if shape.Memory < model.MinMemory {
			return shape, model.Errorf(model.Invalid, "memory of %s is too little to start a process; the least is %s", shape.Memory, model.MinMemory)
		}
	}
	if len(s.Resources) > model.MaxNamed {
		return shape, model.Errorf(model.TooLarge, "a job may name at most %d resources", model.MaxNamed)
	}
	shape.Named = map[string]model.Milli{}
	for given, amount := range s.Resources {
		name, err := model.ResourceName(given)
		if err != nil {
			return shape, err
		}
		if shape.Named[name], err = model.MilliOf(amount); err != nil {
			return shape, fmt.Errorf("resource %s: %w", name, err)
		}
	}
	return shape, nil
}

func (s *Submission) checkTerms() (err error) {
	always := strings.EqualFold(s.Restart, RestartAlways)
	switch {
	case s.Restart != "" && !always && !strings.EqualFold(s.Restart, "never"):
		return model.Errorf(model.Invalid, "restart is always or never, not %.40q", s.Restart)
	case always && s.NoRequeue:
		return model.Errorf(model.Invalid, "--restart always and --no-requeue exclude each other")
	case s.App && (always || s.array() != ""):
		return model.Errorf(model.Invalid, "--app excludes --array, --each-line and --restart always: it has one master, which is restarted when it dies")
	case len(s.PreferNodes)+len(s.PreferRacks) > model.MaxNamed:
		return model.Errorf(model.TooLarge, "a job may prefer at most %d nodes and racks", model.MaxNamed)
	case s.Queue != "":
		err = model.CheckIdentifier("the queue", s.Queue)
	}
	for _, name := range slices.Concat(s.PreferNodes, s.PreferRacks) {
		err = cmp.Or(err, model.CheckIdentifier("the preferred node or rack", name))
	}
	return cmp.Or(err, checkString("the requirement", s.Require, model.MaxExpression), checkString("the rank", s.Rank, model.MaxExpression))
}

// checkString accepts what JSON carries unchanged and exec takes.
func checkString(what, text string, limit model.Bytes) error {
	if model.Bytes(len(text)) > limit {
		return model.Errorf(model.TooLarge, "%s has %d bytes; the limit is %d", what, len(text), limit)
	}
	if !utf8.ValidString(text) || strings.Contains(text, "\x00") {
		return model.Errorf(model.Invalid, "%s must be UTF-8 text without NUL bytes", what)
	}
	return nil
}

func (s *Submission) checkProgram() error {
	switch {
	case s.Image != "" && len(s.Command)+len(s.Script) == 0 && !s.External: // the image has one
	case !s.External:
		return s.checkCommand()
	case !s.App:
		return model.Errorf(model.Invalid, "external is for the master of an application, and needs app")
	case len(s.Command)+len(s.Script)+len(s.Resources)+len(s.PreferNodes)+len(s.PreferRacks) > 0 || s.Memory != "" || *cmp.Or(s.CPUs, new(1.0)) != 1:
		return model.Errorf(model.Invalid, "a master outside the cluster has no command, size or preferences; its asks and launches give those")
	}
	return nil
}

func (s *Submission) checkCommand() error {
	if len(s.Command) == 0 || s.Command[0] == "" {
		return model.Errorf(model.Invalid, "there is no command to run")
	}
	if model.Bytes(len(s.Script)) > model.MaxScript {
		return model.Errorf(model.TooLarge, "the script is larger than the limit of %s; keep its data in a file of its own", model.MaxScript)
	}
	var size model.Bytes
	for i, word := range s.Command {
		if err := checkString(fmt.Sprintf("word %d of the command", i+1), word, model.MaxString); err != nil {
			return err
		}
		if size += model.Bytes(len(word)) + 1; size > model.MaxCommand {
			return model.Errorf(model.TooLarge, "the command is longer than the limit of %s; put its arguments in a file", model.MaxCommand)
		}
	}
	return nil
}

func (s *Submission) checkPaths() error {
	if s.Workdir != "" && !path.IsAbs(s.Workdir) {
		return model.Errorf(model.Invalid, "the workdir %q must be an absolute path", s.Workdir)
	}
	return cmp.Or(checkString("the workdir", s.Workdir, model.MaxPathBytes), checkPattern("output", s.Output), checkPattern("error", s.Error))
}

func checkPattern(what, pattern string) error {
	if pattern == "" {
		return nil
	}
	if err := checkString("the "+what+" path", pattern, model.MaxPathBytes); err != nil {
		return err
	}
	if err := checkFields("the "+what+" path", pattern, pathFields); err != nil {
		return err
	}
	for _, own := range []string{"/dev/std", "/dev/fd/", "/dev/tty", "/proc/self/"} {
		if strings.HasPrefix(path.Clean(pattern), own) {
			return model.Errorf(model.Invalid, "the %s path %s is not a file on the node; leave it out to get the stream from `covey run` or `covey logs`", what, pattern)
		}
	}
	return nil
}

// NotInherited is a variable that names others, which covey set for one job alone. A submission that has it loses them all.
const NotInherited = "_COVEY_OWN"

// environment is sorted, so that equal ones are stored once.
func (s *Submission) environment() ([]byte, error) {
	var block []byte
	dropped := map[string]bool{NotInherited: true}
	for name := range strings.FieldsSeq(s.Env[NotInherited]) {
		dropped[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if dropped[name] {
			continue
		}
		if name == "" || strings.Contains(name, "=") {
			return nil, model.Errorf(model.Invalid, "%.80q is not the name of a variable", name)
		}
		entry := name + "=" + s.Env[name]
		if checkString("", entry, model.MaxString) != nil {
			return nil, fmt.Errorf("%w; unset it, or choose variables with --export", checkString(fmt.Sprintf("the variable %.80q", name), entry, model.MaxString))
		}
		if block = append(append(block, entry...), 0); model.Bytes(len(block)) > model.MaxEnvironment {
			return nil, model.Errorf(model.TooLarge, "the environment is larger than the limit of %s; choose variables with --export", model.MaxEnvironment)
		}
	}
	return block, nil
}
