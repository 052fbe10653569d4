package script_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/script"
)

func TestLinesAsPeopleSaveThem(t *testing.T) {
	want := []string{"naïve café", `"a", 'b'`, "\tlast\t"}
	for name, text := range map[string]string{
		"clean": strings.Join(want, "\n") + "\n", "no last newline": strings.Join(want, "\n"), "CRLF": strings.Join(want, "\r\n") + "\r\n",
		"CR": strings.Join(want, "\r") + "\r", "marks": "\uFEFF" + strings.Join(want, "\n\uFEFF"), "blank lines": "\n" + strings.Join(want, "\r\n \t\r\n\n") + "\n\n",
	} {
		if got, err := script.Lines(strings.NewReader(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
	for text, complaint := range map[string]string{
		"\xff\xfea\x00": "UTF-16", "a\n\ncaf\xe9\n": "line 3 is not UTF-8", "\r\n\n": "no lines", strings.Repeat("x", 70_000): "line 1 is longer",
	} {
		if _, err := script.Lines(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%.20q: got %v, want %q", text, err, complaint)
		}
	}
}
