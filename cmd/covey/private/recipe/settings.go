package recipe

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/sched/model"
)

// Settings are variables and files, as templates.
type Settings struct {
	Env map[string]string `yaml:"env,omitempty"`
	// Path has folders to put at the front of PATH.
	Path  []string          `yaml:"path,omitempty"`
	Files map[string]string `yaml:"files,omitempty"`
}

// Values are what templates have as {{name}}, and commands as $name.
type Values map[string]string

var placeholder = model.Pattern(`\{\{ *(\w+) *\}\}`)

// Write puts the files into the folder that is the value "dir", and the variables into env.
func (s *Settings) Write(values Values, env map[string]string) error {
	dir, err := os.OpenRoot(values["dir"])
	if err != nil {
		return err
	}
	defer dir.Close()
	for name, template := range s.Files {
		text, err := values.fillFile(name, template)
		if err := cmp.Or(err, dir.MkdirAll(filepath.Dir(name), 0o700), dir.WriteFile(name, []byte(text), 0o600)); err != nil {
			return err
		}
	}
	for name, template := range s.Env {
		if env[name], err = values.Fill(template); err != nil {
			return err
		}
	}
	for _, template := range slices.Backward(s.Path) {
		folder, err := values.Fill(template)
		if err != nil {
			return err
		}
		env["PATH"] = strings.Trim(folder+":"+env["PATH"], ":") // an empty entry would mean the current folder
	}
	return nil
}

// Fill puts values into a template as they are.
func (v Values) Fill(template string) (string, error) {
	return v.fill(template, func(value string) string { return value })
}

func (v Values) fill(template string, escape func(string) string) (filled string, err error) {
	filled = placeholder().ReplaceAllStringFunc(template, func(match string) string {
		name := strings.Trim(match, "{ }")
		err = cmp.Or(err, known("value", name, slices.Collect(maps.Keys(v))))
		return escape(v[name])
	})
	return filled, err
}

// fillFile keeps values from becoming syntax, in the format that the file's name says.
func (v Values) fillFile(name, template string) (string, error) {
	switch strings.ToLower(filepath.Ext(name)) {
	case ".xml":
		return v.fill(template, func(value string) string {
			var escaped bytes.Buffer
			_ = xml.EscapeText(&escaped, []byte(value))
			return escaped.String()
		})
	case ".json":
		return v.fill(template, func(value string) string {
			quoted, _ := json.Marshal(value)
			return string(quoted[1 : len(quoted)-1])
		})
	case ".properties":
		return v.fill(template, strings.NewReplacer(`\`, `\\`).Replace)
	case ".yaml", ".yml":
		return v.fillYAML(template)
	}
	return v.Fill(template)
}

var wholeNumber = model.Pattern(`^(0|[1-9]\d*)$`)

// fillYAML parses first and fills afterwards, since no one escape suits all of YAML's ways to write text.
func (v Values) fillYAML(template string) (string, error) {
	var marks []string
	marked, err := v.fill(template, func(value string) string {
		mark := fmt.Sprintf("COVEY%dVALUE", len(marks))
		marks = append(marks, mark, value)
		return mark
	})
	if err != nil || marks == nil {
		return marked, err
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(marked), &document); err != nil {
		return "", invalid("%v", err)
	}
	replacer := strings.NewReplacer(marks...)
	var visit func(*yaml.Node)
	visit = func(node *yaml.Node) {
		if filled := replacer.Replace(node.Value); filled != node.Value {
			if node.Value = filled; node.Style == 0 && wholeNumber().MatchString(filled) {
				node.Tag = "!!int"
			} else {
				node.Style = yaml.DoubleQuotedStyle
			}
		}
		for _, child := range node.Content {
			visit(child)
		}
	}
	visit(&document)
	text, err := yaml.Marshal(&document)
	return string(text), err
}
