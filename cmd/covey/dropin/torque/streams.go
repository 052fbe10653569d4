package torque

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/node/api"
)

// streams returns the patterns of a job's two files. Without defaults, one that no option speaks of has none.
func (d draft) streams(defaults bool) (output, errors string, err error) {
	var outputErr, errorsErr error
	if defaults || d.output != "" || strings.Contains(d.keep, "o") {
		output, outputErr = d.stream("o", d.output)
	}
	if defaults || d.errors != "" || strings.Contains(d.keep, "e") {
		errors, errorsErr = d.stream("e", d.errors)
	}
	output, errors = merge(d.join, output, errors)
	return output, errors, cmp.Or(outputErr, errorsErr)
}

func merge(join, output, errors string) (string, string) {
	switch join {
	case "oe":
		return output, output
	case "eo":
		return errors, errors
	}
	return output, errors
}

// stream returns the pattern of the file for o or e, given the option's value.
func (d draft) stream(letter, given string) (pattern string, err error) {
	base, isDevice := d.from.dir, false
	host, path, hasHost := strings.Cut(given, ":")
	if hasHost = hasHost && !strings.ContainsAny(host, "/$"); !hasHost {
		path = given
	}
	rest, atHome := strings.CutPrefix(path, "~/")
	if path == "~" {
		rest, atHome = "", true
	}
	switch {
	case strings.Contains(d.keep, letter):
		path = ""
		base, err = d.from.inHome("", "-k")
	case path == "" && !atHome:
		base = d.workDir
	case atHome || hasHost && !filepath.IsAbs(path) || strings.Contains(path, "$HOME") || strings.Contains(path, "${HOME}"):
		path = rest
		base, err = d.from.inHome("", given)
	}
	fields := d.pathFields()
	if pattern = kit.Pattern(path, fields); !filepath.IsAbs(pattern) {
		pattern = api.Literal(strings.TrimSuffix(base, "/")) + "/" + pattern
	}
	if info, err := os.Stat(pattern); err == nil {
		isDevice = info.Mode()&os.ModeDevice != 0
	}
	switch isArray := d.job.Array != ""; {
	case kit.IsFolder(strings.ReplaceAll(pattern, "{{", "{")):
		if pattern = strings.TrimSuffix(pattern, "/") + "/{name}." + letter + "{job}"; d.subjobs {
			pattern += ".{task}"
		} else if isArray {
			pattern += "-{task}"
		}
	case d.subjobs:
		pattern = strings.ReplaceAll(pattern, "^array_index^", "{task}")
	case isArray && !isDevice:
		pattern += "-{task}"
	}
	return pattern, err
}

// pathFields has the job's variables, as far as they are known before it starts.
func (d draft) pathFields() map[string]string {
	fields := d.identity(&d.job)
	for name, value := range d.inherited() {
		fields[name] = cmp.Or(fields[name], api.Literal(value))
	}
	for name, value := range map[string]string{"HOME": d.from.Home, "USER": d.from.Name, "LOGNAME": d.from.Name} {
		fields[name] = api.Literal(value)
	}
	fields["HOSTNAME"] = "{node}"
	return fields
}
