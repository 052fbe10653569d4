package torque

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/gang"
	"github.com/covey-sched/covey/sched/model"
)

// fanOut is the options of pbsdsh.
type fanOut struct {
	copies, slot, host                    string
	unique, serial, verbose, allVariables bool
	variables                             map[string]string
}

func fanOutOptions() kit.Table[fanOut] {
	return kit.Table[fanOut]{
		{Name: "-c", Values: "COPIES", About: "only on the first so many slots", Set: text(func(f *fanOut) *string { return &f.copies })},
		{Name: "-e", Values: "NAME[=VALUE],...", About: "pass these variables on", Set: func(f *fanOut, v []string) error { return kit.AddVariables(f.variables, v[0]) }},
		{Name: "-E", About: "pass all variables on", Set: kit.Flag(func(f *fanOut) *bool { return &f.allVariables })},
		{Name: "-h", Values: "NODE", About: "only once, on this node", Set: text(func(f *fanOut) *string { return &f.host })},
		{Name: "-n", Values: "SLOT", About: "only on this slot, from 0", Set: text(func(f *fanOut) *string { return &f.slot })},
		{Name: "-o", About: "take the tasks' output, as it always does", Set: kit.Accepted[fanOut]},
		{Name: "-s", About: "one after another", Set: kit.Flag(func(f *fanOut) *bool { return &f.serial })},
		{Name: "-u", About: "once on each node", Set: kit.Flag(func(f *fanOut) *bool { return &f.unique })},
		{Name: "-v", About: "report every task's exit status", Set: kit.Flag(func(f *fanOut) *bool { return &f.verbose })},
	}
}

func pbsdsh(c *kit.Call) error {
	f, table := fanOut{variables: map[string]string{}}, fanOutOptions()
	end := 0 // of the options, since those after the program are its own
	for ; end < len(c.Args) && strings.HasPrefix(c.Args[end], "-") && (end == 0 || c.Args[end-1] != "--"); end++ {
		if word := c.Args[end]; word != "--" && !strings.HasPrefix(word, "--") && strings.IndexAny(word, "cehn") == len(word)-1 {
			end++
		}
	}
	end = min(end, len(c.Args))
	given, _, err := split(c, table, "[OPTION...] PROGRAM [ARG...]", c.Args[:end])
	if err := cmp.Or(err, wrongCall(c, kit.Apply(c, &f, given))); err != nil {
		return err
	}
	if end == len(c.Args) {
		return wrongCall(c, errors.New("must specify a program"))
	} else if os.Getenv("COVEY_JOB") == "" {
		return errors.New("not executing under PBS")
	}
	hosts, run := []gang.Host{{Name: os.Getenv("COVEY_NODE"), Slots: 1}}, runHere
	if os.Getenv("COVEY_HOSTFILE") != "" {
		if hosts, err = gang.Hosts(); err != nil {
			return err
		}
		run = gang.Launch.Run
	}
	copies, err := f.choose(hosts)
	if err != nil {
		return err
	}
	launch := gang.Launch{
		Command: append(numbering(hosts), c.Args[end:]...), Environment: f.environment(), Isolated: !f.allVariables,
		Dir: cmp.Or(os.Getenv("PBS_O_INITDIR"), os.Getenv("HOME")),
	}
	code := 0
	for _, launch.Copies = range f.rounds(copies) {
		all, err := run(launch)
		for _, task := range all {
			if code = cmp.Or(code, task.Code); task.Failure != nil {
				c.Sayf("task %d on %s: %v", task.Rank, task.Node, task.Failure)
			}
			if task.Code != 0 || f.verbose {
				c.Sayf("task %d exit status %d", task.Rank, task.Code)
			}
		}
		if err != nil {
			return err
		}
	}
	return kit.Fail(code, "")
}

// choose returns the copies that the options ask for, each with the number of its slot.
func (f fanOut) choose(hosts []gang.Host) (copies []gang.Copies, err error) {
	total := 0
	for _, host := range hosts {
		copies, total = append(copies, gang.Copies{Node: host.Name, First: total, Count: host.Slots}), total+host.Slots
	}
	if f.slot != "" && f.copies+f.host != "" {
		return nil, errors.New("-n excludes -c and -h")
	} else if f.host != "" {
		at := slices.IndexFunc(copies, func(c gang.Copies) bool { return kit.NamesNode(f.host, c.Node) })
		if at < 0 {
			return nil, fmt.Errorf("%.80s is not a node of this job", f.host)
		}
		f.slot = fmt.Sprint(copies[at].First)
	}
	if f.slot != "" {
		slot, err := number(f.slot, 0, int64(total-1))
		at := slices.IndexFunc(copies, func(c gang.Copies) bool { return int(slot) < c.First+c.Count })
		return []gang.Copies{{Node: copies[at].Node, First: int(slot), Count: 1}}, model.In("-n", err)
	}
	if f.unique {
		for total = 0; total < len(copies); total++ {
			copies[total].Count = 1
		}
	}
	left, err := number(cmp.Or(f.copies, fmt.Sprint(total)), 1, int64(total))
	for i := range copies {
		copies[i].Count = min(copies[i].Count, int(left))
		left -= int64(copies[i].Count)
	}
	return slices.DeleteFunc(copies, func(c gang.Copies) bool { return c.Count == 0 }), model.In("-c", err)
}

// rounds returns the copies that run at once.
func (f fanOut) rounds(copies []gang.Copies) (rounds [][]gang.Copies) {
	if !f.serial {
		return [][]gang.Copies{copies}
	}
	for _, each := range copies {
		for i := range each.Count {
			rounds = append(rounds, []gang.Copies{{Node: each.Node, First: each.First + i, Count: 1}})
		}
	}
	return rounds
}

// environment has the variables that the job came with, and not those that its script has set.
func (f fanOut) environment() (entries []string) {
	passed := append(strings.Fields(os.Getenv(listVariable)), "HOME", "USER", "LOGNAME", "SHELL", "PATH", "NCPUS", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES")
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "PBS_") || slices.Contains(passed, name) {
			entries = append(entries, entry)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(f.variables)) {
		entries = append(entries, name+"="+f.variables[name])
	}
	return entries
}

// numbering returns a command that tells a copy which one it is, and then runs its arguments as they are.
func numbering(hosts []gang.Host) []string {
	node, first := "0", 0
	for _, host := range hosts[:len(hosts)-1] {
		first += host.Slots
		node += fmt.Sprintf("+(COVEY_RANK>=%d)", first)
	}
	return []string{"/bin/sh", "-c", `export PBS_VNODENUM=$((COVEY_RANK)) PBS_TASKNUM=$((COVEY_RANK+2)) PBS_NODENUM=$((` + node + `)); exec "$@"`, "pbsdsh"}
}

// runHere is for a job that is not parallel, and so has one slot.
func runHere(l gang.Launch) ([]gang.Ended, error) {
	command := exec.Command(l.Command[0], l.Command[1:]...)
	command.Env = append(slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return l.Isolated && !strings.HasPrefix(entry, "COVEY_") && !strings.HasPrefix(entry, "TMPDIR=")
	}), l.Environment...)
	command.Dir, command.Stdout, command.Stderr = l.Dir, os.Stdout, os.Stderr
	if err := command.Run(); command.ProcessState == nil {
		return nil, err
	}
	code := command.ProcessState.ExitCode()
	if status := command.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		code = 128 + int(status.Signal())
	}
	return []gang.Ended{{Code: code, Node: l.Copies[0].Node}}, nil
}
