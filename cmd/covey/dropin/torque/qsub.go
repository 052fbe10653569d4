package torque

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func qsub(c *kit.Call) error {
	r, body, name, err := readCall(c)
	if err != nil {
		return err
	}
	job, err := r.submission(body, name)
	if err != nil {
		return err
	}
	if r.interactive {
		code, err := cli.Run(c.Context, c.Client, job, cli.IsTerminal(os.Stdin), false)
		return cmp.Or(err, kit.Fail(code, ""))
	}
	interrupts := make(chan os.Signal, 1)
	if r.block {
		signal.Notify(interrupts, syscall.SIGINT, syscall.SIGTERM)
	}
	id, err := c.Client.Submit(c.Context, job)
	if err == nil && !r.quiet {
		_, err = fmt.Println(jobID(id, job.Array != ""))
	}
	if err != nil || !r.block {
		return err
	}
	return await(c, id, interrupts)
}

// readCall reads the directives and then the options. It returns what the job is to run, and the name of that.
func readCall(c *kit.Call) (r *request, body *script.Script, name string, err error) {
	args, command := c.Args, []string(nil)
	if at := slices.Index(args, "--"); at >= 0 {
		args, command = args[:at], args[at+1:]
	}
	if err := refuseForeign(args); err != nil {
		return nil, nil, "", wrongCall(c, err)
	}
	given, operands, err := split(c, submitOptions(), "[OPTION...] [SCRIPT | -- COMMAND [ARG...]]", args)
	if err != nil {
		return nil, nil, "", err
	}
	// The options alone say which script is read, and how.
	options := newRequest(c)
	options.prefix = cmp.Or(os.Getenv("PBS_DPREFIX"), prefix)
	err = wrongCall(c, kit.Apply(c, options, given))
	r, name = newRequest(c), "STDIN"
	switch {
	case err != nil:
	case options.runsCommand && (!options.interactive || len(operands)+len(command) == 0):
		err = wrongCall(c, errors.New("-x needs -I and a command"))
	case options.runsCommand && len(operands) > 0:
		body = commandScript(strings.Join(append(operands, command...), " "))
	case len(operands) > 1 || len(operands) == 1 && len(command) > 0:
		err = wrongCall(c, errors.New("a job has one script, whose arguments go in -F"))
	case len(command) > 0:
		body = commandScript("exec " + shellquote.Join(command...))
	case len(operands) > 0 || !options.interactive:
		path := append(operands, kit.Stdin)[0]
		if path != kit.Stdin {
			name = filepath.Base(path)
		}
		if body, err = c.Script(path); err == nil {
			err = model.In(name, r.readDirectives(body, options.prefix))
		}
	}
	if err == nil {
		err = kit.Apply(c, r, given)
	}
	if r.interactive && !r.runsCommand && len(command) == 0 { // a script is then only read for its directives
		body = commandScript(`exec "$SHELL" -i`)
	}
	return r, body, name, err
}

func commandScript(line string) *script.Script {
	return &script.Script{Text: []byte(line + "\n"), FirstLine: 1}
}

// submission is the job with Torque's defaults: a login shell in the home folder, few variables, and output in files.
func (r *request) submission(body *script.Script, name string) (*api.Submission, error) {
	d, err := r.draft()
	if err != nil {
		return nil, err
	}
	job := r.job
	job.Script, job.Env, job.Umask = body.Text, r.inherited(), cmp.Or(job.Umask, cli.OwnUmask())
	if job.Env["SHELL"] = cmp.Or(r.shell, d.from.Shell); !d.from.remote {
		job.Env["HOME"] = cmp.Or(job.Env["HOME"], d.from.Home)
	}
	var commandErr, homeErr, streamErr, shellErr error
	job.Command, commandErr = r.command(name)
	if job.Workdir == "" {
		job.Workdir, homeErr = d.from.inHome("", "a job without -d")
	}
	switch {
	case !r.interactive:
		job.Output, job.Error, streamErr = d.streams(true)
	case job.Array != "":
		return nil, errors.New("an array cannot be interactive")
	default:
		job.NoRequeue = true
	}
	variablesErr := d.addVariables(&job)
	job.Manner.Overwrite = !r.subjobs // which may share one file
	job.Manner.Interpreter, shellErr = loginShell(&job, r.interpreter(body))
	return &job, cmp.Or(commandErr, homeErr, streamErr, variablesErr, shellErr)
}

// await ends as the job does. An interrupt deletes the job, as in PBS Pro.
func await(c *kit.Call, id model.JobID, interrupts chan os.Signal) error {
	go func() {
		<-interrupts
		signal.Stop(interrupts)
		if _, err := c.Client.Cancel(c.Context, api.Target{Job: id}); err != nil {
			c.Sayf("%v", err)
		}
	}()
	job, err := c.Client.Wait(c.Context, id, 0, nil)
	if err != nil || job.State == model.Succeeded {
		return err
	}
	return kit.Fail(*job.ExitCode, "qsub: job %s did not succeed: %s", jobID(id, job.Array != ""), job.Reason)
}
