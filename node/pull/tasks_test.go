package pull

import (
	"fmt"
	"strings"
	"testing"

	"github.com/covey-sched/covey/sched/model"
)

func TestOutputOfAFetch(t *testing.T) {
	s := &source{Source: Source{Name: "db"}, config: &Config{Offer: &model.Offer{Name: "n1"}}}
	const rest = `"command": ["true"]}`
	for _, c := range []struct{ output, ids, refusal string }{
		{" \n\r\n", "", ""},
		{"\uFEFF{\"id\": 1, " + rest + "\r\n\r\n{\"id\": \"\\u00e9\", " + rest, `1 "é"`, ""},
		{"{\n  \"id\": 9007199254740993,\n  " + rest + `{"id": 2, "queue": "Default", ` + rest, "9007199254740993 2", ""},
		{"UPDATE 1\n{\"id\": 1, " + rest, "1", `: "UPDATE 1" is not a JSON object`},
		{"{\"id\": 1,\n{\"id\": 2, " + rest, "2", "is not a JSON object"},
		{`{` + rest, "", "needs an id"},
		{`{"id": 1.5, ` + rest, "", "needs an id"},
		{`{"id": "a\nb", ` + rest, "", `"a\nb": the id "a\nb" must be printable`},
		{`{"id": 1, "comand": ["true"]}`, "", `1: a task has no field "comand"; did you mean "command"?`},
		{`{"id": 1, "user": "root", ` + rest, "", `1: a task has no field "user"`},
		{`{"id": 1, "command": "true"}`, "", `1: "command" takes a list, not this string`},
		{`{"id": 1, "memory": 5, ` + rest, "", `1: "memory" takes a string, not this number`},
		{`{"id": 1, "app": true, "external": true}`, "", "1: a pulled task cannot be external"},
		{"{\"id\": 1, \"command\": [\"\xff\"]}", "", "1: the task is not UTF-8"},
		{`{"id": 1}`, "", "1: there is no command"},
		{strings.Repeat("y\n", 1<<20), "", "the rest was not read"},
	} {
		drafts, refused := s.parse([]byte(c.output))
		var ids []string
		for _, draft := range drafts {
			ids = append(ids, draft.Job.Pulled.ID)
		}
		var refusal string
		for _, verdict := range refused {
			refusal = fmt.Sprintf("%s: %s", verdict.ID, verdict.Reason)
		}
		if got := strings.Join(ids, " "); got != c.ids || !strings.Contains(refusal, c.refusal) || c.refusal == "" && refusal != "" {
			t.Errorf("%.80q gives the tasks %q and %q, want %q and %q", c.output, got, refusal, c.ids, c.refusal)
		}
	}
}
