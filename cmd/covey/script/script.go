// Package script reads a job script, or a list of lines, as people save it, and finds a script's #COVEY lines.
package script

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/kballard/go-shellquote"

	"github.com/covey-sched/covey/sched/model"
)

// Script is a job script.
type Script struct {
	// Text is what runs: no byte-order mark, and Unix line ends.
	Text       []byte
	Directives []Directive
	// FirstLine is the number that the first line of Text had, after any blank ones.
	FirstLine int
	// Foreign has the first line, outside here-documents, of each other scheduler for which it seems to have directives.
	Foreign []Foreign
	// Fault is what is wrong with its #COVEY lines.
	Fault error
}

// Directive is one #COVEY line.
type Directive struct {
	Line  int
	Words []string
}

// Foreign is a directive for another scheduler.
type Foreign struct {
	Line              int
	Prefix, Scheduler string
	// These are the first of its lines that is indented, in other letters' case, and after a command; or zero.
	Indented, Cased, Late int
}

var schedulers = map[string]string{
	"#SBATCH": "Slurm", "#PBS": "Torque or PBS", "#$": "Grid Engine", "#BSUB": "LSF", "#MSUB": "Moab",
	"#OAR": "OAR", "#FLUX:": "Flux", "#HQ": "HyperQueue", "#COBALT": "Cobalt", "#PJM": "Fujitsu TCS",
}

// Read reads a script. Its errors name the line, but not the file.
func Read(source io.Reader) (*Script, error) {
	text, err := io.ReadAll(io.LimitReader(source, int64(model.MaxScript)+1))
	if err != nil {
		return nil, err
	}
	head := text[:min(len(text), 64)]
	switch {
	case isUTF16(text):
		return nil, errUTF16
	case bytes.Contains(head, []byte{0}) && !bytes.HasPrefix(head, []byte("#!/")):
		return nil, model.Errorf(model.Invalid, "it is a program or data, and not a script; put -- before a command")
	case model.Bytes(len(text)) > model.MaxScript:
		return nil, model.Errorf(model.TooLarge, "it is larger than the limit of %s for a script; put -- before it to run it from where it is", model.MaxScript)
	}
	// A pasted script, or one saved on Windows, may have these before its #! line.
	body := strings.TrimLeft(string(text), "\uFEFF \t\r\n")
	if body == "" {
		return nil, model.Errorf(model.Invalid, "it is empty")
	}
	if !strings.Contains(body, "\n") {
		body = strings.ReplaceAll(body, "\r", "\n")
	}
	lines := strings.Split(body, "\n")
	read := &Script{FirstLine: 1 + bytes.Count(text[:len(text)-len(body)], []byte("\n"))}
	read.scan(lines)
	if !strings.Contains(body, "\x00") { // an attached archive must not be touched
		body = strings.Join(lines, "\n")
	}
	read.Text = []byte(body)
	return read, nil
}

// scan finds the directives, and takes the CR off each line but those that a Unix script has in its here-documents.
func (s *Script) scan(lines []string) {
	// lastSeen tells a here-document from a shift operator, without a search for each.
	lastSeen := map[string]int{}
	for i, line := range lines {
		lastSeen[strings.TrimSpace(line)] = i
	}
	var terminator string
	var crIsData, inBody bool
	for i, saved := range lines {
		line := strings.TrimSpace(saved)
		if terminator == "" || line == terminator || !crIsData {
			lines[i] = strings.TrimSuffix(saved, "\r")
		}
		switch {
		case terminator != "": // a here-document may hold another job's script
			if line == terminator {
				terminator = ""
			}
		case strings.HasPrefix(line, "#"):
			s.readComment(line, s.FirstLine+i, saved[0] != '#', inBody)
		case strings.Contains(line, "<<"):
			if match := hereDocument().FindStringSubmatch(line); match != nil && lastSeen[match[1]] > i {
				terminator, crIsData = match[1], saved == lines[i]
			}
		}
		inBody = inBody || line != "" && line[0] != '#' && (i == 0 || !strings.HasSuffix(lines[i-1], `\`)) // which continues a directive
	}
}

var hereDocument = model.Pattern(`(?:^|[^<])<<-?\s*['"\\]?([\w.-]+)`)

func (s *Script) readComment(line string, number int, indented, late bool) {
	end := strings.IndexFunc(line, func(r rune) bool { return r == '-' || unicode.IsSpace(r) })
	if end < 0 {
		return
	}
	prefix, rest := line[:end], strings.TrimSpace(line[end:])
	flags := strings.HasPrefix(rest, "-")
	if scheduler := schedulers[strings.ToUpper(prefix)]; scheduler != "" && flags {
		at := slices.IndexFunc(s.Foreign, func(f Foreign) bool { return f.Scheduler == scheduler })
		if at < 0 {
			at, s.Foreign = len(s.Foreign), append(s.Foreign, Foreign{Line: number, Prefix: strings.ToUpper(prefix), Scheduler: scheduler})
		}
		f := &s.Foreign[at]
		for first, applies := range map[*int]bool{&f.Indented: indented, &f.Cased: prefix != f.Prefix, &f.Late: late} {
			if applies && *first == 0 {
				*first = number
			}
		}
	}
	if prefix = strings.TrimSuffix(prefix, ":"); prefix != "#COVEY" && (!flags || !strings.EqualFold(prefix, "#COVEY")) {
		return
	}
	if words, err := Words(rest); err != nil && s.Fault == nil {
		s.Fault = fmt.Errorf("line %d: %w", number, err)
	} else if len(words) > 0 {
		s.Directives = append(s.Directives, Directive{Line: number, Words: words})
	}
}

// Words splits text as a shell does, up to a comment.
func Words(text string) ([]string, error) {
	words, err := shellquote.Split(withoutComment(text))
	if err != nil {
		return nil, model.Errorf(model.Invalid, "%s", strings.ToLower(err.Error()))
	}
	return words, nil
}

// withoutComment cuts at the first # that starts a word outside quotes.
func withoutComment(text string) string {
	var quote byte
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && quote != '\'':
			i++
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '\'' || c == '"':
			quote = c
		case c == '#' && (i == 0 || text[i-1] == ' ' || text[i-1] == '\t'):
			return text[:i]
		}
	}
	return text
}
