package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func qsub(call *kit.Call) error {
	options, operands, err := splitOptions(submitOptions(), call.Args)
	if err != nil {
		return usage(call, submitOptions(), "[options] [script [argument...]]", codeUnknownOption, err)
	}
	o, err := originOf(call)
	if err != nil {
		return err
	}
	r, command, script, err := readRequest(call, o, line{options: options}, operands)
	if err != nil {
		return err
	}
	if r.pty != nil && *r.pty {
		return errors.New("-pty y is for qrsh, since the terminal is that of the command that waits")
	}
	job, err := r.submission(call, o, command, script, true)
	if err != nil {
		return rejected(err)
	}
	interrupted, stop := r.catchInterrupts(call.Context)
	defer stop()
	id, err := r.submit(call, job)
	if err != nil {
		return rejected(err)
	}
	kind, number := "job", fmt.Sprint(id)
	if r.array != nil {
		kind, number = "job-array", fmt.Sprint(id, ".", r.array)
	}
	if r.terse {
		_, err = fmt.Println(number)
	} else {
		_, err = fmt.Printf("Your %s %s (\"%s\") has been submitted\n", kind, number, job.Name)
	}
	if err != nil {
		return fmt.Errorf("job %d is submitted, but that cannot be printed: %w", id, err)
	}
	return r.await(interrupted, call, id)
}

// rejected has the words that clients look for.
func rejected(err error) error { return kit.Fail(1, "Unable to run job: %v\nExiting.", err) }

// readRequest applies the files of defaults, the script's lines and the command line, in that order.
func readRequest(call *kit.Call, o origin, own line, operands []string) (r request, command []string, script []byte, err error) {
	defaults, err := readDefaults(call, o.Home)
	if err != nil {
		return r, nil, nil, err
	}
	r, command = newRequest(), operands
	if err := r.apply(call, slices.Concat(defaults, []source{{own}})...); err != nil { // which say whether there is a script, and what marks its lines
		return r, nil, nil, err
	}
	warnOfRepeats(source{own})
	if r.binary {
		if len(command) == 0 || strings.TrimSpace(command[0]) == "" {
			return r, nil, nil, kit.Fail(codeUnknownOption, "qsub: -b y needs a command")
		}
		r.name = cmp.Or(r.name, nameOf(command[0]))
		return r, command, nil, nil
	}
	file := kit.Stdin
	if len(command) == 0 || command[0] == kit.Stdin {
		command = append([]string{stdinName}, command[min(1, len(command)):]...)
	} else {
		file = command[0]
	}
	read, err := call.Script(file)
	if err != nil {
		return r, nil, nil, kit.Fail(codeUnreadable, "Unable to read script file because of error: %v", err)
	}
	directives, err := readDirectives(call, file, read, r.prefix)
	if err != nil {
		return r, nil, nil, err
	}
	if len(read.Directives) > 0 {
		return r, nil, nil, fmt.Errorf("line %d is a #COVEY line, which only `covey submit` follows", read.Directives[0].Line)
	}
	warnOfRepeats(directives)
	r = newRequest()
	err = r.apply(call, slices.Concat(defaults, []source{directives, {own}})...)
	if r.name = cmp.Or(r.name, path.Base(command[0])); r.binary && file != kit.Stdin { // by a line of its own
		return r, command, nil, err
	}
	return r, command, read.Text, err
}

// nameOf returns the program in the first word of a command, which may be a whole line for the shell.
func nameOf(command string) string {
	return path.Base(strings.Fields(strings.ReplaceAll(command, ";", " ") + " job")[0])
}

// submit also queues a job that no node could run, as Grid Engine does, but says so.
func (r *request) submit(call *kit.Call, job *api.Submission) (model.JobID, error) {
	id, err := call.Client.Submit(call.Context, job)
	if model.CodeOf(err) != model.Conflict {
		return id, err
	}
	why, _, _ := strings.Cut(err.Error(), " (--wait-for-nodes")
	if r.validation == "e" || r.now {
		return 0, fmt.Errorf("error: no suitable queues: %s", why)
	}
	job.WaitForNodes = true
	if id, err = call.Client.Submit(call.Context, job); err == nil {
		call.Sayf("warning: no suitable queues, so it waits for other nodes: %s", why)
	}
	return id, err
}
