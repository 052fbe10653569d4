package torque

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/sched/model"
)

// line is a directive without its prefix, joined with the lines that continue it.
type line struct {
	number int
	text   string
}

func (l line) hasOptions() bool { return strings.HasPrefix(l.text, "-") }

// header is the directives before a script's first command.
type header struct {
	lines []line
}

func readHeader(s *script.Script, prefix string) (h header) {
	if prefix == "" {
		return h
	}
	number, continued := s.FirstLine-1, false
	for saved := range strings.Lines(string(s.Text)) {
		number++
		trimmed := strings.TrimSpace(strings.ReplaceAll(saved, "\u00a0", " ")) // as a line pasted from a web page has
		rest, marked := strings.CutPrefix(trimmed, prefix)
		marked = marked && strings.IndexAny(rest, " \t-") == 0
		switch rest = strings.TrimSpace(rest); {
		case continued && !marked:
			h.lines[len(h.lines)-1].text += trimmed
		case continued:
			h.lines[len(h.lines)-1].text += " " + rest
		case marked:
			h.lines = append(h.lines, line{number, rest})
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ':' && number == s.FirstLine:
			continue
		default:
			return h
		}
		last := &h.lines[len(h.lines)-1]
		last.text, continued = strings.CutSuffix(last.text, `\`)
	}
	return h
}

// readDirectives has a script's header take effect.
func (r *request) readDirectives(s *script.Script, prefix string) error {
	h := readHeader(s, prefix)
	for _, each := range h.lines {
		if err := r.readDirective(each); err != nil {
			return fmt.Errorf("line %d: %w", each.number, err)
		}
	}
	return nil
}

// quotedList is a variable's value whose quotes must outlast the splitting into words.
var quotedList = model.Pattern(`=("[^"']*,[^"']*")`)

func (r *request) readDirective(l line) error {
	if strings.IndexAny(l.text, "–—−") == 0 {
		return errors.New("it has a typographic dash; write a plain -")
	} else if strings.HasPrefix(l.text, "-v") {
		l.text = quotedList().ReplaceAllString(l.text, `='$1'`)
	}
	if !l.hasOptions() && l.text != "" && l.text[0] != '#' && !strings.Contains(l.text, " -") { // prose, whose quotes need not match
		r.call.Sayf("line %d is skipped, as it has no option", l.number)
		return nil
	}
	words, err := script.Words(l.text)
	if err := cmp.Or(err, refuseForeign(words)); err != nil {
		return err
	}
	given, strays, err := submitOptions().Getopt(words)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(strays, func(word string) bool { return strings.ContainsAny(word, "=–") }); at >= 0 {
		return fmt.Errorf("%.80q belongs to no option; a list has no spaces, and an option a plain -", strays[at])
	} else if len(strays) > 0 {
		r.call.Sayf("line %d: %.80q is skipped, as it belongs to no option", l.number, strings.Join(strays, " "))
	}
	return kit.Apply(r.call, r, given)
}
