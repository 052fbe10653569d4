package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/gang"
)

func shellOptions() kit.Table[request] {
	table := slices.Clone(submitOptions())
	for _, name := range []string{"-t", "-tc", "-hold_jid_ad", "-i", "-sync", "-terse"} {
		option := table.Find(name)
		option.Set, option.Refused = nil, "it is for qsub"
	}
	return append(table, kit.Table[request]{
		{Name: "-inherit", About: "run on a host of the parallel job that calls it", Set: kit.Flag(func(r *request) *bool { return &r.inherit })},
		{Name: "-noshell", About: "start the command without a shell", Set: kit.Flag(func(r *request) *bool { return &r.noShell })},
		{Name: "-nostdin", About: "leave the standard input alone", Set: kit.Flag(func(r *request) *bool { return &r.noStdin })},
		{Name: "-verbose", About: "accepted: it says why it waits anyway", Set: kit.Accepted[request]},
	}...)
}

func qrsh(call *kit.Call) error {
	table := shellOptions()
	options, words, err := splitOptions(table, append([]string{"-b", "y"}, call.Args...))
	if err != nil {
		return usage(call, table, "[options] [command] | -inherit [options] HOST command", 1, err)
	}
	o, err := originOf(call)
	if err != nil {
		return err
	} else if o.remote {
		o.Shell = queueShell
	}
	if slices.ContainsFunc(options, func(option kit.Given[request]) bool { return option.Name == "-inherit" }) {
		return runInJob(call, o, options, words)
	}
	interactive := len(words) == 0
	if interactive {
		words = []string{"exec", shellquote.Join(o.Shell)} // after the profile has been read
	}
	r, command, script, err := readRequest(call, o, line{options: options}, words)
	if err != nil {
		return err
	} else if r.now {
		return errors.New("-now y is not supported: qrsh waits until there is room, or until it is interrupted")
	}
	if r.shell = cmp.Or(r.shell, o.Shell); interactive && r.name == words[0] {
		r.name = "QRLOGIN"
	}
	if r.merge && r.output == "" {
		os.Stderr = os.Stdout
	}
	job, err := r.submission(call, o, command, script, false)
	if err != nil {
		return rejected(err)
	}
	code, err := cli.Run(call.Context, call.Client, job, *cmp.Or(r.pty, new(interactive && cli.IsTerminal(os.Stdin))), r.noStdin)
	return cmp.Or(err, kit.Fail(code, ""))
}

// runInJob joins the words for the user's shell on one of the job's hosts, as rsh does.
func runInJob(call *kit.Call, o origin, options []kit.Given[request], words []string) error {
	r := newRequest()
	for _, option := range options {
		if !slices.Contains([]string{"-inherit", "-nostdin", "-noshell", "-verbose", "-V", "-v", "-cwd", "-wd", "-b", "-now", "-display"}, option.Name) {
			return fmt.Errorf("%s is not supported with -inherit, since the job has its resources already", option.Name)
		}
	}
	if err := kit.Apply(call, &r, options); err != nil {
		return err
	} else if len(words) < 2 {
		return errors.New("-inherit needs a host and a command")
	}
	hosts, err := gang.Hosts()
	if err != nil {
		return fmt.Errorf("-inherit works only in a job with -pe: %w", err)
	}
	at := slices.IndexFunc(hosts, func(h gang.Host) bool { return h.Name == words[0] })
	if at < 0 {
		at = slices.IndexFunc(hosts, func(h gang.Host) bool { return kit.NamesNode(words[0], h.Name) })
	}
	if at < 0 {
		return kit.Fail(1, "error: executing task of job %s failed: it has no slot on host %.80q", os.Getenv("COVEY_JOB"), words[0])
	}
	command := words[1:]
	if !r.noShell {
		command = []string{o.Shell, "-c", strings.Join(command, " ")}
	}
	launch := gang.Launch{
		Command:     append([]string{"/bin/sh", "-c", `export HOSTNAME="$COVEY_NODE" TMP="$TMPDIR"; exec "$@"`, "sh"}, command...),
		Environment: r.taskVariables(), Isolated: !r.allVariables, Input: !r.noStdin,
		Dir: os.Getenv("SGE_CWD_PATH"), Copies: []gang.Copies{{Node: hosts[at].Name, Count: 1}},
	}
	if r.workdir != "" {
		if launch.Dir, err = o.folder(r.workdir); err != nil {
			return err
		}
	}
	ends, err := launch.Run()
	switch {
	case err != nil:
		return err
	case len(ends) == 0:
		return fmt.Errorf("%s did not say how the command has ended", hosts[at].Name)
	case ends[0].Failure != nil:
		return kit.Fail(max(ends[0].Code, 1), "qrsh: %v", ends[0].Failure)
	}
	return kit.Fail(ends[0].Code, "")
}

// taskVariables are those that a task gets even without -V: the job's own, and those of -v.
func (r *request) taskVariables() (entries []string) {
	own := append(strings.Fields("ARC ENVIRONMENT JOB_ID JOB_SCRIPT NHOSTS NQUEUES NSLOTS PATH QUEUE REQNAME REQUEST RESTARTED SHELL TZ"), ownOfJob...)
	variables := without(cli.OwnVariables(), func(name string) bool { return !strings.HasPrefix(name, "SGE_") && !slices.Contains(own, name) })
	variables["JOB_NAME"] = "petask"
	maps.Copy(variables, r.variables)
	for name, value := range variables {
		entries = append(entries, name+"="+value)
	}
	return entries
}
