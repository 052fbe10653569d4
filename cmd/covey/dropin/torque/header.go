package torque

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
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
	// late is the number of the first one after that, unless it may be part of a here-document.
	late int
}

func readHeader(s *script.Script, prefix string) (h header) {
	if prefix == "" {
		return h
	}
	number, continued, inBody := s.FirstLine-1, false, false
	for saved := range strings.Lines(string(s.Text)) {
		number++
		trimmed := strings.TrimSpace(saved)
		rest, marked := strings.CutPrefix(trimmed, prefix)
		marked = marked && strings.IndexAny(rest, " \t-") == 0
		switch rest = strings.TrimSpace(rest); {
		case continued && !marked:
			h.lines[len(h.lines)-1].text += trimmed
		case continued:
			h.lines[len(h.lines)-1].text += " " + rest
		case marked && !inBody:
			h.lines = append(h.lines, line{number, rest})
		case marked && strings.HasPrefix(rest, "-"):
			h.late = number
			return h
		case trimmed == "" || trimmed[0] == '#' || trimmed[0] == ':' && number == s.FirstLine:
			continue
		case strings.Contains(trimmed, "<<"):
			return h
		default:
			inBody = true
			continue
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
	if h.late > 0 && len(h.lines) > 0 { // of a script with no others, the caller says so
		r.call.Sayf("line %d: %s lines after the first command are comments", h.late, prefix)
	}
	return nil
}

func (r *request) readDirective(l line) error {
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
	if len(strays) > 0 {
		r.call.Sayf("line %d: %.80q is skipped, as it belongs to no option", l.number, strings.Join(strays, " "))
	}
	return kit.Apply(r.call, r, given)
}
