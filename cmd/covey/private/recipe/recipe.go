// Package recipe is the format that describes a private cluster, and the recipes that are built in.
package recipe

import (
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/cmd/covey/yamlfile"
	"github.com/covey-sched/covey/sched/model"
)

// Recipe says which services make up a cluster, and how clients find them.
type Recipe struct {
	About string `yaml:"about,omitempty"`
	// Unauthenticated services obey whoever reaches them, so the user must vouch for the network.
	Unauthenticated bool `yaml:"unauthenticated,omitempty"`
	// CPUs and Memory are what to book on each node, unless the user says otherwise.
	CPUs       float64     `yaml:"cpus,omitempty"`
	Memory     string      `yaml:"memory,omitempty"`
	Parameters []Parameter `yaml:"parameters,omitempty"`
	// Ports are names, for each of which every node finds a free port.
	Ports []string `yaml:"ports,omitempty"`
	// Settings are for services and clients alike. Client adds to them, or overrides them.
	Settings `yaml:",inline"`
	Client   Settings  `yaml:"client,omitempty"`
	Services []Service `yaml:"services"`
}

// Parameter is a value that the user may give. Without a Default or a Find, the user must.
type Parameter struct {
	Name  string `yaml:"name"`
	About string `yaml:"about,omitempty"`
	// Default is a template, and Find a command that prints the value. Both are worked out on the first node.
	Default *string `yaml:"default,omitempty"`
	Find    string  `yaml:"find,omitempty"`
}

// Service is a program that runs for as long as the cluster does. Prepare, Run and Busy are shell commands.
type Service struct {
	Name string `yaml:"name"`
	// On is First or Each.
	On string `yaml:"on"`
	// After names earlier services, which must be ready on all their nodes before this one starts.
	After []string `yaml:"after,omitempty"`
	// External is "true", or a parameter whose being given means that the service runs elsewhere.
	External string `yaml:"external,omitempty"`
	Prepare  string `yaml:"prepare,omitempty"`
	Run      string `yaml:"run,omitempty"`
	Ready    Ready  `yaml:"ready,omitempty"`
	Restarts *int64 `yaml:"restarts,omitempty"`
	Busy     string `yaml:"busy,omitempty"`
}

// Where a service runs.
const (
	First = "first"
	Each  = "each"
)

// Ready holds when all of its conditions do.
type Ready struct {
	// Port names one that takes connections.
	Port string `yaml:"port,omitempty"`
	// Says is part of a line of the service's output.
	Says string `yaml:"says,omitempty"`
	// Check is a shell command that succeeds.
	Check  string `yaml:"check,omitempty"`
	Within string `yaml:"within,omitempty"`
}

// IsExternal reports whether the service is not to be started, with the parameters that the user gave.
func (s *Service) IsExternal(given Values) bool {
	return s.External == "true" || given[s.External] != ""
}

//go:embed builtin/*.yaml
var builtin embed.FS

// Builtins returns the names of the built-in recipes.
func Builtins() (names []string) {
	entries, _ := builtin.ReadDir("builtin")
	for _, entry := range entries {
		names = append(names, strings.TrimSuffix(entry.Name(), ".yaml"))
	}
	return names
}

// Source returns the text of a built-in recipe.
func Source(name string) (text []byte, found bool) {
	text, err := builtin.ReadFile("builtin/" + strings.ToLower(name) + ".yaml")
	return text, err == nil
}

// Load reads and checks the built-in recipe of that name, or else the file.
func Load(name string) (*Recipe, error) {
	r := new(Recipe)
	var err error
	if text, found := Source(name); found {
		err = yaml.Unmarshal(text, r)
	} else if _, err = os.Stat(name); errors.Is(err, fs.ErrNotExist) && name != "-" {
		err = invalid("%q is neither a file nor a built-in recipe (%s)%s", name, strings.Join(Builtins(), ", "), model.Suggest(name, Builtins()))
	} else {
		err = yamlfile.Read(name, r)
	}
	if err != nil {
		return nil, err
	}
	return r, model.In(name, r.check())
}

// Accept checks the parameters that a user gave, and returns them as the recipe spells them.
func (r *Recipe) Accept(typed map[string]string) (Values, error) {
	given := Values{}
	for _, key := range slices.Sorted(maps.Keys(typed)) {
		name := strings.ReplaceAll(strings.ToLower(key), "-", "_")
		if err := known("parameter", name, r.parameterNames()); err != nil {
			return nil, err
		}
		// `--set store=$UNSET` must not quietly mean the default.
		if given[name] = typed[key]; typed[key] == "" {
			return nil, invalid("the parameter %s has an empty value", name)
		}
		if err := CheckValue(name, typed[key]); err != nil {
			return nil, err
		}
	}
	for _, p := range r.Parameters {
		if given[p.Name] == "" && p.Default == nil && p.Find == "" {
			return nil, invalid("%v", p.Missing())
		}
	}
	return given, nil
}

// Missing is the error for a parameter that has no value.
func (p *Parameter) Missing() error {
	about := ""
	if p.About != "" {
		about = " (" + p.About + ")"
	}
	return fmt.Errorf("the recipe needs --set %s=VALUE%s", p.Name, about)
}

func (r *Recipe) parameterNames() (names []string) {
	for _, p := range r.Parameters {
		names = append(names, p.Name)
	}
	return names
}
