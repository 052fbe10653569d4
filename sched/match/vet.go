package match

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/expr-lang/expr/ast"
	"github.com/expr-lang/expr/parser"

	"github.com/covey-sched/covey/sched/model"
)

// token matches quoted text and names too, so that digits within them are left alone.
var token = model.Pattern(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|` + "`[^`]*`" + `|[A-Za-z_]\w*|\d+(?:\.\d+)?[A-Za-z]\w*`)

// expandUnits turns sizes into bytes and, where there are times, those into seconds.
// The results have a decimal point, by which vet tells them from bare whole numbers.
func expandUnits(text string, times bool) (plain string, fault error) {
	plain = token().ReplaceAllStringFunc(text, func(word string) string {
		if word[0] < '0' || word[0] > '9' {
			return word
		}
		size, sizeErr := model.ParseBytes(word)
		span, timeErr := model.ParseDuration(word)
		switch isTime := times && timeErr == nil; {
		case sizeErr == nil && isTime && strings.HasSuffix(word, "m"):
			fault = fmt.Errorf("%s is ambiguous; write %sin for minutes or %s for a size", word, word, strings.ToUpper(word))
		case sizeErr == nil:
			return strconv.FormatFloat(float64(size), 'f', 1, 64)
		case isTime:
			return strconv.FormatFloat(span.Seconds(), 'f', 3, 64)
		default:
			fault = sizeErr
		}
		return word
	})
	return plain, fault
}

// vetter refuses what is mistyped, ambiguous or could run for long.
type vetter struct {
	subject reflect.Type
	live    bool
	sensors []string
	fault   error
}

func vet(tree *parser.Tree, subject reflect.Type) *vetter {
	v := &vetter{subject: subject}
	ast.Walk(&tree.Node, v)
	return v
}

var errFunctions = errors.New("the only functions are " + strings.Join(functions, ", "))

// Visit meets a node after those within it. Its fault wins, or a call's name would pass for a mistyped field.
func (v *vetter) Visit(node *ast.Node) { v.fault = cmp.Or(v.check(*node), v.fault) }

func (v *vetter) check(node ast.Node) error {
	switch n := node.(type) {
	case *ast.IdentifierNode:
		v.live = v.live || n.Value == model.Load || n.Value == model.LoadPerCPU || n.Value == "sensors"
		return checkField(v.subject, "", n.Value)
	case *ast.MemberNode:
		if field, ok := n.Property.(*ast.StringNode); ok && n.Node.String() == "job" {
			return checkField(reflect.TypeFor[Job](), "job.", field.Value)
		} else if ok && n.Node.String() == "sensors" {
			v.sensors = append(v.sensors, field.Value)
		}
	case *ast.BinaryNode:
		if _, named := n.Right.(*ast.IdentifierNode); n.Operator == "-" && named && strings.HasPrefix(n.Left.String(), "labels.") {
			return fmt.Errorf(`write a label with a dash in its name as labels["%s-%s"]`, strings.TrimPrefix(n.Left.String(), "labels."), n.Right)
		}
		if n.Operator == ".." {
			return errors.New("ranges are not allowed; compare with >= and <=")
		}
		if _, fixed := n.Right.(*ast.StringNode); n.Operator == "matches" && !fixed {
			return errors.New("the pattern after matches must be quoted text")
		}
		if slices.Contains([]string{"==", "!=", "<", "<=", ">", ">="}, n.Operator) {
			return cmp.Or(checkUnit(n.Left, n.Right), checkUnit(n.Right, n.Left))
		}
	case *ast.CallNode:
		return errFunctions
	case *ast.BuiltinNode:
		if !slices.Contains(functions, n.Name) {
			return errFunctions
		}
	case *ast.VariableDeclaratorNode, *ast.SequenceNode:
		return errors.New("write one expression, without let or ;")
	}
	return nil
}

func checkField(subject reflect.Type, prefix, name string) error {
	var names []string
	for field := range subject.Fields() {
		names = append(names, prefix+field.Tag.Get("expr"))
	}
	switch {
	case slices.Contains(names, prefix+name):
		return nil
	case len(names) == 1:
		return fmt.Errorf("%q is unknown; a job's fields are written like job.cpus, and text needs quotes", name)
	}
	return fmt.Errorf("%q is not one of %s (text needs quotes)%s", prefix+name, strings.Join(names, ", "), model.Suggest(prefix+name, names))
}

func checkUnit(field, other ast.Node) error {
	if _, isNil := other.(*ast.NilNode); isNil && strings.HasPrefix(field.String(), "labels") {
		return errors.New(`a label that a node lacks is "", not nil`)
	}
	number, bare := other.(*ast.IntegerNode)
	switch name := strings.TrimPrefix(field.String(), "job."); {
	case !bare || number.Value == 0:
	case name == "memory":
		return fmt.Errorf("memory of %d is ambiguous without a unit; write %[1]dM or %[1]dG", number.Value)
	case name == "time":
		return fmt.Errorf("a time of %d is ambiguous without a unit; write %[1]ds, %[1]dmin or %[1]dh", number.Value)
	}
	return nil
}
