package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
)

// setAccount needs no definition, since an account that the settings do not map decides nothing.
func (r *request) setAccount(name string) error {
	queue, err := r.call.Project(name)
	if _, unknown := errors.AsType[kit.Unknown](err); unknown {
		r.call.NoEffect("--account", "covey counts use by user and queue")
		err = nil
	}
	r.account, r.job.Queue = name, cmp.Or(r.job.Queue, queue)
	return err
}

// addResources takes a list of NAME[:TYPE][:COUNT], each after start.
func (r *request) addResources(counts map[string]int64, start, list string) error {
	for item := range strings.SplitSeq(list, ",") {
		parts, count := strings.Split(start+item, ":"), int64(1)
		if given, err := strconv.ParseUint(parts[len(parts)-1], 10, 20); err == nil && len(parts) > 1 {
			parts, count = parts[:len(parts)-1], int64(given)
		}
		if count == 0 || item == "none" {
			continue
		}
		resource, err := r.call.Resource(parts[0])
		if err == nil && (len(parts) > 2 || resource.Memory || resource.Label != "") {
			err = fmt.Errorf("%.40q is not a counted resource with a whole number", item)
		} else if err == nil && len(parts) == 2 {
			err = r.requireType(parts[0], parts[1])
		}
		if err != nil {
			return err
		}
		if resource.Counted != "" {
			counts[resource.Counted] = count
		}
	}
	return nil
}

// requireType goes by the site's name RESOURCE_type, and else by a part of the model that the node has found.
func (r *request) requireType(resource, kind string) error {
	err := r.requireSiteName(resource+"_type", kind)
	if _, unknown := errors.AsType[kit.Unknown](err); unknown && resource == "gpu" {
		kit.Require(&r.job, "lower(labels.gpu_model) contains "+strconv.Quote(strings.ToLower(kind)))
		return nil
	}
	return err
}

// condition returns an expression for the nodes where the label that a site's name stands for has a value.
func (r *request) condition(name, value string) (string, error) {
	resource, err := r.call.Resource(name)
	switch {
	case err != nil || resource == kit.Resource{}:
		return "true", err
	case resource.Label == "":
		return "", fmt.Errorf("%.40q is not a label of the nodes", name)
	}
	return kit.HasLabel(resource.Label, value), nil
}

func (r *request) requireSiteName(name, value string) error {
	condition, err := r.condition(name, value)
	if condition != "true" && err == nil {
		kit.Require(&r.job, condition)
	}
	return err
}

// setConstraint takes features joined by & and |, which Slurm reads from left to right.
func (r *request) setConstraint(text string) error {
	if strings.ContainsAny(text, "[]()*") {
		return errors.New("brackets and counts are not supported; join features with & or |")
	}
	expression := ""
	for {
		feature := text
		end := strings.IndexAny(text, "&|,")
		if end >= 0 {
			feature = text[:end]
		}
		condition, err := r.condition(feature, "")
		if expression = "(" + expression + condition + ")"; err != nil || end < 0 {
			kit.Require(&r.job, expression)
			return err
		}
		expression, text = expression+map[byte]string{'&': " && ", ',': " && ", '|': " || "}[text[end]], text[end+1:]
	}
}

func (r *request) limitNodes(list, negation string) error {
	names, err := expandNames(list)
	if err != nil {
		return err
	}
	among, err := r.call.IsAmong(names...)
	kit.Require(&r.job, negation+"("+among+")")
	return err
}

const maxNames = 1000

// expandNames writes out a list such as a,n[01-03,7].
func expandNames(list string) (names []string, err error) {
	fault := fmt.Errorf("%.40q is not a list of up to %d nodes, such as a,n[01-03,7]", list, maxNames)
	for list != "" {
		end := strings.IndexAny(list+",", ",[")
		stem, rest := list[:end], list[end:]
		if !strings.HasPrefix(rest, "[") {
			names, list = append(names, stem), strings.TrimPrefix(rest, ",")
			continue
		}
		ranges, rest, closed := strings.Cut(rest[1:], "]")
		ending, rest, _ := strings.Cut(rest, ",")
		for item := range strings.SplitSeq(ranges, ",") {
			from, to, _ := strings.Cut(item, "-")
			first, firstErr := strconv.ParseUint(from, 10, 31)
			last, lastErr := strconv.ParseUint(cmp.Or(to, from), 10, 31)
			if !closed || firstErr != nil || lastErr != nil || last < first || len(names)+int(last-first) >= maxNames || strings.Contains(ending, "[") {
				return nil, fault
			}
			for number := first; number <= last; number++ {
				names = append(names, fmt.Sprintf("%s%0*d%s", stem, len(from), number, ending))
			}
		}
		list = rest
	}
	return names, nil
}
