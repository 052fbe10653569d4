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
		return model.Errorf(model.Invalid, "%s: %s", path, strings.TrimPrefix(err.Error(), "yaml: "))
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

// conform respells keys as the struct has them, and refuses what it has no place for.
func conform(node *yaml.Node, want reflect.Type, name string) error {
	for want.Kind() == reflect.Pointer {
		want = want.Elem()
	}
	nested := want.Kind() == reflect.Struct || want.Kind() == reflect.Map
	switch {
	case node.Kind == yaml.AliasNode || node.Tag == "!!null" && nested:
		return nil
	case node.Tag == "!!null":
		return fmt.Errorf("line %d: %s has no value", node.Line, name)
	case nested && node.Kind != yaml.MappingNode:
		return fmt.Errorf("line %d: %s must hold lines of the form `key: value`", node.Line, name)
	case !nested && node.Kind != yaml.ScalarNode:
		return fmt.Errorf("line %d: %s must be a single value", node.Line, name)
	case want.Kind() == reflect.Int64 && node.Tag != "!!int":
		return fmt.Errorf("line %d: %s must be a plain whole number, not %.40q", node.Line, name, node.Value)
	case !nested:
		return nil
	}
	fields := fieldsOf(want)
	for pair := range slices.Chunk(node.Content, 2) {
		key, inner := pair[0], reflect.TypeFor[string]()
		if want.Kind() == reflect.Struct {
			spelled := strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(key.Value))
			if outer, rest, dotted := strings.Cut(spelled, "."); dotted && fields[outer] != nil {
				return fmt.Errorf("line %d: write %.40q nested, as in `%s: {%.40s: ...}`", key.Line, key.Value, outer, rest)
			}
			if inner = fields[spelled]; inner == nil {
				return fmt.Errorf("line %d: unknown key %.40q%s", key.Line, key.Value, model.Suggest(spelled, slices.Collect(maps.Keys(fields))))
			}
			key.Value = spelled
		}
		if err := conform(pair[1], inner, key.Value); err != nil {
			return err
		}
	}
	return nil
}

func fieldsOf(structure reflect.Type) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	if structure.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(structure) {
			if !field.Anonymous {
				fields[field.Tag.Get("yaml")] = field.Type
			}
		}
	}
	return fields
}
