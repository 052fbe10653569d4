// Package match compiles the expressions by which jobs choose nodes and nodes choose jobs.
// They run in the leader's loop, so they have no loops and no way to make large values.
package match

import (
	"cmp"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/expr-lang/expr"
	"github.com/expr-lang/expr/file"
	"github.com/expr-lang/expr/parser"
	"github.com/expr-lang/expr/vm"

	"github.com/covey-sched/covey/sched/model"
)

// Node is what --require and --rank see. Memory is in bytes.
type Node struct {
	Name       string             `expr:"name"`
	Rack       string             `expr:"rack"`
	Arch       string             `expr:"arch"`
	CPUs       float64            `expr:"cpus"`
	Memory     float64            `expr:"memory"`
	Load       float64            `expr:"load"`
	Labels     map[string]string  `expr:"labels"`
	Resources  map[string]float64 `expr:"resources"`
	LoadPerCPU float64            `expr:"load_per_cpu"`
	// Sensors holds float64s. One that is missing is nil, which no comparison holds of.
	Sensors map[string]any `expr:"sensors"`
}

// Offered is what a node's accept and rank see.
type Offered struct {
	Job Job `expr:"job"`
}

// Job describes one task of a job. Time is its limit in seconds, and decades if it has none.
type Job struct {
	Name        string             `expr:"name"`
	User        string             `expr:"user"`
	Queue       string             `expr:"queue"`
	CPUs        float64            `expr:"cpus"`
	Memory      float64            `expr:"memory"`
	Time        float64            `expr:"time"`
	Preemptible bool               `expr:"preemptible"`
	Resources   map[string]float64 `expr:"resources"`
}

// Expression is a compiled condition or score over a Subject.
type Expression[Subject Node | Offered] struct {
	// Live says that it reads a node's load or sensors.
	Live bool
	// Sensors are those that it names.
	Sensors []string
	program *vm.Program
	machine vm.VM
}

// functions are the only ones of the language's that may be called.
var functions = []string{"abs", "ceil", "float", "floor", "int", "len", "lower", "max", "min", "upper"}

// Condition compiles an expression that is true or false.
func Condition[Subject Node | Offered](text string) (*Expression[Subject], error) {
	return compile[Subject](text, "true or false", reflect.Bool)
}

// Score compiles an expression that gives a number, or a truth that counts as 1 or 0.
func Score[Subject Node | Offered](text string) (*Expression[Subject], error) {
	return compile[Subject](text, "a number, or true or false", reflect.Bool, reflect.Int, reflect.Float64)
}

func compile[Subject Node | Offered](text, wanted string, kinds ...reflect.Kind) (*Expression[Subject], error) {
	if len(text) > model.MaxExpression {
		return nil, model.Errorf(model.TooLarge, "the expression has %d bytes; the limit is %d", len(text), model.MaxExpression)
	}
	subject := reflect.TypeFor[Subject]()
	plain, err := expandUnits(text, subject == reflect.TypeFor[Offered]())
	if err != nil {
		return nil, explain(text, err)
	}
	tree, err := parser.Parse(plain)
	if err != nil {
		return nil, explain(text, err)
	}
	found := vet(tree, subject)
	if found.fault != nil {
		return nil, explain(text, found.fault)
	}
	program, err := expr.Compile(plain, expr.Env(new(Subject)))
	if err != nil {
		return nil, explain(text, err)
	}
	if kind := program.Node().Type().Kind(); kind != reflect.Interface && !slices.Contains(kinds, kind) {
		return nil, explain(text, errors.New("it must give "+wanted))
	}
	return &Expression[Subject]{Live: found.live, Sensors: found.sensors, program: program}, nil
}

func explain(text string, err error) error {
	message := err.Error()
	if located, ok := errors.AsType[*file.Error](err); ok {
		message = located.Message // its column would count the units as expanded
	}
	switch {
	case strings.Contains(message, `Operator("=")`):
		message = "write == to compare"
	case strings.Contains(message, "mismatched types") && strings.Contains(text, "labels"):
		message += `; a label is text, so write labels.x == "4" or int(labels.x) > 4`
	}
	return model.Errorf(model.Invalid, "in `%.200s`: %s", text, message)
}

// Value returns the score of subject, or 1 if the condition holds. One that cannot be worked out is 0.
// An Expression is for one goroutine.
func (e *Expression[Subject]) Value(subject *Subject) float64 {
	result, _ := e.machine.Run(e.program, subject)
	switch value := result.(type) {
	case bool:
		if value {
			return 1
		}
	case int:
		return float64(value)
	case float64:
		if !math.IsNaN(value) {
			return value
		}
	}
	return 0
}

// CheckOwner checks a node's accept and rank, either of which may be empty.
func CheckOwner(accept, rank string) error {
	_, acceptErr := Condition[Offered](cmp.Or(accept, "true"))
	_, rankErr := Score[Offered](cmp.Or(rank, "0"))
	return cmp.Or(model.In("accept", acceptErr), model.In("rank", rankErr))
}
