package torque

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// addAttributes reads the list of -W, in which a comma may also be part of a value.
func (r *request) addAttributes(values []string) error {
	var pairs []string
	for _, item := range kit.SplitList(values[0]) {
		if name, _, isPair := strings.Cut(item, "="); len(pairs) == 0 || isPair && model.CheckIdentifier("", name) == nil {
			pairs = append(pairs, item)
		} else {
			pairs[len(pairs)-1] += "," + item
		}
	}
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		if err := r.setAttribute(strings.ToLower(strings.TrimSpace(name)), value); err != nil {
			return fmt.Errorf("%.40s: %w", name, err)
		}
	}
	return nil
}

func (r *request) setAttribute(name, value string) (err error) {
	switch name {
	case "depend":
		r.job.Order, err = parseDependencies(value)
	case "block":
		r.block, err = truth(value)
	case "interactive":
		r.interactive, err = truth(value)
	case "umask":
		mask, err := strconv.ParseUint(value, 8, 9)
		if r.job.Umask = new(uint32(mask)); err != nil {
			return fmt.Errorf("%.40q is not an octal number such as 022", value)
		}
	case "group_list":
		r.project, _, _ = strings.Cut(value, "@")
	case "max_run_subjobs":
		_, err = number(value, 1, model.MaxArrayTasks)
		r.attributes[name] = value
	case "notes":
		r.attributes[name] = value
	case "x": // Moab's extensions, which -l also takes
		for extension := range strings.FieldsFuncSeq(value, func(c rune) bool { return c == ';' }) {
			at := strings.IndexAny(extension+":", ":=")
			r.resources[strings.ToLower(extension[:at])] = extension[min(at+1, len(extension)):]
		}
	case "stagein", "stageout":
		return errors.New("files are not staged; copy them in the script, or use `covey submit --input`")
	default:
		return errors.New("this attribute is not supported")
	}
	return err
}

// parseDependencies reads a list such as afterok:7.covey:8,afteranyarray:9[].
func parseDependencies(list string) (order api.Order, err error) {
	kinds := map[string]*[]model.JobID{
		"after": &order.AfterStart, "afterstart": &order.AfterStart, "afterok": &order.AfterOK, "afternotok": &order.AfterFail, "afterany": &order.AfterAny,
	}
	for item := range strings.SplitSeq(list, ",") {
		kind, ids, _ := strings.Cut(strings.TrimSpace(item), ":")
		jobs := kinds[strings.TrimSuffix(kind, "array")]
		if jobs == nil {
			return order, fmt.Errorf("%.40q is not supported; use after, afterok, afternotok or afterany, or their forms for arrays", kind)
		}
		if strings.Trim(ids, ":") == "" {
			return order, fmt.Errorf("%s names no job", kind)
		}
		for id := range strings.FieldsFuncSeq(ids, func(c rune) bool { return c == ':' }) {
			if strings.Contains(id, "][") {
				return order, fmt.Errorf("%.40s has a count of tasks, but a job can only wait for a whole array", id)
			}
			target, err := parseID(id)
			if err != nil {
				return order, err
			} else if target.Tasks != "" {
				return order, fmt.Errorf("%.40s is part of an array, but a job can only wait for a whole one", id)
			}
			*jobs = append(*jobs, target.Job)
		}
	}
	return order, nil
}
