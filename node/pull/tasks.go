package pull

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/service"
	"github.com/covey-sched/covey/sched/model"
)

// task is what a fetch command prints.
type task struct {
	ID json.RawMessage `json:"id"`
	api.Submission
}

// parse reads JSON objects, on one line each or on several. After nonsense it goes on at the next line.
func (s *source) parse(output []byte) (drafts []api.Draft, refused []service.Verdict) {
	output = bytes.TrimPrefix(output, []byte("\uFEFF"))
	for output = bytes.TrimSpace(output); len(output) > 0; output = bytes.TrimSpace(output) {
		if len(drafts)+len(refused) == model.MaxPulled {
			return drafts, append(refused, service.Verdict{Reason: fmt.Sprintf("one fetch may print %d tasks; the rest was not read", model.MaxPulled)})
		}
		var object json.RawMessage
		if output[0] != '{' || json.NewDecoder(bytes.NewReader(output)).Decode(&object) != nil {
			var line []byte
			line, output, _ = bytes.Cut(output, []byte("\n"))
			refused = append(refused, service.Verdict{Reason: fmt.Sprintf("%.80q is not a JSON object", bytes.TrimSpace(line))})
			continue
		}
		output = output[len(object):]
		id, err := idOf(object)
		var draft api.Draft
		if err == nil {
			draft, err = s.draft(id, object)
		}
		if err != nil {
			refused = append(refused, service.Verdict{ID: id, Reason: fmt.Sprintf("%.1000s", err)})
		} else {
			drafts = append(drafts, draft)
		}
	}
	return drafts, refused
}

var wholeNumber = model.Pattern(`^-?[0-9]{1,40}$`)

// idOf returns the one spelling of an object's id.
func idOf(object []byte) (json.RawMessage, error) {
	var named struct{ ID json.RawMessage }
	var text string
	if _ = json.Unmarshal(object, &named); wholeNumber().Match(named.ID) {
		return named.ID, nil
	}
	if json.Unmarshal(named.ID, &text) != nil || text == "" || !utf8.Valid(named.ID) {
		return nil, fmt.Errorf("%.80q needs an id, which is a string or a whole number", object)
	}
	if err := model.CheckText("the id", text); err != nil {
		return named.ID, err
	}
	return json.Marshal(text)
}

func (s *source) draft(id json.RawMessage, object []byte) (api.Draft, error) {
	var t task
	decoder := json.NewDecoder(bytes.NewReader(object))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&t); {
	case err != nil:
		return api.Draft{}, explain(err)
	case !utf8.Valid(object):
		return api.Draft{}, errors.New("the task is not UTF-8 text")
	case t.Queue != "" && !strings.EqualFold(t.Queue, s.queue()):
		return api.Draft{}, fmt.Errorf("the source's tasks run in queue %s, and cannot choose another", s.queue())
	case t.External:
		return api.Draft{}, errors.New("a pulled task cannot be external, since nobody would be its master")
	}
	pulled := &model.Pulled{Source: s.Name, ID: string(id), By: s.config.Self, Silent: s.Exit == ""}
	if t.Queue = s.Queue; len(t.PreferNodes)+len(t.PreferRacks) == 0 && t.Rank == "" {
		t.PreferNodes = []string{s.config.Offer.Name}
	}
	if t.Env == nil {
		t.Env = map[string]string{}
	}
	t.Env["COVEY_SOURCE"], t.Env["COVEY_SOURCE_ID"] = s.Name, pulled.Name()
	draft, err := t.Draft()
	if err == nil {
		draft.Job.Pulled = pulled
	}
	return draft, err
}

// explain puts a fault in a task's fields in the terms of whoever wrote it.
func explain(err error) error {
	if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		wanted := map[reflect.Kind]string{reflect.String: "a string", reflect.Bool: "true or false", reflect.Slice: "a list", reflect.Map: "an object"}
		field := mistyped.Field[strings.LastIndex(mistyped.Field, ".")+1:]
		return fmt.Errorf("%.80q takes %s, not this %.40s", field, cmp.Or(wanted[mistyped.Type.Kind()], "a number"), mistyped.Value)
	}
	quoted, isUnknown := strings.CutPrefix(err.Error(), "json: unknown field ")
	if !isUnknown {
		return err
	}
	var known []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[task]()) {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			known = append(known, name)
		}
	}
	name, _ := strconv.Unquote(quoted)
	return fmt.Errorf("a task has no field %.80q%s", name, model.Suggest(name, known))
}
