package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const (
	stdinName      = "STDIN"
	defaultAccount = "sge"
	// A job asks with these exit codes to run again, at once or when its error is cleared.
	codeRequeue, codeHold = 99, 100
)

// The tags in which a job keeps what qstat, qalter and qacct must know again.
const (
	tagAccount     = "sge_account"
	tagProject     = "sge_project"
	tagHard        = "sge_hard"
	tagSoft        = "sge_soft"
	tagHardQueues  = "sge_hard_queues"
	tagSoftQueues  = "sge_soft_queues"
	tagEnvironment = "sge_pe"
	tagSlots       = "sge_slots"
	tagContext     = "sge_context"
	tagOutput      = "sge_output"
	tagErrors      = "sge_errors"
	tagMerge       = "sge_merge"
	tagShell       = "sge_shell"
	tagNotify      = "sge_notify"
	tagAfter       = "sge_after"
	tagCwd         = "sge_cwd"
	tagFolder      = "sge_o_workdir"
	tagSoftMemory  = "sge_soft_memory"
	tagHost        = "sge_o_host"
)

// tags returns them all, with the empty ones.
func (r *request) tags() map[string]string {
	flag := map[bool]string{true: "y"}
	return map[string]string{
		tagAccount: r.account, tagProject: r.project, tagHard: r.hard.resources.String(), tagSoft: r.soft.resources.String(),
		tagHardQueues: strings.Join(r.hard.queues, ","), tagSoftQueues: strings.Join(r.soft.queues, ","), tagEnvironment: r.environment, tagSlots: r.slots,
		tagContext: r.context.String(), tagOutput: r.output, tagErrors: r.errors, tagMerge: flag[r.merge], tagShell: r.shell, tagNotify: flag[r.notify],
		tagAfter: fmt.Sprintf("%.1000s", strings.Join(r.after, ",")), tagCwd: flag[r.workdir != ""],
	}
}

// requestOf undoes tags.
func requestOf(job *api.Job) request {
	r, tags := newRequest(), job.Tags
	r.name, r.priority, r.rerun, r.account, r.project = job.Name, int(job.Priority), !job.NoRequeue, tags[tagAccount], tags[tagProject]
	r.hard = wishes{resources: pairsOf(tags[tagHard]), queues: splitList(tags[tagHardQueues]), inherited: true}
	r.soft = wishes{resources: pairsOf(tags[tagSoft]), queues: splitList(tags[tagSoftQueues]), inherited: true}
	r.environment, r.slots, r.context, r.after = tags[tagEnvironment], tags[tagSlots], pairsOf(tags[tagContext]), splitList(tags[tagAfter])
	r.output, r.errors, r.merge, r.shell, r.notify = tags[tagOutput], tags[tagErrors], tags[tagMerge] != "", tags[tagShell], tags[tagNotify] != ""
	if tags[tagCwd] != "" {
		r.workdir = job.Workdir
	}
	r.array, r.atOnce = arrayOf(job.Array)
	return r
}

// arrayOf reads a Submission's array as one range, if it has any.
func arrayOf(array string) (*taskRange, int) {
	tasks, atOnce, err := model.ParseArray(strings.Replace(array, ",...", "", 1)) // a list shortens it so
	if err != nil {
		return nil, 0
	}
	return &taskRange{First: tasks[0].First, Last: tasks[len(tasks)-1].Last, Step: tasks[0].Step}, int(atOnce)
}

// taskRange is an array's tasks, of which Last need not be one.
type taskRange model.Range

func (t taskRange) String() string { return fmt.Sprintf("%d-%d:%d", t.First, t.Last, t.Step) }

func checkName(name string) error {
	if at := strings.IndexFunc(name, func(r rune) bool { return strings.ContainsRune(`/:@\*?`, r) || unicode.IsSpace(r) }); at >= 0 {
		return fmt.Errorf("%q is not allowed in the job name %.80q; -N gives another", []rune(name[at:])[0], name)
	} else if name != "" && name[0] >= '0' && name[0] <= '9' {
		return fmt.Errorf("denied: %.80q is not a valid object name (cannot start with a digit)", name)
	}
	return nil
}

// terms returns a job with what the options ask for, but for how it is started.
func (r *request) terms(call *kit.Call) (*api.Submission, placed, error) {
	job := &api.Submission{Name: r.name, Hold: r.hold, Begin: r.begin, Priority: int32(r.priority), Manner: &api.Manner{}, Tags: map[string]string{}}
	switch {
	case r.array == nil && len(r.afterEach) > 0:
		return nil, placed{}, errors.New(`Can only specify "-hold_jid_ad" option with an array job (using "-t" option)`) //nolint:staticcheck // the original's words
	case r.array == nil && r.atOnce > 0:
		return nil, placed{}, errors.New("-tc is for an array, and needs -t")
	case r.array == nil:
	case r.array.First == 0:
		return nil, placed{}, errors.New("job rejected: 0 is an invalid task id")
	case r.atOnce > 0:
		job.Array = fmt.Sprint(r.array, "%", r.atOnce)
	default:
		job.Array = r.array.String()
	}
	for name, value := range r.tags() {
		if value != "" {
			job.Tags[name] = value
		}
	}
	if r.notify {
		job.Manner.StopSignal = "USR2"
	}
	p, err := r.place(call, job)
	if job.Manner.SoftMemory {
		job.Tags[tagSoftMemory] = "y"
	}
	if err == nil {
		err = r.order(call, job)
	}
	return job, p, err
}

// submission returns the job of a script with its arguments or, if that is nil, of a command. toFiles is unset for qrsh.
func (r *request) submission(call *kit.Call, o origin, command []string, script []byte, toFiles bool) (*api.Submission, error) {
	job, p, err := r.terms(call)
	if err != nil {
		return nil, err
	}
	if job.Workdir, err = o.folder(r.workdir); err != nil {
		return nil, err
	}
	job.Command, job.Script, job.Umask, job.NoRequeue = command, script, cli.OwnUmask(), !r.rerun
	job.Manner.StopSignal = cmp.Or(job.Manner.StopSignal, "KILL")
	if toFiles {
		job.Manner.RequeueCode, job.Manner.HoldCode = codeRequeue, codeHold
	}
	if err := cmp.Or(checkName(job.Name), r.streams(o, job, toFiles)); err != nil {
		return nil, err
	}
	if r.passVariables(job); !o.remote {
		job.Env["HOME"] = cmp.Or(job.Env["HOME"], o.Home)
	}
	describe(job, p, r.account, r.array)
	job.Tags[tagFolder], _ = os.Getwd()
	job.Tags[tagHost], _ = os.Hostname()
	return job, r.start(job, p.ulimits)
}

// order has the job wait for those that it names and that have not ended.
func (r *request) order(call *kit.Call, job *api.Submission) error {
	finder := newFinder(call, nil)
	var err error
	if job.AfterAny, err = finder.predecessors(r.after); err != nil {
		return err
	}
	followed, err := finder.predecessors(r.afterEach)
	for _, id := range followed {
		other, err := call.Client.Job(call.Context, id)
		if err != nil {
			return err
		}
		if tasks, _, _ := strings.Cut(other.Array, "%"); !sameTasks(tasks, r.array.String()) {
			return errors.New("This array job must have the same range of sub-tasks as the dependent array job specified with -hold_jid_ad") //nolint:staticcheck // the original's words
		}
		if !slices.Contains(job.AfterAny, id) {
			job.AfterEachAny = append(job.AfterEachAny, id)
		}
	}
	return err
}

func sameTasks(a, b string) bool {
	first, firstErr := model.ParseTasks(a)
	second, secondErr := model.ParseTasks(b)
	return firstErr == nil && secondErr == nil && first.Covers(second) && second.Covers(first)
}

// predecessors leaves out what is unknown or has ended, as Grid Engine does.
func (f *finder) predecessors(names []string) (ids []model.JobID, err error) {
	for _, name := range names {
		target, isID := kit.ParseJobID(name)
		if _, notNumber := strconv.Atoi(name[:1]); target.Tasks != "" && isID || !isID && notNumber == nil && !isPattern(name) {
			return nil, fmt.Errorf("denied: job %.80q not found; name a whole job", name)
		}
		jobs, err := f.find(name)
		if err != nil {
			return nil, err
		}
		for _, job := range jobs {
			ids = append(ids, job.ID)
		}
	}
	return ids, nil
}
