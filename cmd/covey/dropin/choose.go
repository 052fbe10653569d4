package dropin

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
)

const dialectVariable = "COVEY_DIALECT"

// choose takes the dialect that the user names, or else the one for which there is evidence, that of the caller's job, or the cluster's.
func choose(call *kit.Call, all []kit.Dialect) (kit.Dialect, error) {
	able := slices.DeleteFunc(slices.Clone(all), func(d kit.Dialect) bool { return d.Commands[call.Command] == nil })
	if len(able) == 1 {
		return able[0], nil
	}
	if os.Getenv(dialectVariable) != "" {
		return named(all)
	}
	if dialect, err := byEvidence(call, all); dialect != nil || err != nil {
		return *cmp.Or(dialect, &kit.Dialect{}), err
	}
	if at := slices.IndexFunc(all, func(d kit.Dialect) bool { return os.Getenv(d.JobVariable) != "" }); at >= 0 && os.Getenv("COVEY_JOB") != "" {
		return all[at], nil
	}
	settings, err := call.Settings()
	if err != nil {
		return all[0], nil //nolint:nilerr // the command says so itself, unless it needs no cluster
	}
	return all[max(0, slices.IndexFunc(all, func(d kit.Dialect) bool { return d.Name == settings.Qsub.Dialect }))], nil
}

func named(among []kit.Dialect) (kit.Dialect, error) {
	name := strings.TrimSpace(os.Getenv(dialectVariable))
	if at := slices.IndexFunc(among, func(d kit.Dialect) bool { return strings.EqualFold(d.Name, name) }); at >= 0 {
		return among[at], nil
	}
	return kit.Dialect{}, cli.Usagef("%s is %.40q, and must be %s here", dialectVariable, name, namesOf(among))
}

func namesOf(dialects []kit.Dialect) string {
	var names []string
	for _, d := range dialects {
		names = append(names, d.Name)
	}
	return strings.Join(names, " or ")
}

// byEvidence returns nil if there is none. Flags that only one dialect has also say which word is the script.
func byEvidence(call *kit.Call, all []kit.Dialect) (found *kit.Dialect, err error) {
	signs, paths := make([]string, len(all)), make([]string, len(all))
	for i, d := range all {
		signs[i], paths[i] = d.Evidence(call.Command, call.Args)
	}
	if at := slices.IndexFunc(signs, func(sign string) bool { return sign != "" }); at >= 0 {
		paths = slices.Repeat(paths[at:at+1], len(all))
	} else if slices.ContainsFunc(paths, func(path string) bool { return path != kit.Stdin }) { // so as not to wait for a terminal
		for i := range paths {
			if paths[i] == kit.Stdin {
				paths[i] = ""
			}
		}
	}
	var said []string
	for i, d := range all {
		if signs[i] == "" && paths[i] != "" {
			read, err := call.Script(paths[i])
			if err != nil && paths[i] == kit.Stdin { // it cannot be read again, as a file can for the dialect's own complaint
				return nil, err
			} else if err == nil && d.HasDirectives(read) {
				signs[i] = "a " + d.Prefix + " line"
			}
		}
		if signs[i] != "" {
			found, said = &all[i], append(said, fmt.Sprintf("%s is for %s", signs[i], d.Name))
		}
	}
	if len(said) > 1 {
		return nil, cli.Usagef("%s; set %s to %s", strings.Join(said, ", but "), dialectVariable, namesOf(all))
	}
	return found, nil
}
