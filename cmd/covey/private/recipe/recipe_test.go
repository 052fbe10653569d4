package recipe

import (
	"cmp"
	"encoding/json"
	"encoding/xml"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/sched/model"
)

func loadText(t *testing.T, text string) (*Recipe, error) {
	path := filepath.Join(t.TempDir(), "recipe.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(path)
}

func TestBuiltinsAreWhatUsersWrite(t *testing.T) {
	if len(Builtins()) == 0 {
		t.Fatal("none is built in")
	}
	for _, name := range Builtins() {
		builtin, err := Load(name)
		text, _ := Source(name)
		copied, copyErr := loadText(t, strings.ReplaceAll(string(text), "\n", "\r\n"))
		if err != nil || copyErr != nil || !reflect.DeepEqual(builtin, copied) {
			t.Errorf("%s differs from its copy: %v, %v", name, err, copyErr)
		}
	}
}

func TestBuiltinsFindADistribution(t *testing.T) {
	for _, c := range []struct{ recipe, parameter, program string }{
		{"hadoop", "hadoop_home", "hadoop"}, {"hadoop", "java_home", "java"}, {"spark", "spark_home", "spark-submit"},
	} {
		r, err := Load(c.recipe)
		if err != nil {
			t.Fatal(err)
		}
		home, links := filepath.Join(t.TempDir(), "a $home"), t.TempDir()
		err = os.MkdirAll(filepath.Join(home, "bin"), 0o700)
		for _, program := range []string{c.program, "spark-class"} {
			err = cmp.Or(err, os.WriteFile(filepath.Join(home, "bin", program), nil, 0o700))
		}
		if err := cmp.Or(err, os.Symlink(filepath.Join(home, "bin", c.program), filepath.Join(links, c.program))); err != nil {
			t.Fatal(err)
		}
		for _, variable := range []string{strings.ToUpper(c.parameter) + "=" + home, "PATH=" + links + ":/usr/bin:/bin"} {
			find := exec.Command("/bin/sh", "-ec", r.Parameters[slices.Index(r.parameterNames(), c.parameter)].Find)
			find.Env = []string{variable}
			if found, err := find.Output(); err != nil || string(found) != home+"\n" {
				t.Errorf("%s with %s: got %q, %v", c.parameter, variable, found, err)
			}
		}
	}
}

func TestAnyCase(t *testing.T) {
	r, err := loadText(t, "Services: [{Name: a, ON: First, Run: x, External: False}, {name: b, external: True}]")
	if err != nil || r.Services[0].On != First || r.Services[0].IsExternal(nil) || !r.Services[1].IsExternal(nil) {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestBadRecipes(t *testing.T) {
	const good = "\nservices: [{name: a, on: each, run: x}]"
	for text, want := range map[string]string{
		"":                               "no services",
		"servces: []":                    `line 1: unknown key "servces"; did you mean "services"?`,
		"services: [{on: each, run: x}]": "service 1: it has no name",
		"services: [{name: a, on: eech, run: x}]":                              `did you mean "each"?`,
		"services: [{name: a, on: each}]":                                      "nothing to run",
		"services: [{name: a, on: each, run: x, restarts: -1}]":                "negative",
		"services: [{name: a, on: each, run: x, after: [a]}]":                  `no earlier service "a"`,
		"services: [{name: a, on: each, run: x, external: db}]":                `no parameter "db"`,
		"services: [{name: a, on: each, run: x, ready: {port: 80}}]":           `no port named "80"`,
		"services: [{name: a, on: each, run: x, ready: {within: 30}}]":         "ambiguous",
		"services: [{name: a, on: each, run: 'cd {{dir}}'}]":                   `write "$dir" for {{dir}}`,
		"services: [{name: a, on: each, run: x}, {name: a, on: each, run: x}]": "an earlier service has that name",
		"memory: 4" + good:         "memory",
		"cpus: -1" + good:          "cpus",
		"ports: [dir]" + good:      `"dir" is taken`,
		"ports: [web-port]" + good: "lower-case letters",
		"parameters: [{name: p, default: x, find: y}]" + good:         "exclude each other",
		"parameters: [{name: p, default: '{{q}}'}, {name: q}]" + good: `no value "q"`,
		"env: {A: '{{addrss}}'}" + good:                               `env: A: there is no value "addrss"; did you mean "address"?`,
		"path: ['{{home}}/bin']" + good:                               `path: there is no value "home"`,
		"env: {A=B: x}" + good:                                        "not the name of a variable",
		"client: {files: {../x: y}}" + good:                           "within the cluster's folder",
		"files: {a.yaml: 'a: [{{dir}}'}" + good:                       "files: a.yaml",
	} {
		if _, err := loadText(t, text); model.CodeOf(err) != model.Invalid || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestParameters(t *testing.T) {
	r := &Recipe{Parameters: []Parameter{{Name: "data_dir", About: "where the data is"}}}
	if given, err := r.Accept(Values{"Data-Dir": "/a b"}); err != nil || given["data_dir"] != "/a b" {
		t.Errorf("got %v, %v", given, err)
	}
	for want, typed := range map[string]Values{"--set data_dir=VALUE (where the data is)": nil, "one line": {"data_dir": "a\nb"}} {
		if _, err := r.Accept(typed); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", typed, err, want)
		}
	}
}

func TestValuesStayText(t *testing.T) {
	type document struct {
		A string `xml:"a" yaml:"a" json:"a"`
		B string `xml:"b,attr" yaml:"b" json:"b"`
		N int    `xml:"n" yaml:"n" json:"n"`
	}
	for _, value := range []string{`</a><b c="d"> &amp;`, `x", "n": 2, "y": "\`, "x, n: 2} # '", "no", "007", "*x", "{{n}}", "COVEY2VALUE"} {
		for _, file := range []struct {
			name, template string
			parse          func([]byte, any) error
		}{
			{"a.xml", `<d b="/{{v}}"><a>{{v}}</a><n>{{n}}</n></d>`, xml.Unmarshal},
			{"a.json", `{"a": "{{v}}", "b": "/{{ v }}", "n": {{n}}}`, json.Unmarshal},
			{"a.yaml", `{a: {{v}}, b: '/{{v}}', n: {{n}}}`, yaml.Unmarshal},
			{"a.yml", "a: |-\n  {{v}}\nb: /{{v}}\nn: {{n}}", yaml.Unmarshal},
		} {
			var got document
			text, err := Values{"v": value, "n": "1"}.fillFile(file.name, file.template)
			if err == nil {
				err = file.parse([]byte(text), &got)
			}
			if err != nil || got != (document{value, "/" + value, 1}) {
				t.Errorf("%q in %s: got %+v, %v from %s", value, file.name, got, err, text)
			}
		}
	}
}
