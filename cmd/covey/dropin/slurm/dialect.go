// Package slurm reads the #SBATCH lines of a script. It has none of Slurm's commands.
package slurm

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/cli"
	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
)

const prefix = "#SBATCH"

// Dialect returns how to read those lines.
func Dialect() kit.Dialect {
	return kit.Dialect{Name: "slurm", Prefix: prefix, Translate: translate, Unread: func(f script.Foreign) int { return cmp.Or(f.Indented, f.Cased, f.Late) }}
}

func isDirective(line string) bool { return strings.HasPrefix(line, prefix) }

// split returns the lines before the first command, where alone directives count, and the rest.
func split(read *script.Script) (header, body []string) {
	lines := strings.Split(string(read.Text), "\n")
	for i, line := range lines {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
			return lines[:i], lines[i:]
		}
	}
	return lines, nil
}

func translate(call *kit.Call, read *script.Script) (cli.Translation, error) {
	r, table := newRequest(call), options()
	header, body := split(read)
	for i, line := range header {
		if !isDirective(line) {
			continue
		}
		if err := r.readLine(table, line[len(prefix):]); err != nil {
			return cli.Translation{}, fmt.Errorf("line %d: %w", read.FirstLine+i, err)
		}
	}
	for i, line := range body {
		if strings.HasPrefix(strings.TrimSpace(line), "srun ") {
			call.Sayf("line %d: covey has no srun; `covey each --` runs a command on every slot, and mpirun works as it is", read.FirstLine+len(header)+i)
			break
		}
	}
	err := r.layOut()
	return cli.Translation{Job: r.job, Export: r.export, Finish: r.finish}, err
}

func (r *request) readLine(table kit.Table[request], text string) error {
	words, err := script.Words(text)
	if err != nil {
		return err
	}
	given, stray, err := table.Getopt(words)
	if err == nil && len(stray) > 0 {
		err = fmt.Errorf("%.40q is not an option; a value with spaces needs quotes", stray[0])
	}
	if err != nil {
		return err
	}
	return kit.Apply(r.call, r, given)
}
