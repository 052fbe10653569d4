package gridengine

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// translate reads a script's lines for `covey submit` and `covey run`.
func translate(call *kit.Call, read *script.Script) (t cli.Translation, err error) {
	own := *read
	own.Text = nil
	for line := range bytes.Lines(read.Text) {
		if !isDirective(line) {
			line = []byte("\n")
		}
		own.Text = append(own.Text, line...)
	}
	r := newRequest()
	r.rerun = true
	lines, err := readDirectives(call, call.Args[0], &own, directivePrefix)
	if err == nil {
		err = r.apply(call, lines)
	}
	o, originErr := originOf(call)
	if err := cmp.Or(err, originErr); err != nil {
		return t, err
	}
	if r.now || r.pty != nil && *r.pty {
		return t, errors.New("a #$ line has -now y or -pty y, which only qsub and qrsh follow")
	} else if r.sync {
		call.NoEffect("-sync y", "`covey run` waits for a job, and `covey submit` does not")
	}
	job, p, err := r.terms(call)
	if err != nil {
		return t, err
	}
	var folderErr, shellErr error
	job.Workdir, folderErr = o.folder(cmp.Or(r.workdir, "."))
	if r.shell != "" {
		job.Manner.Interpreter, shellErr = r.interpreter()
	} else if p.ulimits != nil {
		job.Manner.Interpreter = model.InterpreterOf(read.Text)
	}
	job.Manner.Interpreter, job.NoRequeue = withLimits(p.ulimits, job.Manner.Interpreter), !r.rerun
	if r.passVariables(job); cmp.Or(folderErr, shellErr) == nil {
		err = r.streams(o, job, false)
	}
	if r.workdir == "" {
		job.Workdir = ""
	}
	return cli.Translation{Job: *job, Finish: func(final *api.Submission) error {
		r.finish(final, job, p)
		return nil
	}}, cmp.Or(folderErr, shellErr, err)
}

// finish describes the job as flags have left it, which may be otherwise than the lines had asked.
func (r *request) finish(job, asked *api.Submission, p placed) {
	array := r.array
	if job.Array != asked.Array {
		array, _ = arrayOf(job.Array)
	}
	if array == nil && len(job.EachLine) > 0 {
		array = &taskRange{First: 1, Last: model.Task(len(job.EachLine)), Step: 1}
	}
	if job.Queue != asked.Queue {
		p.queue = shownQueue(job.Queue)
	}
	if job.Manner = cmp.Or(job.Manner, &api.Manner{}); job.Env == nil {
		job.Env = map[string]string{}
	}
	job.Manner.SoftMemory = job.Manner.SoftMemory && job.Memory == asked.Memory
	p.environment = cmp.Or(p.environment, job.PE, "mpi")
	if describe(job, p, r.account, array); job.Slots == "" && job.CPUs != nil {
		job.Manner.Variables["NSLOTS"] = fmt.Sprint(math.Ceil(*job.CPUs))
	}
	if job.Slots == "" { // those of the job that submits it
		job.Env = without(job.Env, func(name string) bool { return name == "PE" || name == "PE_HOSTFILE" })
	}
}
