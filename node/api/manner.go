package api

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/sched/model"
)

// Manner changes how tasks are started, stopped and judged, for programs that expect the ways of another scheduler.
type Manner struct {
	// Interpreter is a command that is given the script's path and arguments, in place of its #! line.
	Interpreter []string `json:"interpreter,omitempty"`
	// Variables are set for each task, with these filled in: {job}, {task}, {name} and {node}; {slots} and {nodes}, which count the task's;
	// {restarted}, which is 0 or 1; and the paths {script}, {tmpdir}, {output} and {error}. {{ gives a brace.
	Variables map[string]string `json:"variables,omitempty"`
	HostFiles []HostFile        `json:"host_files,omitempty"`
	// StdinFile is a file on the node that is the standard input, with fields as in Output.
	StdinFile string `json:"stdin_file,omitempty"`
	// Overwrite has the first attempt of a task empty the files of Output and Error, and not append to them.
	Overwrite bool `json:"overwrite,omitempty"`
	// StopSignal, such as USR2 or KILL, replaces TERM.
	StopSignal string   `json:"stop_signal,omitempty"`
	Warning    *Warning `json:"warning,omitempty"`
	// CPUTime is like 2h, and bounds what a task uses on each of its nodes.
	CPUTime string `json:"cpu_time,omitempty"`
	// SoftMemory books the memory without enforcing it.
	SoftMemory bool `json:"soft_memory,omitempty"`
	// A task that exits with RequeueCode runs again after a second, even with NoRequeue. One that exits with HoldCode, or then
	// cannot start, waits to run again until the job is released.
	RequeueCode int `json:"requeue_code,omitempty"`
	HoldCode    int `json:"hold_code,omitempty"`
}

// HostFile is a file that lists a task's nodes, the first one first.
type HostFile struct {
	// Variable gets its path.
	Variable string `json:"variable"`
	// Line is written for each node, or with PerSlot for each slot, with {node} and that node's {slots} filled in.
	Line    string `json:"line"`
	PerSlot bool   `json:"per_slot,omitempty"`
}

// Warning is a signal that a task gets once it has run for a time.
type Warning struct {
	// After is like 55m, and Signal like USR1.
	After  string `json:"after"`
	Signal string `json:"signal"`
	// FirstOnly spares all processes but the first. It is not for parallel jobs.
	FirstOnly bool `json:"first_only,omitempty"`
}

// Literal returns text as a path or a variable's template must have it, for nothing in it to be filled in.
func Literal(text string) string { return strings.ReplaceAll(text, "{", "{{") }

// Signals are those that a Manner may name.
var Signals = []string{"HUP", "INT", "QUIT", "KILL", "USR1", "USR2", "ALRM", "TERM", "URG", "XCPU"}

const (
	maxMannerBytes = 32 * model.KiB
	maxHostFiles   = 8
	maxTagBytes    = 8 * model.KiB
)

func parseSignal(given string) (string, error) {
	name := strings.TrimPrefix(strings.ToUpper(given), "SIG")
	if !slices.Contains(Signals, name) {
		return "", model.Errorf(model.Invalid, "the signal %.40q is not one of %s", given, strings.Join(Signals, ", "))
	}
	return "SIG" + name, nil
}

func checkVariable(name string) error {
	if name == "" || strings.Contains(name, "=") || strings.HasPrefix(name, "COVEY_") || name == "PATH" || name == "PWD" || name == "TMPDIR" {
		return model.Errorf(model.Invalid, "%.80q is not the name of a variable that a job may set", name)
	}
	return nil
}

// addManner also gives spec its tags and its earliest start.
func (s *Submission) addManner(spec *model.Spec) (err error) {
	if spec.Tags = s.Tags; len(s.Tags) > 0 {
		err = checkString("the tags", joinPairs(s.Tags), maxTagBytes)
	}
	if s.Begin.After(time.Now().AddDate(100, 0, 0)) || !s.Begin.IsZero() && s.External {
		return model.Errorf(model.Invalid, "a job must begin within 100 years, and one whose master is outside the cluster at once")
	} else if s.Begin.After(time.Unix(0, 0)) {
		spec.Begin = model.TimeOf(s.Begin)
	}
	if s.Manner == nil {
		return err
	}
	var mannerErr error
	spec.Manner, mannerErr = s.Manner.parse()
	switch m := s.Manner; {
	case m.Interpreter != nil && s.Script == nil:
		return model.Errorf(model.Invalid, "an interpreter needs a script")
	case m.StdinFile != "" && s.Stdin != "", s.App && m.RequeueCode+m.HoldCode != 0:
		return model.Errorf(model.Invalid, "stdin_file excludes stdin, and an application has no requeue_code or hold_code")
	case m.Warning != nil && m.Warning.FirstOnly && s.Slots != "":
		return model.Errorf(model.Invalid, "a parallel job's warning goes to all of its processes")
	}
	return cmp.Or(err, mannerErr)
}

func joinPairs(pairs map[string]string) (text string) {
	var all strings.Builder
	for name, value := range pairs {
		all.WriteString(name + "=" + value + " ")
	}
	return all.String()
}

func (m *Manner) parse() (*model.Manner, error) {
	parsed := &model.Manner{
		Interpreter: m.Interpreter, Variables: m.Variables, StdinFile: m.StdinFile, Overwrite: m.Overwrite,
		SoftMemory: m.SoftMemory, RequeueCode: m.RequeueCode, HoldCode: m.HoldCode,
	}
	if len(m.HostFiles) > maxHostFiles || min(m.RequeueCode, m.HoldCode) < 0 || max(m.RequeueCode, m.HoldCode) > 255 || len(m.Interpreter) > 0 && m.Interpreter[0] == "" {
		return nil, model.Errorf(model.Invalid, "a job may have %d host files, exit codes from 1 to 255, and an interpreter with a name", maxHostFiles)
	}
	faults, text := []error{checkPattern("input", m.StdinFile)}, strings.Join(m.Interpreter, " ")+joinPairs(m.Variables)
	for name, template := range m.Variables {
		faults = append(faults, checkVariable(name), checkFields("the variable "+name, template, variableFields))
	}
	for _, file := range m.HostFiles {
		parsed.HostFiles, text = append(parsed.HostFiles, model.HostFile(file)), text+file.Variable
		faults = append(faults, checkVariable(file.Variable), checkString("a host file's line", file.Line, 256), checkFields("a host file's line", file.Line, []string{"{node}", "{slots}"}))
	}
	var stopErr, cpuErr, afterErr, signalErr error
	if m.StopSignal != "" {
		parsed.StopSignal, stopErr = parseSignal(m.StopSignal)
	}
	if m.CPUTime != "" {
		parsed.CPUTime, cpuErr = model.ParseDuration(m.CPUTime)
	}
	if m.Warning != nil {
		parsed.Warning = &model.Warning{FirstOnly: m.Warning.FirstOnly}
		parsed.Warning.After, afterErr = model.ParseDuration(m.Warning.After)
		parsed.Warning.Signal, signalErr = parseSignal(m.Warning.Signal)
	}
	return parsed, cmp.Or(append(faults, stopErr, cpuErr, afterErr, signalErr, checkString("the interpreter and variables", text, maxMannerBytes))...)
}

var (
	pathFields     = []string{"{job}", "{task}", "{name}", "{node}"}
	variableFields = append(slices.Clip(pathFields), "{slots}", "{nodes}", "{restarted}", "{script}", "{tmpdir}", "{output}", "{error}")
)

// checkFields refuses a word in braces that would not be filled in.
func checkFields(what, template string, fields []string) error {
	for rest := strings.ReplaceAll(template, "{{", " "); strings.Contains(rest, "{"); {
		rest = rest[strings.Index(rest, "{")+1:]
		word, _, closed := strings.Cut(rest, "}")
		if field := "{" + word + "}"; closed && (word == "" || model.CheckIdentifier("", word) == nil) && !slices.Contains(fields, field) {
			return model.Errorf(model.Invalid, "%s has %s, but only %s are filled in%s", what, field, strings.Join(fields, ", "), model.Suggest(field, fields))
		}
	}
	return nil
}
