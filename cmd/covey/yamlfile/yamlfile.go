// Package yamlfile reads the YAML files that users write, strictly and with helpful errors.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/covey-sched/covey/sched/model"
)

const maxSize = model.MiB

// Read decodes the file at path, or standard input for "-", into a struct with yaml tags.
func Read(path string, into any) error {
	source := os.Stdin
	if path != "-" {
		var err error
		if source, err = os.Open(path); err != nil {
			return model.Errorf(model.Invalid, "%v", err)
		}
		defer source.Close()
	}
	if err := decode(source, into); err != nil {
		return model.Errorf(model.Invalid, "%s: %s", path, strings.NewReplacer("yaml: ", "", "cannot start any token", "cannot start any token, such as a tab in the indentation").Replace(err.Error()))
	}
	return nil
}

func decode(source io.Reader, into any) error {
	text, err := io.ReadAll(io.LimitReader(source, int64(maxSize)+1))
	if err != nil {
		return err
	}
	if model.Bytes(len(text)) > maxSize {
		return fmt.Errorf("it is larger than the limit of %s", maxSize)
	}
	found := false
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case document.Content[0].Tag == "!!null":
			continue
		case found:
			return fmt.Errorf("line %d: a second document begins; keep all keys in one", document.Line)
		}
		found = true
		if err := conform(document.Content[0], reflect.TypeOf(into), "the file"); err != nil {
			return err
		}
		if err := document.Decode(into); err != nil {
			return err
		}
	}
}

// selfDecoding is a type that takes more than one form, and checks them itself.
type selfDecoding interface{ UnmarshalYAML(func(any) error) error }

// conform respells keys as the struct has them, and refuses what it has no place for.
func conform(node *yaml.Node, want reflect.Type, name string) error {
	optional := want.Kind() == reflect.Pointer
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	kind := want.Kind()
	nested := kind == reflect.Struct || kind == reflect.Map
	switch null := node.Tag == "!!null"; {
	case null && optional && kind == reflect.Map:
		return fmt.Errorf("line %d: %s has no value; write {} for none", node.Line, name)
	case node.Kind == yaml.AliasNode || null && nested:
		return nil
	case null:
		return fmt.Errorf("line %d: %s has no value", node.Line, name)
	case node.Kind == yaml.MappingNode && reflect.PointerTo(want).Implements(reflect.TypeFor[selfDecoding]()):
		return conformPairs(node, reflect.TypeFor[map[string]string]())
	case nested && node.Kind != yaml.MappingNode:
		return fmt.Errorf("line %d: %s must hold lines of the form `key: value`", node.Line, name)
	case nested:
		return conformPairs(node, want)
	case kind == reflect.Slice && node.Kind != yaml.SequenceNode:
		return fmt.Errorf("line %d: %s must be a list, as in [a, b] or on lines that begin with a dash", node.Line, name)
	case kind == reflect.Slice:
		for _, item := range node.Content {
			if err := conform(item, want.Elem(), "an item of "+name); err != nil {
				return err
			}
		}
	case node.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: %s must be a single value", node.Line, name)
	case kind == reflect.Int64 && node.Tag != "!!int":
		return fmt.Errorf("line %d: %s must be a plain whole number, not %.40q", node.Line, name, node.Value)
	case kind == reflect.Float64 && node.Tag != "!!int" && node.Tag != "!!float":
		return fmt.Errorf("line %d: %s must be a plain number such as 2 or 0.5, not %.40q", node.Line, name, node.Value)
	case kind == reflect.Bool && node.Decode(new(bool)) != nil:
		return fmt.Errorf("line %d: %s must be true or false, not %.40q", node.Line, name, node.Value)
	case strings.HasPrefix(node.Tag, "!") && !strings.HasPrefix(node.Tag, "!!"): // YAML would drop an expression's leading !
		return fmt.Errorf("line %d: %s begins with !, so it needs quotes", node.Line, name)
	}
	return nil
}

func conformPairs(node *yaml.Node, want reflect.Type) error {
	fields := fieldsOf(want)
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0]
		var inner reflect.Type
		switch spelled := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(key.Value)); {
		case key.Tag == "!!merge":
			inner = want
		case want.Kind() == reflect.Map:
			inner = want.Elem()
		case fields[spelled] != nil:
			key.Value, inner = spelled, fields[spelled]
		default:
			if outer, rest, dotted := strings.Cut(spelled, "."); dotted && fields[outer] != nil {
				return fmt.Errorf("line %d: write %.40q nested, as in `%s: {%.40s: ...%s`", key.Line, key.Value, outer,
					strings.ReplaceAll(rest, ".", ": {"), strings.Repeat("}", 1+strings.Count(rest, ".")))
			}
			return fmt.Errorf("line %d: unknown key %.40q%s", key.Line, key.Value, model.Suggest(spelled, slices.Collect(maps.Keys(fields))))
		}
		if err := conform(pair[1], inner, fmt.Sprintf("%.80s", key.Value)); err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(structure reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if structure.Kind() != reflect.Struct {
		return fields
	}
	for field := range structure.Fields() {
		switch key, options, _ := strings.Cut(field.Tag.Get("yaml"), ","); {
		case options == "inline":
			maps.Copy(fields, fieldsOf(field.Type))
		case key != "-":
			fields[key] = field.Type
		}
	}
	return fields
}
