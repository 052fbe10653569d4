package torque

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// request is what a script's directives, and then the command line, ask for.
type request struct {
	call *kit.Call
	// job has what needs no further thought.
	job       api.Submission
	resources map[string]string
	// attributes are only shown again, and are by their names in qstat -f.
	attributes map[string]string

	destination, project     string
	output, errors           string
	join, keep               string
	initDir, workDir         string
	shell, arguments, prefix string
	// subjobs is set if the array is PBS Pro's, which names things differently.
	subjobs                                 bool
	exportAll, quiet, block                 bool
	interactive, runsCommand, wantsOwnNodes bool
}

func newRequest(c *kit.Call) *request {
	return &request{call: c, job: api.Submission{Env: map[string]string{}}, resources: map[string]string{}, attributes: map[string]string{}}
}

const noCheckpoints = "covey takes no checkpoints"

var submitOptions = sync.OnceValue(func() kit.Table[request] {
	return kit.Table[request]{
		{Name: "-a", Values: "[[[[CC]YY]MM]DD]hhmm[.SS]", About: "the earliest start", Set: (*request).setBegin},
		{Name: "-A", Values: "ACCOUNT", About: "shown by qstat -f", Set: func(r *request, v []string) error { r.attributes["Account_Name"] = v[0]; return nil }},
		{Name: "-b", Values: "SECONDS", About: "no effect", Set: (*request).setPatience},
		{Name: "-c", Values: "WHEN", About: "no effect: " + noCheckpoints, Set: noEffectUnless("-c", noCheckpoints, "n", "none")},
		{Name: "-C", Values: "PREFIX", About: "marks directives in place of " + prefix, Set: text(func(r *request) *string { return &r.prefix })},
		{Name: "-d", Values: "FOLDER", About: "where the job starts", Set: text(func(r *request) *string { return &r.initDir })},
		{Name: "-D", Values: "FOLDER", Refused: "a job has the root folder of its node"},
		{Name: "-e", Values: "[HOST:]PATH", About: "the file or folder for standard error", Set: text(func(r *request) *string { return &r.errors })},
		{Name: "-f", NoEffect: "a job that loses a node is run again as a whole"},
		{Name: "-F", Values: "ARGUMENTS", About: "for the script", Set: text(func(r *request) *string { return &r.arguments })},
		{Name: "-h", About: "hold the job", Set: kit.Flag(func(r *request) *bool { return &r.job.Hold })},
		{Name: "-i", Values: "COUNT", About: "no effect: all of an array's tasks are queued", Set: (*request).setIdleLimit},
		{Name: "-I", About: "run a shell on this terminal", Set: kit.Flag(func(r *request) *bool { return &r.interactive })},
		{Name: "-j", Values: "oe|eo|n", About: "merge the streams into the first one's file", Set: (*request).setJoin},
		{Name: "-J", Values: "FIRST-LAST[:STEP][%LIMIT]", About: "an array, as in PBS Pro", Set: setArray(true)},
		{Name: "-k", Values: "o|e|oe|n", About: "write those streams in the home folder", Set: (*request).setKeep},
		{Name: "-K", Values: "SECONDS", NoEffect: "the cluster's grace is the time between SIGTERM and SIGKILL"},
		{Name: "-l", Values: "NAME=VALUE,...", About: "resources", Set: (*request).addResources},
		{Name: "-L", Values: "REQUEST", Refused: "covey does not place by socket or core; use -l nodes=N:ppn=M"},
		{Name: "-m", Values: "EVENTS", About: "no effect: " + kit.NoMail, Set: noEffectUnless("-m", kit.NoMail, "n", "p")},
		{Name: "-M", Values: "ADDRESSES", NoEffect: kit.NoMail},
		{Name: "-n", About: "share no node with other jobs", Set: kit.Flag(func(r *request) *bool { return &r.wantsOwnNodes })},
		{Name: "-N", Values: "NAME", About: "the job's name", Set: text(func(r *request) *string { return &r.job.Name })},
		{Name: "-o", Values: "[HOST:]PATH", About: "the file or folder for standard output", Set: text(func(r *request) *string { return &r.output })},
		{Name: "-p", Values: "PRIORITY", About: "from -1024 to 1023, among your own jobs", Set: (*request).setPriority},
		{Name: "-P", Values: "PROJECT", About: "as in PBS Pro", Set: text(func(r *request) *string { return &r.project })},
		{Name: "-q", Values: "QUEUE[@SERVER]", About: "the queue", Set: text(func(r *request) *string { return &r.destination })},
		{Name: "-r", Values: "y|n", About: "whether it may be run again", Set: (*request).setRerun},
		{Name: "-R", Values: "o|e|oe", NoEffect: "output files are never removed"},
		{Name: "-S", Values: "SHELL", About: "in place of your login shell", Set: (*request).setShell},
		{Name: "-t", Values: "INDICES[%LIMIT]", About: "an array, such as 0-9,20%5", Set: setArray(false)},
		{Name: "-T", Values: "NAME", Refused: "a job cannot choose a prologue or an epilogue"},
		{Name: "-u", Values: "USER", About: "only your own name", Set: (*request).checkUser},
		{Name: "-v", Values: "NAME[=VALUE],...", About: "variables for the job", Set: func(r *request, v []string) error { return kit.AddVariables(r.job.Env, v[0]) }},
		{Name: "-V", About: "give it all of your variables", Set: kit.Flag(func(r *request) *bool { return &r.exportAll })},
		{Name: "-w", Values: "FOLDER", About: "PBS_O_WORKDIR, in place of this folder", Set: text(func(r *request) *string { return &r.workDir })},
		{Name: "-W", Values: "NAME=VALUE,...", About: "depend, block, umask, group_list, notes or x", Set: (*request).addAttributes},
		{Name: "-x", About: "with -I, run the operands as a command", Set: kit.Flag(func(r *request) *bool { return &r.runsCommand })},
		{Name: "-X", Refused: "covey does not forward X11"},
		{Name: "-z", About: "do not print the id", Set: kit.Flag(func(r *request) *bool { return &r.quiet })},
	}
})

func noEffectUnless(name, why string, wanted ...string) func(*request, []string) error {
	return func(r *request, values []string) error {
		if !slices.Contains(wanted, values[0]) {
			r.call.NoEffect(name, why)
		}
		return nil
	}
}

// setPatience and setIdleLimit check their values, since Grid Engine's options of those letters do change a job.
func (r *request) setPatience(values []string) error {
	r.call.NoEffect("-b", "qsub waits out an election or a restart by itself")
	_, err := number(values[0], -1<<31, 1<<31-1)
	return err
}

func (r *request) setIdleLimit(values []string) error {
	r.call.NoEffect("-i", "all of an array's tasks are queued")
	_, err := number(values[0], 0, 1<<31-1)
	return err
}

func (r *request) setBegin(values []string) (err error) {
	r.job.Begin, err = kit.ParseDateTime(values[0], time.Now(), true)
	return err
}

func (r *request) setJoin(values []string) error {
	if r.join = values[0]; !slices.Contains([]string{"oe", "eo", "n"}, r.join) {
		return fmt.Errorf("%.40q is not oe, eo or n", r.join)
	}
	return nil
}

// setKeep also knows PBS Pro's d, which has the streams written straight to their files.
func (r *request) setKeep(values []string) error {
	if r.keep = values[0]; r.keep != "n" && strings.Trim(r.keep, "oed") != "" {
		return fmt.Errorf("%.40q is not o, e, oe or n", r.keep)
	} else if strings.Contains(r.keep, "d") {
		r.keep = "n"
	}
	return nil
}

func setArray(subjobs bool) func(*request, []string) error {
	return func(r *request, values []string) error {
		r.job.Array, r.subjobs = values[0], subjobs
		_, _, err := model.ParseArray(values[0])
		return err
	}
}

func (r *request) setPriority(values []string) error {
	priority, err := number(values[0], -1024, 1023)
	r.job.Priority = int32(priority)
	return err
}

func (r *request) setRerun(values []string) error {
	again, err := truth(values[0])
	r.job.NoRequeue = !again
	return err
}

func (r *request) setShell(values []string) error {
	if r.shell = values[0]; strings.ContainsAny(r.shell, "@,") {
		return errors.New("a shell for each host is not supported; name one for all")
	}
	return nil
}

func (r *request) checkUser(values []string) error {
	own, err := kit.OwnAccount()
	for entry := range strings.SplitSeq(values[0], ",") {
		if name, _, _ := strings.Cut(entry, "@"); err == nil && name != own.Name {
			return fmt.Errorf("a job runs as the user who submits it, and so not as %.40q", name)
		}
	}
	return err
}

func (r *request) addResources(values []string) error {
	for _, item := range kit.SplitList(values[0]) {
		name, value, _ := strings.Cut(strings.TrimSpace(item), "=")
		if name != "" {
			r.resources[strings.ToLower(name)] = value
		} else if value != "" {
			return fmt.Errorf("%.80q lacks the name of a resource", item)
		}
	}
	return nil
}
