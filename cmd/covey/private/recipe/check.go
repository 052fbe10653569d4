package recipe

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/covey-sched/covey/sched/model"
)

// standard are the values that every recipe has.
var standard = []string{"cluster", "nodes", "first", "node", "address", "cpus", "memory_mb", "dir", "secret", "certificate", "key"}

// FirstPrefix before the name of a port means that of the first node.
const FirstPrefix = "first_"

// Values are in lower case so that they hide none of the usual variables.
var valueName = model.Pattern(`^[a-z][a-z0-9_]*$`)
var variableName = model.Pattern(`^[A-Za-z_]\w*$`)

func invalid(format string, args ...any) error { return model.Errorf(model.Invalid, format, args...) }

func known(what, name string, names []string) error {
	if slices.Contains(names, name) {
		return nil
	}
	return invalid("there is no %s %.40q%s", what, name, model.Suggest(name, names))
}

// CheckValue refuses what no file format could keep as one value.
func CheckValue(name, value string) error {
	if !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return invalid("the parameter %s must be one line of text, not %.80q", name, value)
	}
	return nil
}

// check finds all that can be found before nodes are booked, and respells words that may be in any case.
func (r *Recipe) check() error {
	if len(r.Services) == 0 {
		return invalid("the recipe has no services")
	}
	if r.CPUs != 0 {
		if _, err := model.MilliOf(r.CPUs); err != nil {
			return model.In("cpus", err)
		}
	}
	if r.Memory != "" {
		if _, err := model.ParseBytes(r.Memory); err != nil {
			return model.In("memory", err)
		}
	}
	values, err := r.sampleValues()
	if err != nil {
		return err
	}
	for i := range r.Services {
		if err := r.checkService(&r.Services[i], r.Services[:i], values); err != nil {
			return model.In(fmt.Sprintf("service %.64s", cmp.Or(r.Services[i].Name, fmt.Sprint(i+1))), err)
		}
	}
	return cmp.Or(r.Settings.check(values), model.In("client", r.Client.check(values)))
}

// sampleValues returns something for every name, having checked the ports and parameters that add to them.
func (r *Recipe) sampleValues() (Values, error) {
	values := Values{}
	define := func(what, name string) error {
		if !valueName().MatchString(name) {
			return invalid("the name of the %s %.40q must be lower-case letters, digits and _", what, name)
		}
		if values[name] != "" {
			return invalid("the name of the %s %q is taken", what, name)
		}
		values[name] = "1"
		return nil
	}
	for _, name := range standard {
		values[name] = "1"
	}
	for _, port := range r.Ports {
		if err := cmp.Or(define("port", port), define("port", FirstPrefix+port)); err != nil {
			return nil, err
		}
	}
	for _, p := range r.Parameters {
		err := checkCommands(values, p.Find)
		if p.Default != nil && p.Find != "" {
			err = invalid("default and find exclude each other")
		} else if p.Default != nil {
			_, err = values.Fill(*p.Default)
		}
		if err := cmp.Or(define("parameter", p.Name), model.In("parameter "+p.Name, err)); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (r *Recipe) checkService(s *Service, earlier []Service, values Values) error {
	var before []string
	for _, other := range earlier {
		before = append(before, other.Name)
	}
	s.On, s.External = strings.ToLower(s.On), strings.ToLower(s.External)
	switch s.External {
	case "true", "yes":
		s.External = "true"
	case "", "false", "no":
		s.External = ""
	default:
		if err := known("parameter", s.External, r.parameterNames()); err != nil {
			return model.In("external", err)
		}
	}
	switch {
	case s.Name == "":
		return invalid("it has no name")
	case slices.Contains(before, s.Name):
		return invalid("an earlier service has that name")
	case s.External == "true":
	case s.On != First && s.On != Each:
		return invalid("on must be %s or %s, not %.40q%s", First, Each, s.On, model.Suggest(s.On, []string{First, Each}))
	case strings.TrimSpace(s.Run) == "":
		return invalid("it has nothing to run")
	case s.Restarts != nil && *s.Restarts < 0:
		return invalid("restarts must not be negative")
	}
	err := cmp.Or(model.CheckIdentifier("the name", s.Name), checkCommands(values, s.Prepare, s.Run, s.Ready.Check, s.Busy))
	for _, name := range s.After {
		err = cmp.Or(err, model.In("after", known("earlier service", name, before)))
	}
	if s.Ready.Port != "" {
		err = cmp.Or(err, model.In("ready", known("port named", s.Ready.Port, r.Ports)))
	}
	if s.Ready.Within != "" && err == nil {
		_, err = model.ParseDuration(s.Ready.Within)
	}
	return err
}

// checkCommands catches placeholders, which commands do not have: a value pasted into one could be run.
func checkCommands(values Values, commands ...string) error {
	for _, match := range placeholder().FindAllStringSubmatch(strings.Join(commands, "\n"), -1) {
		if values[match[1]] != "" {
			return invalid(`commands get values as variables; write "$%s" for %s`, match[1], match[0])
		}
	}
	return nil
}

func (s *Settings) check(values Values) error {
	for _, name := range slices.Sorted(maps.Keys(s.Env)) {
		if !variableName().MatchString(name) {
			return invalid("env: %.40q is not the name of a variable", name)
		}
		if _, err := values.Fill(s.Env[name]); err != nil {
			return model.In("env: "+name, err)
		}
	}
	if _, err := values.Fill(strings.Join(s.Path, ":")); err != nil {
		return model.In("path", err)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Files)) {
		if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
			return invalid("files: %.80q must be a path within the cluster's folder", name)
		}
		if _, err := values.fillFile(name, s.Files[name]); err != nil {
			return model.In("files: "+name, err)
		}
	}
	return nil
}
