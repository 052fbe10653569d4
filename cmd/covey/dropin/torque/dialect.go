// Package torque translates the commands of Torque, and what PBS Pro adds to them, to covey's API.
package torque

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

const (
	server = "covey"
	prefix = "#PBS"
	// version is that of the Torque whose ways these are.
	version = "6.1.3"
)

// Torque's commands exit with the low byte of the server's error number.
const (
	codeUsage        = 2
	codeUnknownJob   = 153
	codeUnauthorized = 159
	codeBadState     = 170
	codeUnknownQueue = 172
)

// Dialect returns its commands, and how to tell them from others.
func Dialect() kit.Dialect {
	return kit.Dialect{
		Name: api.Torque, Prefix: prefix, JobVariable: "PBS_JOBID",
		Commands: map[string]func(*kit.Call) error{
			"qsub": qsub, "qstat": qstat, "qdel": qdel, "qhold": qhold, "qrls": qrls,
			"qalter": qalter, "qselect": qselect, "pbsnodes": pbsnodes, "pbsdsh": pbsdsh,
		},
		Evidence:      evidence,
		HasDirectives: func(s *script.Script) bool { return slices.ContainsFunc(readHeader(s, prefix).lines, line.hasOptions) },
		Unread:        func(f script.Foreign) int { return cmp.Or(f.Cased, f.Late) },
		Translate:     translate,
	}
}

// parse has a command's options take effect, and returns its operands.
func parse[T any](c *kit.Call, table kit.Table[T], usage string, into *T) (operands []string, err error) {
	given, operands, err := split(c, table, usage, c.Args)
	if err == nil {
		err = wrongCall(c, kit.Apply(c, into, given))
	}
	return operands, err
}

// split ends the command if it is only asked about itself.
func split[T any](c *kit.Call, table kit.Table[T], usage string, args []string) (given []kit.Given[T], operands []string, err error) {
	switch {
	case slices.Equal(args, []string{"--help"}), slices.Equal(args, []string{"-help"}):
		return nil, nil, cmp.Or(table.WriteHelp(os.Stdout, c.Command+" "+usage), kit.Fail(0, ""))
	case slices.Equal(args, []string{"--version"}), slices.Equal(args, []string{"--about"}):
		return nil, nil, kit.Fail(0, "Version: %s\nCommit: covey %s", version, model.Release())
	}
	given, operands, err = table.Getopt(args)
	return given, operands, wrongCall(c, err)
}

func wrongCall(c *kit.Call, err error) error {
	if err == nil {
		return nil
	}
	return kit.Fail(codeUsage, "%s: %v", c.Command, err)
}

// text makes the Set of an option that fills one field.
func text[T any](field func(*T) *string) func(*T, []string) error {
	return func(into *T, values []string) error { *field(into) = values[0]; return nil }
}

func jobID(id model.JobID, isArray bool) string {
	if isArray {
		return elementID(id, "")
	}
	return fmt.Sprint(id, ".", server)
}

func elementID(id model.JobID, index any) string { return fmt.Sprintf("%d[%v].%s", id, index, server) }

func parseID(text string) (api.Target, error) {
	target, ok := kit.ParseJobID(strings.TrimSpace(text))
	if !ok {
		return target, fmt.Errorf("illegally formed job identifier: %.80s", text)
	}
	return target, nil
}

// queueOf returns the cluster's queue for queue@server, which is empty for the default one.
func queueOf(c *kit.Call, destination string) (string, error) {
	if name, _, _ := strings.Cut(destination, "@"); name != "" {
		return c.Queue(name)
	}
	return "", nil
}
