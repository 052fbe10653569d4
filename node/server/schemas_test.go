package server

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

// schemaSet turns the API's types into JSON schemas. A field is required unless it is omitted when empty, or has a default.
type schemaSet struct {
	named    jsonschema.Definitions
	answered map[string]bool
	comments map[string]string
	// enums has the string constants of each type.
	enums map[string][]string
}

func newSchemaSet(t *testing.T) *schemaSet {
	s := &schemaSet{named: jsonschema.Definitions{}, answered: map[string]bool{}, enums: map[string][]string{}}
	var source jsonschema.Reflector
	for _, dir := range []string{"../../sched/model", "../api"} {
		check(t, source.AddGoComments(reflect.TypeFor[Server]().PkgPath(), dir, jsonschema.WithFullComment()))
		inspect(t, dir, func(node ast.Node) {
			// No client sees NotLeader, since the node tries again.
			if spec, ok := node.(*ast.ValueSpec); ok && len(spec.Values) == 1 && literal(spec.Values[0]) != string(model.NotLeader) {
				s.enums[lastName(spec.Type)] = append(s.enums[lastName(spec.Type)], literal(spec.Values[0]))
			}
		})
	}
	s.comments = source.CommentMap
	return s
}

// answer leaves objects open, so that a generated client outlives an upgrade.
func (s *schemaSet) answer(value any) object {
	if mediaType, raw := value.(string); raw {
		return object{mediaType: object{"schema": object{"type": "string", "format": "binary"}}}
	}
	schema, named := s.reflect(value, false)
	for name, definition := range named {
		s.answered[name] = true
		if name == "Settings" || name == "Retention" { // api.SettingsOf spells every setting out
			definition.Required = slices.Collect(definition.Properties.KeysFromOldest())
		}
	}
	return object{"application/json": object{"schema": schema}}
}

// requestBody closes objects, as the handlers do. So a type that is also in answers needs a second name.
func (s *schemaSet) requestBody(value any) object {
	if _, raw := value.(string); raw {
		return object{"required": true, "content": s.answer(value)}
	}
	schema, named := s.reflect(value, true)
	body := named[path.Base(schema.Ref)]
	if _, is := value.(api.Submission); is {
		body.If = &jsonschema.Schema{Required: []string{"external"}, Extras: object{"properties": object{"external": object{"const": true}}}}
		body.Then, body.Else = &jsonschema.Schema{Required: []string{"app"}}, &jsonschema.Schema{Required: []string{"command"}}
	}
	return object{"required": len(body.Required) > 0 || body.If != nil, "content": object{"application/json": object{"schema": schema}}}
}

func (s *schemaSet) reflect(value any, inRequest bool) (*jsonschema.Schema, jsonschema.Definitions) {
	reflector := jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: !inRequest, Mapper: s.scalar, LookupComment: s.comment}
	reflector.Namer = func(t reflect.Type) string {
		switch {
		case t.Kind() != reflect.Struct && t.Name() != "":
			return t.String() // or model.Task would be taken for api.Task
		case inRequest && s.answered[t.Name()]:
			return t.Name() + "Input"
		}
		return t.Name()
	}
	schema := reflector.Reflect(value)
	named := schema.Definitions
	schema.Version, schema.Definitions = "", nil
	for _, definition := range named {
		for name, property := range definition.Properties.FromOldest() {
			if property.Default != nil {
				definition.Required = slices.DeleteFunc(definition.Required, func(required string) bool { return required == name })
			}
			if property.OneOf != nil { // nullable, which generators know better as a list of types
				*property = *property.OneOf[0]
				property.Type, property.Extras = "", object{"type": []string{property.Type, "null"}}
			}
		}
	}
	maps.Copy(s.named, named)
	return schema, named
}

// scalar gives formats, without which generators choose 32 bits for a size in bytes.
func (s *schemaSet) scalar(t reflect.Type) *jsonschema.Schema {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[model.State]() || t == reflect.TypeFor[model.Code]():
		return &jsonschema.Schema{Type: "string", Extras: object{"enum": s.enums[t.Name()]}}
	case t == reflect.TypeFor[[]byte]():
		return &jsonschema.Schema{Type: "string", Format: "byte", ContentEncoding: "base64"}
	case kind == reflect.Int32:
		return &jsonschema.Schema{Type: "integer", Format: "int32"}
	case kind == reflect.Int || kind == reflect.Int64:
		return &jsonschema.Schema{Type: "integer", Format: "int64"}
	case kind == reflect.Uint32 || kind == reflect.Uint64:
		return &jsonschema.Schema{Type: "integer", Format: "int64", Minimum: "0"}
	case kind == reflect.Float64:
		return &jsonschema.Schema{Type: "number", Format: "double"}
	}
	return nil
}

var goName = regexp.MustCompile(`\b[A-Z]\w*`)

// comment returns that of a type or its field, with fields under their JSON names.
// A field without one shares that of an earlier field which names it.
func (s *schemaSet) comment(t reflect.Type, field string) string {
	if t.Kind() != reflect.Struct {
		return ""
	}
	key := t.PkgPath() + "." + t.Name()
	subject, text := "", ""
	if field == "" {
		subject = t.Name()
		text = strings.TrimPrefix(s.comments[key], subject)
	} else {
		for other := range t.Fields() {
			said := s.comments[key+"."+other.Name]
			if said != "" && (other.Name == field || slices.Contains(goName.FindAllString(said, -1), field)) {
				text = said
			}
			if other.Name == field {
				break
			}
		}
	}
	return subject + goName.ReplaceAllStringFunc(strings.ReplaceAll(text, "\n", " "), func(word string) string {
		named, _ := t.FieldByName(word)
		if name, _, _ := strings.Cut(named.Tag.Get("json"), ","); name != "" {
			return "`" + name + "`"
		}
		return word
	})
}

// inspect visits the syntax of a package, without its tests.
func inspect(t *testing.T, dir string, visit func(ast.Node)) {
	files, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, name := range slices.DeleteFunc(files, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.SkipObjectResolution)
		check(t, err)
		for node := range ast.Preorder(file) {
			visit(node)
		}
	}
}

// literal returns the value of a string literal, and otherwise nothing.
func literal(node ast.Node) (text string) {
	if basic, ok := node.(*ast.BasicLit); ok {
		text, _ = strconv.Unquote(basic.Value)
	}
	return text
}

// lastName returns b for both b and a.b, and otherwise nothing.
func lastName(node ast.Node) string {
	switch node := node.(type) {
	case *ast.Ident:
		return node.Name
	case *ast.SelectorExpr:
		return node.Sel.Name
	}
	return ""
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
