package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
)

const (
	queueShell  = "/bin/sh"
	defaultPath = "/usr/local/bin:/usr/bin:/bin"
)

// origin is where a job comes from.
type origin struct {
	kit.Account
	remote bool
}

func originOf(call *kit.Call) (origin, error) {
	account, err := kit.OwnAccount()
	return origin{account, call.Client.IsRemote()}, err
}

var errNoHome = errors.New("over COVEY_ADDR your home folder on the cluster is not known; give -wd or -cwd, and paths without ~ or $HOME")

// expand fills in the home folder and the user's name.
func (o origin) expand(path string) (string, error) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "$HOME" + path[1:]
	}
	if o.remote && strings.Contains(path, "$HOME") {
		return "", errNoHome
	}
	return strings.NewReplacer("$HOME", o.Home, "$USER", o.Name).Replace(path), nil
}

func (o origin) folder(workdir string) (string, error) {
	workdir, err := o.expand(cmp.Or(workdir, "~"))
	if err != nil {
		return "", err
	}
	return filepath.Abs(workdir)
}

// withoutHost takes the one path of a list like [[host]:]path,...
func withoutHost(option, list string) (string, error) {
	if host, path, hasHost := strings.Cut(list, ":"); hasHost && host != "" || strings.Contains(list, ",") {
		return "", fmt.Errorf("%s %.80q has a host or several paths; give one path for all nodes, after a colon if it has one itself", option, list)
	} else if hasHost {
		return path, nil
	}
	return list, nil
}

// stream returns the pattern of the file that -o, -e or -i names. In a folder, it has the name that the letter gives.
func (o origin) stream(letter, given, workdir string, isArray bool) (string, error) {
	given, err := withoutHost("-"+letter, given)
	if err == nil {
		given, err = o.expand(given)
	}
	name, task := "{name}."+letter+"{job}", "0"
	if isArray {
		name, task = name+".{task}", "{task}"
	}
	// Unlike a shell, it takes $JOB_NAME_1 for $JOB_NAME and _1, and leaves ${JOB_NAME} alone.
	pattern := strings.NewReplacer("$JOB_ID", "{job}", "$JOB_NAME", "{name}", "$TASK_ID", task, "$HOSTNAME", "{node}").Replace(api.Literal(given))
	if !filepath.IsAbs(given) && given != "" {
		given = workdir + "/" + given
	}
	if letter != "i" && (given == "" || kit.IsFolder(given)) {
		return path.Join(pattern, name), err
	}
	return pattern, err
}

// streams sets the job's files. Those that no option names stay as they are, unless all is set.
func (r *request) streams(o origin, job *api.Submission, all bool) error {
	var outputErr, errorErr, inputErr error
	if all || r.output != "" {
		job.Output, outputErr = o.stream("o", r.output, job.Workdir, r.array != nil)
	}
	if r.merge {
		job.Error = job.Output
	} else if all || r.errors != "" {
		job.Error, errorErr = o.stream("e", r.errors, job.Workdir, r.array != nil)
	}
	if r.input != "" {
		job.Manner.StdinFile, inputErr = o.stream("i", r.input, job.Workdir, r.array != nil)
	}
	return cmp.Or(outputErr, errorErr, inputErr)
}

// ownOfJob are the variables that -V does not pass on, since they describe the node or the job that it is called in.
var ownOfJob = []string{"HOME", "USER", "LOGNAME", "PE", "PE_HOSTFILE"}

func without(variables map[string]string, unwanted func(name string) bool) map[string]string {
	maps.DeleteFunc(variables, func(name, _ string) bool { return unwanted(name) })
	return variables
}

// passVariables gives a job the variables of -V and -v.
func (r *request) passVariables(job *api.Submission) {
	if job.Env = map[string]string{}; r.allVariables {
		job.Env = without(cli.OwnVariables(), func(name string) bool { return slices.Contains(ownOfJob, name) || strings.HasPrefix(name, "PBS_") })
	}
	maps.Copy(job.Env, r.variables)
}

// describe gives a job the variables by which it knows itself. The fixed ones go in Env, which jobs share in the cluster's store.
func describe(job *api.Submission, p placed, account string, array *taskRange) {
	here, _ := os.Getwd()
	host, _ := os.Hostname()
	links, _ := kit.LinkDir() // there is none under covey submit
	fixed := map[string]string{
		"ENVIRONMENT": "BATCH", "QUEUE": p.queue, "SGE_ACCOUNT": cmp.Or(account, defaultAccount), "ARC": ownArchitecture, "SGE_ARCH": ownArchitecture,
		"SGE_ROOT": sgeRoot(), "SGE_CELL": sgeCell(), "SGE_BINARY_PATH": links, "SGE_O_WORKDIR": here, "SGE_O_HOST": host, "SGE_CWD_PATH": job.Workdir,
		"SGE_TASK_ID": "undefined", "SGE_TASK_FIRST": "undefined", "SGE_TASK_LAST": "undefined", "SGE_TASK_STEPSIZE": "undefined", "SGE_STDIN_PATH": os.DevNull,
	}
	for _, name := range []string{"HOME", "LOGNAME", "MAIL", "PATH", "SHELL", "TZ"} {
		if value, set := os.LookupEnv(name); set {
			fixed["SGE_O_"+name] = value
		}
	}
	filled := map[string]string{
		"JOB_ID": "{job}", "JOB_NAME": "{name}", "REQNAME": "{name}", "REQUEST": "{name}", "JOB_SCRIPT": "{script}", "HOSTNAME": "{node}",
		"NSLOTS": "{slots}", "NHOSTS": "{nodes}", "NQUEUES": "{nodes}", "RESTARTED": "{restarted}", "TMP": "{tmpdir}", "SGE_JOB_SPOOL_DIR": "{tmpdir}",
		"SGE_STDOUT_PATH": "{output}", "SGE_STDERR_PATH": "{error}",
	}
	if array != nil {
		filled["SGE_TASK_ID"] = "{task}"
		fixed["SGE_TASK_FIRST"], fixed["SGE_TASK_LAST"], fixed["SGE_TASK_STEPSIZE"] = fmt.Sprint(array.First), fmt.Sprint(array.Last), fmt.Sprint(array.Step)
	}
	if input := job.Manner.StdinFile; filepath.IsAbs(input) {
		filled["SGE_STDIN_PATH"] = input
	} else if input != "" {
		filled["SGE_STDIN_PATH"] = api.Literal(job.Workdir) + "/" + input
	}
	if job.Slots != "" {
		fixed["PE"], fixed["SGE_RSH_COMMAND"] = p.environment, "builtin"
		job.Manner.HostFiles = append(job.Manner.HostFiles, api.HostFile{Variable: "PE_HOSTFILE", Line: "{node} {slots} " + api.Literal(p.queue) + "@{node} UNDEFINED"})
	}
	maps.Copy(filled, job.Manner.Variables)
	maps.Copy(job.Env, fixed)
	job.Manner.Variables = filled
}

// loginShells read the user's profile first. Any other program is just given the script.
var loginShells = []string{"sh", "bash", "ksh", "csh", "tcsh"}

// start says how the job's script, or without one its command, is run.
func (r *request) start(job *api.Submission, ulimits []string) error {
	shell, err := r.interpreter()
	links, linkErr := kit.LinkDir()
	if err := cmp.Or(err, linkErr); err != nil {
		return err
	}
	job.Env["SHELL"], job.Env["PATH"] = shell[0], links+":"+cmp.Or(job.Env["PATH"], defaultPath)
	if job.Script == nil {
		if job.Manner.Variables["JOB_SCRIPT"] = api.Literal(job.Command[0]); r.noShell {
			job.Command = withLimits(ulimits, job.Command)
			return nil
		}
		job.Script = []byte(strings.Join(job.Command, " ") + "\n")
	}
	if slices.Contains(loginShells, path.Base(shell[0])) {
		var interpreter []string
		if len(shell) > 1 {
			interpreter = shell
		}
		shell = kit.LoginShell(shell[0], interpreter, links)
	}
	job.Manner.Interpreter = withLimits(ulimits, shell)
	return nil
}

func (r *request) interpreter() ([]string, error) {
	shell, err := withoutHost("-S", r.shell)
	return strings.Fields(cmp.Or(strings.TrimSpace(shell), queueShell)), err
}

func withLimits(ulimits, command []string) []string {
	if len(ulimits) == 0 {
		return command
	}
	return append([]string{"/bin/sh", "-c", strings.Join(ulimits, " && ") + ` && exec "$@"`, "sh"}, command...)
}
