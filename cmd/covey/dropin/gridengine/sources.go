package gridengine

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
)

// The exit codes of qsub for what it cannot read.
const (
	codeUnknownOption = 2
	codeStrayWord     = 5
	codeBadValue      = 7
	codeUnreadable    = 14
)

// line is options that were written together, after which -soft ends. Where is empty for the command line.
type line struct {
	where   string
	options []kit.Given[request]
}

// source is the lines of one file, or the command line.
type source = []line

func (l line) fail(call *kit.Call, code int, err error) error {
	return kit.Fail(code, "%s: %s%v", call.Command, l.where, err)
}

// splitOptions is Table.Words, but for -binding, which alone has a value that may be left out.
func splitOptions[T any](table kit.Table[T], args []string) (given []kit.Given[T], operands []string, err error) {
	for {
		more, rest, err := table.Words(args)
		given = append(given, more...)
		if last := len(more) - 1; err != nil || last < 0 || more[last].Name != "-binding" || len(rest) == 0 || !slices.Contains([]string{"env", "pe", "set"}, more[last].Words[0]) {
			return given, rest, err
		}
		args = rest[1:]
	}
}

// splitWords cuts a directive at blanks, takes its quotes away, and ends it at a comment.
func splitWords(text string) (words []string, err error) {
	var word []byte
	for i := 0; i < len(text) && text[i] != '#'; i++ {
		switch c := text[i]; c {
		case '"', '\'':
			length := strings.IndexByte(text[i+1:], c)
			if length < 0 {
				return nil, errors.New("a quote is not closed")
			}
			word, i = append(append([]byte{}, word...), text[i+1:i+1+length]...), i+1+length
		case ' ', '\t', '\r', '\n':
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		default:
			word = append(word, c)
		}
	}
	if word != nil {
		words = append(words, string(word))
	}
	return words, nil
}

// readLines returns the options on the lines that start with prefix.
func readLines(call *kit.Call, name, text, prefix string, number int) (lines []line, err error) {
	for saved := range strings.Lines(text) {
		if rest, isDirective := strings.CutPrefix(saved, prefix); isDirective {
			next := line{where: fmt.Sprintf("%s, line %d: ", name, number)}
			words, err := splitWords(rest)
			if err == nil {
				next.options, words, err = splitOptions(submitOptions(), words)
			}
			if err != nil {
				return nil, next.fail(call, codeUnknownOption, err)
			} else if len(words) > 0 {
				return nil, next.fail(call, codeStrayWord, fmt.Errorf("%.80q is not an option", words[0]))
			}
			lines = append(lines, next)
		}
		number++
	}
	return lines, nil
}

func readDirectives(call *kit.Call, path string, read *script.Script, prefix string) ([]line, error) {
	if prefix == "" {
		return nil, nil
	} else if path == kit.Stdin {
		path = stdinName
	}
	return readLines(call, path, string(read.Text), prefix, read.FirstLine)
}

func readFile(call *kit.Call, path string) ([]line, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return readLines(call, path, strings.TrimPrefix(string(text), "\uFEFF"), "", 1)
}

// readDefaults returns the cell's file, the user's and the current folder's, in that order.
func readDefaults(call *kit.Call, home string) (files []source, err error) {
	here, _ := os.Getwd() // without one, it has no file
	paths := []string{filepath.Join(sgeRoot(), sgeCell(), "common", "sge_request"), filepath.Join(home, ".sge_request"), filepath.Join(here, ".sge_request")}
	for _, path := range slices.Compact(paths) {
		more, err := readFile(call, path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) {
			return nil, err
		}
		files = append(files, more)
	}
	return files, nil
}

func sgeCell() string { return cmp.Or(os.Getenv("SGE_CELL"), "default") }

// sgeRoot is the user's own, or else a folder below which $SGE_ROOT/bin/$ARC is that of the links, or else that one.
func sgeRoot() string {
	dir, _ := kit.LinkDir() // there is none under covey submit
	return cmp.Or(os.Getenv("SGE_ROOT"), strings.TrimSuffix(dir, "/bin/"+ownArchitecture))
}

// withFiles puts the lines of each -@ file in its place.
func withFiles(call *kit.Call, lines []line, depth int) (all []line, err error) {
	const deepest = 8
	for _, each := range lines {
		for {
			at := slices.IndexFunc(each.options, func(o kit.Given[request]) bool { return o.Name == "-@" })
			if at < 0 {
				break
			} else if depth == deepest {
				return nil, each.fail(call, codeBadValue, fmt.Errorf("-@ files may name each other %d deep", deepest))
			}
			inner, err := readFile(call, each.options[at].Words[0])
			if err == nil {
				inner, err = withFiles(call, inner, depth+1)
			}
			if err != nil {
				return nil, err
			}
			all, each.options = slices.Concat(all, []line{{each.where, each.options[:at]}}, inner), each.options[at+1:]
		}
		all = append(all, each)
	}
	return all, nil
}

// apply has the sources take effect in turn.
func (r *request) apply(call *kit.Call, sources ...source) error {
	for _, lines := range sources {
		lines, err := withFiles(call, lines, 0)
		if err != nil {
			return err
		}
		r.hard.inherited, r.soft.inherited = true, true
		for _, each := range lines {
			wanted := slices.DeleteFunc(slices.Clone(each.options), func(o kit.Given[request]) bool { return o.Name == "-m" && o.Words[0] == "n" })
			r.softly = false
			if err := kit.Apply(call, r, wanted); err != nil {
				return each.fail(call, codeBadValue, err)
			}
		}
	}
	return nil
}

// warnOfRepeats looks within one source, since a later one is meant to override.
func warnOfRepeats(lines source) {
	seen := map[string]bool{}
	for _, each := range lines {
		for _, option := range each.options {
			if seen[option.Name] && slices.Contains([]string{"-a", "-A", "-N", "-p", "-P", "-pe", "-r", "-t"}, option.Name) {
				fmt.Fprintf(os.Stderr, "warning: %q option has already been set, overriding previous setting\n", option.Name)
			}
			seen[option.Name] = true
		}
	}
}
