package slurm

import (
	"path/filepath"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
)

type option = kit.Option[request]

// options returns those of sbatch that covey knows, under each of their names. Any other is refused as unknown.
func options() (table kit.Table[request]) {
	add := func(names string, o option) {
		for name := range strings.FieldsSeq(names) {
			o.Name = name
			table = append(table, o)
		}
	}
	value := func(names string, set func(*request, string) error) {
		add(names, option{Values: "VALUE", Set: func(r *request, words []string) error { return set(r, words[0]) }})
	}
	text := func(names string, field func(*request) *string) {
		value(names, func(r *request, given string) error { *field(r) = given; return nil })
	}
	count := func(names string, field func(*request) *int64) {
		value(names, func(r *request, given string) (err error) { *field(r), err = parseCount(given); return err })
	}
	flag := func(names string, set func(*request)) {
		add(names, option{Set: func(r *request, _ []string) error { set(r); return nil }})
	}

	text("-J --job-name", func(r *request) *string { return &r.job.Name })
	text("-a --array", func(r *request) *string { return &r.job.Array })
	text("-o --output", func(r *request) *string { return &r.output })
	text("-e --error", func(r *request) *string { return &r.errors })
	text("-i --input", func(r *request) *string { return &r.input })
	value("--open-mode", (*request).setOpenMode)
	value("-D --chdir --workdir", func(r *request, dir string) (err error) { r.job.Workdir, err = filepath.Abs(dir); return err })
	value("--export", (*request).setExport)

	count("-n --ntasks", func(r *request) *int64 { return &r.tasks })
	count("--ntasks-per-node --tasks-per-node", func(r *request) *int64 { return &r.tasksPerNode })
	count("-c --cpus-per-task", func(r *request) *int64 { return &r.cpusPerTask })
	value("-N --nodes", (*request).setNodes)
	value("--mem", func(r *request, size string) (err error) {
		r.memoryPerCPU = 0
		r.memoryPerNode, err = parseSize(size)
		return err
	})
	value("--mem-per-cpu", func(r *request, size string) (err error) {
		r.memoryPerNode = 0
		r.memoryPerCPU, err = parseSize(size)
		return err
	})
	value("--gres", func(r *request, list string) error { return r.addResources(r.perNode, "", list) })
	value("--gpus-per-node", func(r *request, list string) error { return r.addResources(r.perNode, "gpu:", list) })
	value("--gpus-per-task", func(r *request, list string) error { return r.addResources(r.perTask, "gpu:", list) })
	value("-G --gpus", func(r *request, list string) error { return r.addResources(r.perJob, "gpu:", list) })
	value("-L --licenses", func(r *request, list string) error { return r.addResources(r.perJob, "", list) })
	value("-t --time", (*request).setTime)
	value("--signal", (*request).setSignal)

	value("-p --partition", func(r *request, name string) (err error) { r.job.Queue, err = r.call.Queue(name); return err })
	value("-A --account", (*request).setAccount)
	value("-q --qos", func(r *request, name string) error { return r.requireSiteName("qos", name) })
	value("--tmp", func(r *request, size string) error { return r.requireSiteName("tmp", size) })
	value("-C --constraint", (*request).setConstraint)
	value("-w --nodelist", func(r *request, list string) error { return r.limitNodes(list, "") })
	value("-x --exclude", func(r *request, list string) error { return r.limitNodes(list, "not ") })

	value("-d --dependency", (*request).setDependencies)
	value("-b --begin", (*request).setBegin)
	flag("-H --hold", func(r *request) { r.job.Hold = true })
	flag("--requeue", func(r *request) { r.job.NoRequeue = false })
	flag("--no-requeue", func(r *request) { r.job.NoRequeue = true })
	flag("--parsable -Q --quiet", func(*request) {})
	text("--comment", func(r *request) *string { return &r.comment })

	add("--mail-type --mail-user", option{Values: "VALUE", NoEffect: kit.NoMail})
	add("--kill-on-invalid-dep", option{Values: "VALUE", NoEffect: "a job whose dependency cannot be met always ends"})
	add("--hint --threads-per-core --ntasks-per-core --mem-bind --gpu-bind", option{Values: "VALUE", NoEffect: "covey binds no process to cores"})
	add("--time-min", option{Values: "VALUE", NoEffect: "a job always gets its whole time"})
	add("--get-user-env", option{NoEffect: "the job gets the variables of the submitter"})
	add("--exclusive", option{Refused: "ask for all of a node's CPUs with --cpus-per-task"})
	add("--wrap", option{Values: "VALUE", Refused: "the script is the command"})
	add("--reservation -M --clusters", option{Values: "VALUE", Refused: "covey has nothing of the kind"})
	return table
}
