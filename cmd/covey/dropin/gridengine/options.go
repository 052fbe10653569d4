package gridengine

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/sched/model"
)

// request is what the options of qsub, qrsh and qalter say, before the cluster is asked about any name.
type request struct {
	name, account, project string
	// workdir is empty for the home folder, and "." for the current one.
	workdir, output, errors, input string
	shell, prefix, validation      string
	hard, soft                     wishes
	// softly says where -l and -q go.
	softly                    bool
	masterQueues              []string
	environment, slots        string
	array                     *taskRange
	atOnce, priority          int
	after, afterEach          []string
	begin                     time.Time
	variables                 map[string]string
	context                   pairs
	allVariables, hold, rerun bool
	merge, notify, binary     bool
	noShell, terse, sync, now bool
	// The rest is for qrsh.
	inherit, noStdin bool
	pty              *bool
}

// wishes are the resources and queues that a job needs, or would like.
type wishes struct {
	resources pairs
	queues    []string
	// inherited says that the queues are from an earlier source, so that -q replaces them.
	inherited bool
}

func (r *request) addQueues(words []string) {
	w := r.wishes()
	if w.inherited {
		w.queues, w.inherited = nil, false
	}
	w.queues = append(w.queues, splitList(words[0])...)
}

func (r *request) wishes() *wishes {
	if r.softly {
		return &r.soft
	}
	return &r.hard
}

type setter[T any] = func(*T, []string) error

// text, list, yes and number make the Set of an option from the field that takes its value.
func text[T any](field func(*T) *string) setter[T] {
	return func(into *T, words []string) error {
		if *field(into) = words[0]; words[0] == "" {
			return errors.New("its value is empty")
		}
		return nil
	}
}

func list[T any](field func(*T) *[]string) setter[T] {
	return func(into *T, words []string) error {
		*field(into) = append(*field(into), splitList(words[0])...)
		return nil
	}
}

func yes[T any](field func(*T) *bool) setter[T] {
	return func(into *T, words []string) (err error) {
		*field(into), err = parseYes(words[0])
		return err
	}
}

func number[T any](least, most int, field func(*T) *int) setter[T] {
	return func(into *T, words []string) (err error) {
		if *field(into), err = strconv.Atoi(words[0]); err != nil || *field(into) < least || *field(into) > most {
			return fmt.Errorf("it takes a number from %d to %d, not %.40q", least, most, words[0])
		}
		return nil
	}
}

func does[T any](set func(*T, []string)) setter[T] {
	return func(into *T, words []string) error {
		set(into, words)
		return nil
	}
}

const (
	noTickets    = "shares are by queue and user, and -p orders a user's own jobs"
	noCheckpoint = "covey takes no checkpoints"
	notSonOf     = "it is not in Grid Engine 8.1"
)

var submitOptions = sync.OnceValue(func() kit.Table[request] {
	return kit.Table[request]{
		{Name: "-@", Values: "FILE", About: "read options from a file", Set: kit.Accepted[request]},
		{Name: "-a", Values: "[[CC]YY]MMDDhhmm[.SS]", About: "begin no earlier", Set: (*request).setBegin},
		{Name: "-A", Values: "ACCOUNT", About: "a name for accounting", Set: text(func(r *request) *string { return &r.account })},
		{Name: "-ac", Values: "NAME=VALUE,...", About: "add to the context", Set: does(func(r *request, w []string) { r.context.add(w[0]) })},
		{Name: "-ar", Values: "ID", Refused: "covey has no advance reservations"},
		{Name: "-b", Values: "y|n", About: "run a command, and not a script", Set: yes(func(r *request) *bool { return &r.binary })},
		{Name: "-binding", Values: "STRATEGY", NoEffect: "covey shares CPU time out, and binds no job to cores"},
		{Name: "-c", Values: "WHEN", Refused: noCheckpoint},
		{Name: "-C", Values: "PREFIX", About: "what starts a directive, in place of #$", Set: does(func(r *request, w []string) { r.prefix = w[0] })},
		{Name: "-ckpt", Values: "NAME", Refused: noCheckpoint},
		{Name: "-clear", About: "forget all options so far", Set: does(func(r *request, _ []string) { *r = newRequest() })},
		{Name: "-cwd", About: "run in the current folder", Set: does(func(r *request, _ []string) { r.workdir = "." })},
		{Name: "-dc", Values: "NAME,...", About: "remove from the context", Set: does((*request).removeContext)},
		{Name: "-display", Values: "DISPLAY", About: "set DISPLAY", Set: does(func(r *request, w []string) { r.variables["DISPLAY"] = w[0] })},
		{Name: "-dl", Values: "TIME", NoEffect: "a deadline does not raise a job's priority"},
		{Name: "-e", Values: "PATH", About: "the file or folder for standard error", Set: text(func(r *request) *string { return &r.errors })},
		{Name: "-h", About: "hold the job", Set: kit.Flag(func(r *request) *bool { return &r.hold })},
		{Name: "-hard", About: "the -l and -q that follow must be met", Set: does(func(r *request, _ []string) { r.softly = false })},
		{Name: "-hold_jid", Values: "JOB,...", About: "wait until these have ended", Set: list(func(r *request) *[]string { return &r.after })},
		{Name: "-hold_jid_ad", Values: "JOB,...", About: "the same, task by task", Set: list(func(r *request) *[]string { return &r.afterEach })},
		{Name: "-i", Values: "PATH", About: "the file for standard input", Set: text(func(r *request) *string { return &r.input })},
		{Name: "-j", Values: "y|n", About: "send standard error to standard output", Set: yes(func(r *request) *bool { return &r.merge })},
		{Name: "-js", Values: "SHARE", NoEffect: noTickets},
		{Name: "-jsv", Values: "SCRIPT", Refused: "covey runs no submission verifiers"},
		{Name: "-l", Values: "NAME=VALUE,...", About: "ask for resources", Set: does(func(r *request, w []string) { r.wishes().resources.add(w[0]) })},
		{Name: "-m", Values: "WHEN", NoEffect: kit.NoMail},
		{Name: "-M", Values: "ADDRESS,...", NoEffect: kit.NoMail},
		{Name: "-masterq", Values: "QUEUE[@HOST],...", About: "where the first slot may be", Set: list(func(r *request) *[]string { return &r.masterQueues })},
		{Name: "-N", Values: "NAME", About: "the job's name", Set: text(func(r *request) *string { return &r.name })},
		{Name: "-notify", About: "send SIGUSR2 before SIGKILL", Set: kit.Flag(func(r *request) *bool { return &r.notify })},
		{Name: "-now", Values: "y|n", About: "start at once or not at all", Set: yes(func(r *request) *bool { return &r.now })},
		{Name: "-o", Values: "PATH", About: "the file or folder for standard output", Set: text(func(r *request) *string { return &r.output })},
		{Name: "-ot", Values: "TICKETS", NoEffect: noTickets},
		{Name: "-p", Values: "PRIORITY", About: "the order among your own jobs", Set: number(-1023, 1024, func(r *request) *int { return &r.priority })},
		{Name: "-P", Values: "PROJECT", About: "the project, which stands for a queue", Set: text(func(r *request) *string { return &r.project })},
		{Name: "-pe", Values: "NAME SLOTS", About: "a parallel environment, and a number or range of slots", Set: (*request).setEnvironment},
		{Name: "-pty", Values: "y|n", About: "give the job of qrsh a terminal", Set: yes(func(r *request) *bool { r.pty = new(bool); return r.pty })},
		{Name: "-q", Values: "QUEUE[@HOST],...", About: "where the job may run", Set: does((*request).addQueues)},
		{Name: "-r", Values: "y|n", About: "run again if the node is lost", Set: yes(func(r *request) *bool { return &r.rerun })},
		{Name: "-R", Values: "y|n", About: "accepted: covey reserves room for large jobs by itself", Set: yes(func(*request) *bool { return new(bool) })},
		{Name: "-S", Values: "SHELL", About: "what runs the script, in place of /bin/sh", Set: text(func(r *request) *string { return &r.shell })},
		{Name: "-sc", Values: "NAME=VALUE,...", About: "set the context", Set: does(func(r *request, w []string) { r.context = pairsOf(w[0]) })},
		{Name: "-shell", Values: "y|n", About: "with -b y, whether a shell reads the command", Set: (*request).setShell},
		{Name: "-soft", About: "the -l and -q that follow are wishes", Set: kit.Flag(func(r *request) *bool { return &r.softly })},
		{Name: "-sync", Values: "y|n", About: "wait, and exit with the job's code", Set: yes(func(r *request) *bool { return &r.sync })},
		{Name: "-t", Values: "FIRST-LAST:STEP", About: "make an array", Set: (*request).setArray},
		{Name: "-tc", Values: "N", About: "run at most so many tasks at once", Set: number(0, model.MaxTaskIndex, func(r *request) *int { return &r.atOnce })},
		{Name: "-terse", About: "print only the job's id", Set: kit.Flag(func(r *request) *bool { return &r.terse })},
		{Name: "-u", Values: "USER,...", NoEffect: "a job is its submitter's"},
		{Name: "-v", Values: "NAME[=VALUE],...", About: "pass variables on", Set: func(r *request, w []string) error { return kit.AddQuotedVariables(r.variables, w[0]) }},
		{Name: "-V", About: "pass all variables on", Set: kit.Flag(func(r *request) *bool { return &r.allVariables })},
		{Name: "-verify", Refused: "submit with -h, and see the job with qstat -j"},
		{Name: "-w", Values: "e|w|n", About: "with e, refuse a job that no node could run", Set: (*request).setValidation},
		{Name: "-wd", Values: "FOLDER", About: "run in this folder", Set: text(func(r *request) *string { return &r.workdir })},
		{Name: "-adds", Values: "OPTION KEY VALUE", Refused: notSonOf},
		{Name: "-mods", Values: "OPTION KEY VALUE", Refused: notSonOf},
		{Name: "-jc", Values: "CLASS", Refused: notSonOf},
		{Name: "-masterl", Values: "NAME=VALUE,...", Refused: notSonOf},
	}
})

const directivePrefix = "#$"

func newRequest() request { return request{prefix: directivePrefix, variables: map[string]string{}} }

func (r *request) setBegin(words []string) (err error) {
	if digits, _, _ := strings.Cut(words[0], "."); len(digits) < len("MMDDhhmm") {
		return fmt.Errorf("%.40q lacks the month and day, as in 12311200", words[0])
	}
	r.begin, err = kit.ParseDateTime(words[0], time.Now(), false)
	return err
}

func (r *request) removeContext(words []string) {
	for _, name := range splitList(words[0]) {
		r.context.remove(name)
	}
}

func (r *request) setEnvironment(words []string) error {
	_, _, err := parseSlots(words[1])
	r.environment, r.slots = words[0], words[1]
	return err
}

func (r *request) setShell(words []string) error {
	shell, err := parseYes(words[0])
	r.noShell = !shell
	return err
}

func (r *request) setArray(words []string) error {
	array, err := parseArray(words[0])
	r.array = new(taskRange(array))
	return err
}

func (r *request) setValidation(words []string) error {
	if r.validation = words[0]; r.validation != "e" && r.validation != "w" && r.validation != "n" {
		return fmt.Errorf("it takes e, w or n, not %.40q; covey makes no dry runs", words[0])
	}
	return nil
}
