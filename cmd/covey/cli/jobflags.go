package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// jobFlags are what the command line and a script's #COVEY lines can set.
type jobFlags struct {
	api.Submission
	workflow                     workflowFlags
	masterCPUs                   string
	cpus, export                 string
	env, resources, requirements []string
	scratch                      bool
	set                          *pflag.FlagSet
	// translate reads a script's lines for other schedulers, and base is what they have said.
	translate func(path string, read *script.Script) (Translation, error)
	base      Translation
}

func newJobFlags() *jobFlags {
	f := &jobFlags{set: pflag.NewFlagSet("job", pflag.ContinueOnError)}
	set := f.set
	set.SortFlags = false
	set.SetOutput(io.Discard)
	set.StringVar(&f.Name, "name", "", "the job's `name` (default: that of its command or script)")
	set.StringVar(&f.cpus, "cpus", "1", "the `number` of CPUs to book for each task; fractions are allowed")
	set.StringVar(&f.Memory, "memory", "", "the `size` of memory to book and enforce for each task, such as 512M or 4G")
	set.StringArrayVar(&f.resources, "resource", nil, "a named resource for each task, as `NAME=N`; may be repeated")
	set.StringVar(&f.Time, "time", "", "the `time` after which a task is stopped, such as 90s, 2h30m or 01:30:00")
	set.StringVar(&f.Array, "array", "", "run a task for each index in a `range` such as 1-100, 1,5,7 or 1-1000:2%50")
	f.workflow.addTo(set)
	set.Int32Var(&f.Priority, "priority", 0, "a `number` that orders your own jobs; higher is more urgent")
	set.StringVar(&f.Queue, "queue", "", "the `queue` to wait in (default: default)")
	set.BoolVar(&f.Hold, "hold", false, "start nothing until the job is released")
	set.BoolVar(&f.Preemptible, "preemptible", false, "let tasks use room that is kept for others, and be stopped and run again when it is needed")
	set.StringArrayVar(&f.requirements, "require", nil, "run only on nodes where an `expression` holds, such as 'memory >= 64G && labels.disk == \"ssd\"'; may be repeated")
	set.StringVar(&f.Rank, "rank", "", "of the nodes with room, take the one where an `expression` is highest")
	set.StringSliceVar(&f.PreferNodes, "prefer-node", nil, "wait briefly for these `nodes`, and then for their racks")
	set.StringSliceVar(&f.PreferRacks, "prefer-rack", nil, "wait briefly for these `racks`")
	set.StringArrayVar(&f.env, "env", nil, "set a variable, as `NAME=VALUE`; may be repeated")
	set.StringVar(&f.export, "export", "", "which of your `variables` the job gets: all, none or NAME,NAME (default: all; none if remote)")
	set.StringVar(&f.Workdir, "workdir", "", "the `folder` to run in (default: the current one)")
	set.BoolVar(&f.scratch, "scratch", false, "run each task in a fresh folder on its node")
	f.addImageFlags()
	set.StringVar(&f.Output, "output", "", "append standard output to a `file`; {job}, {task} and {name} are filled in")
	set.StringVar(&f.Error, "error", "", "append standard error to a `file`, likewise")
	set.Int32Var(&f.Retries, "retries", 0, "run a task that fails again, up to this `number` of times, after a growing pause")
	set.StringVar(&f.Restart, "restart", "", "`always`: run a task again however it ends, until the job is cancelled")
	set.BoolVar(&f.NoRequeue, "no-requeue", false, "fail a task whose node is lost instead of running it again")
	set.StringVar(&f.Slots, "slots", "", "start a `number` of slots together, or a range such as 4-16; the command runs once, and sizes are per slot")
	set.StringVar(&f.Spread, "spread", "", "the `rule` for the slots: fill-up, round-robin, one-node, or a number on each node (default: fill-up)")
	set.StringVar(&f.PE, "pe", "", "the parallel `environment` of the settings whose terms apply")
	set.StringVar(&f.masterCPUs, "master-cpus", "", "the `number` of CPUs of the first slot, which runs the command")
	set.StringVar(&f.MasterMemory, "master-memory", "", "the `size` of memory of the first slot")
	set.StringVar(&f.MasterRequire, "master-require", "", "an `expression` that must hold of the first slot's node")
	set.BoolVar(&f.MasterAlone, "master-alone", false, "put no other slot of the job on the first one's node")
	set.BoolVar(&f.App, "app", false, "the program is an application master, which asks for containers itself")
	set.BoolVar(&f.WaitForNodes, "wait-for-nodes", false, "queue the job even if no node could hold it now")
	return f
}

func (f *jobFlags) addTo(command *cobra.Command) {
	command.Flags().SortFlags = false
	command.Flags().SetInterspersed(false) // what follows a script is its own
	command.Flags().AddFlagSet(f.set)
}

// submission builds the job from the flags and from what follows them: a command after --, or else a script.
func (f *jobFlags) submission(command *cobra.Command, args []string, remote bool) (*api.Submission, error) {
	if len(args) == 0 && f.Image != "" {
		return f.resolve(nil, remote)
	} else if len(args) == 0 {
		return nil, Usagef("there is nothing to run; give a script, or a command after --")
	}
	if command.ArgsLenAtDash() != 0 {
		var err error
		if f, err = f.withScript(args[0]); err != nil {
			return nil, err
		}
		if len(args) > 1 && strings.HasPrefix(args[1], "--") && f.set.Lookup(strings.Split(args[1][2:], "=")[0]) != nil {
			Sayf("%s follows the script, so it goes to the script; covey's own flags go before it", args[1])
		}
	} else if hasDirectives(args[0]) {
		Sayf("%s runs as a command, so its #COVEY lines do not count; leave out the -- to submit it as a script", args[0])
	}
	return f.resolve(args, remote)
}

func (f *jobFlags) resolve(args []string, remote bool) (*api.Submission, error) {
	f.Command, f.Require = args, f.requirement()
	if err := cmp.Or(checkNoneEmpty(f.set), f.resolveSizes(), f.resolveEnvironment(remote), f.resolveImage(remote), f.expandHome(remote), f.workflow.resolve(&f.Submission), f.resolveWorkdir(remote)); err != nil {
		return nil, err
	}
	if f.Umask = cmp.Or(f.Umask, OwnUmask()); f.base.Finish != nil {
		return &f.Submission, f.base.Finish(&f.Submission)
	}
	return &f.Submission, nil
}

func (f *jobFlags) requirement() string {
	all := f.requirements
	if f.base.Job.Require != "" {
		all = append(all, f.base.Job.Require)
	}
	if len(all) > 1 {
		return "(" + strings.Join(all, ") && (") + ")"
	}
	return strings.Join(all, "")
}

func hasDirectives(command string) bool {
	if info, err := os.Stat(command); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(command)
	if err != nil {
		return false
	}
	defer file.Close()
	head, _ := io.ReadAll(io.LimitReader(file, 2048))
	return bytes.Contains(head, []byte("\n#COVEY "))
}

// addingFlags add to those of a script, or override them name by name.
var addingFlags = []string{"env", "resource", "input", "after-ok", "after-fail", "after-any", "after-each", "after-each-any", "after-start"}

// withScript returns a script's flags overridden by those of the command line.
func (f *jobFlags) withScript(path string) (*jobFlags, error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, Usagef("there is no script %s; to run a command, put -- before it", path)
	}
	if err != nil {
		return nil, Usagef("the script cannot be read: %v", err)
	}
	defer file.Close()
	read, err := script.Read(file)
	if err == nil {
		err = read.Fault
	}
	if err != nil {
		return nil, Usagef("%s: %v", path, err)
	}
	merged := newJobFlags()
	if len(read.Foreign) > 0 {
		base, err := f.translate(path, read)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		merged.startFrom(base)
	}
	merged.Script = read.Text
	merged.set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(strings.ToLower(name))
	})
	for _, directive := range read.Directives {
		if err := merged.set.Parse(directive.Words); err != nil {
			return nil, fmt.Errorf("%s: line %d: %w", path, directive.Line, explainFlagError(merged.set, err))
		}
		if stray := merged.set.Args(); len(stray) > 0 {
			return nil, Usagef("%s: line %d: %.40q is not a flag; a value with spaces needs quotes", path, directive.Line, stray[0])
		}
	}
	if f.scratch || f.Workdir != "" {
		merged.scratch, merged.Workdir, merged.set.Lookup("workdir").Changed = false, "", false
	}
	f.set.VisitAll(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, ok := flag.Value.(pflag.SliceValue); ok {
			values = repeated.GetSlice()
			if flag.Changed && !slices.Contains(addingFlags, flag.Name) {
				err = errors.Join(err, merged.set.Lookup(flag.Name).Value.(pflag.SliceValue).Replace(nil))
			}
		}
		for i := 0; flag.Changed && i < len(values); i++ {
			err = errors.Join(err, merged.set.Set(flag.Name, values[i]))
		}
	})
	return merged, err
}

// checkNoneEmpty catches `--array "$UNSET"` or `--name "$UNSET"`, which must not quietly mean no array or any name.
func checkNoneEmpty(flags *pflag.FlagSet) (err error) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if list, isList := flag.Value.(pflag.SliceValue); flag.Changed && (flag.Value.String() == "" || isList && (len(list.GetSlice()) == 0 || slices.Contains(list.GetSlice(), ""))) {
			err = Usagef("--%s has an empty value", flag.Name)
		}
	})
	return err
}

func (f *jobFlags) resolveSizes() error {
	cpus, err := model.ParseMilli(f.cpus)
	if err != nil {
		return fmt.Errorf("--cpus: %w", err)
	}
	if f.CPUs = new(cpus.Float()); f.masterCPUs != "" {
		if cpus, err = model.ParseMilli(f.masterCPUs); err != nil {
			return fmt.Errorf("--master-cpus: %w", err)
		}
		f.MasterCPUs = new(cpus.Float())
	}
	own, err := parseResources(f.resources, false)
	f.Resources = withDefaults(own, f.base.Job.Resources)
	return err
}

func parseResources(pairs []string, mayDrop bool) (map[string]float64, error) {
	resources := map[string]float64{}
	for _, given := range pairs {
		name, text, ok := strings.Cut(given, "=")
		amount, err := model.ParseMilli(text)
		if !ok || err != nil && (!mayDrop || text != "0") {
			return nil, Usagef("--resource takes NAME=N with a positive N, such as gpu=1, not %.80q", given)
		}
		resources[strings.ToLower(name)] = amount.Float()
	}
	return resources, nil
}

func (f *jobFlags) resolveEnvironment(remote bool) error {
	given, err := Pairs("env", f.env)
	if err != nil {
		return err
	}
	f.Env = map[string]string{}
	switch export := strings.ToLower(f.export); {
	case export == "all" || export == "" && !remote:
		f.Env = OwnVariables()
	case export != "none":
		for name := range strings.FieldsFuncSeq(f.export, func(r rune) bool { return r == ',' || r == ' ' }) {
			var set bool
			if f.Env[name], set = os.LookupEnv(name); !set {
				return Usagef("--export names %.80q, which is not set; --env NAME=VALUE sets one", name)
			}
		}
	}
	maps.Copy(f.Env, withDefaults(given, f.base.Job.Env))
	return nil
}

// expandHome does what no shell has done for a #COVEY line, or for --output=~/x.
func (f *jobFlags) expandHome(remote bool) error {
	paths := []*string{&f.Workdir, &f.Output, &f.Error, &f.workflow.eachLine}
	for i := range f.workflow.inputs {
		paths = append(paths, &f.workflow.inputs[i])
	}
	for i, path := range paths {
		if *path != "~" && !strings.HasPrefix(*path, "~/") {
			continue
		}
		home, err := os.UserHomeDir()
		if onNode := i < 3; err != nil || remote && onNode {
			return Usagef("the home folder in %s is not known here; write the path out", *path)
		}
		*path = home + (*path)[1:]
	}
	return nil
}

func (f *jobFlags) resolveWorkdir(remote bool) (err error) {
	switch {
	case f.scratch && f.Workdir != "":
		return Usagef("--scratch and --workdir exclude each other")
	case f.scratch || remote || len(f.Inputs) > 0 && f.Workdir == "":
		return nil
	}
	if f.Workdir, err = filepath.Abs(f.Workdir); err != nil {
		return fmt.Errorf("the current folder cannot be found (%w); give --workdir or --scratch", err)
	}
	return nil
}
