// Package gridengine translates the commands and job scripts of Grid Engine 8.1 to the public API and back.
package gridengine

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
	"github.com/covey-sched/covey/cmd/covey/script"
	"github.com/covey-sched/covey/node/api"
)

// Dialect returns its commands, and how to tell them from others.
func Dialect() kit.Dialect {
	return kit.Dialect{
		Name: api.GridEngine, Prefix: directivePrefix, JobVariable: "SGE_TASK_ID",
		Commands: map[string]func(*kit.Call) error{
			"qsub": qsub, "qstat": qstat, "qdel": qdel, "qhold": qhold, "qrls": qrls, "qalter": qalter,
			"qacct": qacct, "qrsh": qrsh, "qhost": qhost, "qconf": qconf, "qselect": qselect,
		},
		Evidence: evidence, HasDirectives: hasDirectives, Translate: translate,
		Unread: func(f script.Foreign) int { return f.Indented },
	}
}

// isDirective is stricter than qsub, for which a command that is commented out, as in #$HOME/run, is one too.
func isDirective(line []byte) bool {
	rest, marked := bytes.CutPrefix(line, []byte(directivePrefix))
	return marked && bytes.HasPrefix(bytes.TrimLeft(rest, " \t"), []byte("-"))
}

func hasDirectives(read *script.Script) bool {
	for line := range bytes.Lines(read.Text) {
		if isDirective(line) {
			return true
		}
	}
	return false
}

func evidence(command string, args []string) (word, script string) {
	if command != "qsub" && command != "qalter" {
		for i, arg := range args {
			if next := append(args[i+1:len(args):len(args)], "")[0]; isOwnWord(command, arg, next) {
				return arg, ""
			}
		}
		return "", ""
	}
	options, operands, err := splitOptions(submitOptions(), args)
	if err == nil && command == "qsub" {
		script = append(operands, kit.Stdin)[0]
	}
	for _, option := range options {
		if isOwnOption(option) {
			word = cmp.Or(word, strings.Join(append([]string{option.Name}, option.Words...), " "))
		}
		if option.Name == "-b" && strings.HasPrefix(option.Words[0], "y") {
			script = ""
		}
	}
	if slices.Contains(args[:len(args)-len(operands)], "-help") {
		return "-help", ""
	}
	return word, script
}

func isOwnOption(option kit.Given[request]) bool {
	switch option.Name {
	case "-j", "-b", "-R":
		_, err := parseYes(option.Words[0])
		return err == nil && option.Name+option.Words[0] != "-jn"
	case "-t":
		return strings.Contains(option.Words[0], ":")
	case "-l":
		return slices.ContainsFunc(pairsOf(option.Words[0]), func(p pair) bool {
			known, builtIn := findAttribute(p.name)
			return builtIn && known.name != "arch" // which PBS has too
		})
	}
	return len(option.Name) > 2 || option.Name == "-@"
}

// isOwnWord is for the commands that take no job's options.
func isOwnWord(command, word, next string) bool {
	switch {
	case slices.Contains([]string{"-help", "-xml", "-ext", "-explain", "-ne", "-pe", "-qs", "-urg", "-pri", "-ncb", "-U"}, word):
		return true
	case command == "qstat" && word == "-s":
		_, err := parseStates(next)
		return err == nil
	case command == "qstat":
		return word == "-j" || word == "-g" || word == "-F" || word == "-u" && isPattern(next)
	}
	return command != "qselect" && word == "-u" || command == "qdel" && word == "-f"
}

const release = "SGE 8.1.9 (covey)"

// usage answers -help, which no table has and so is an error of the parser's, and else fails with that error.
func usage[T any](call *kit.Call, table kit.Table[T], operands string, code int, err error) error {
	if !strings.HasSuffix(err.Error(), `"-help"`) && !strings.HasSuffix(err.Error(), `"--help"`) {
		return kit.Fail(code, "%s: %v; -help lists the options", call.Command, err)
	}
	fmt.Println(release)
	return cmp.Or(table.WriteHelp(os.Stdout, call.Command+" "+operands), kit.Fail(0, ""))
}

// withEmptyValues gives each of the options an empty value where no word follows that could be one.
func withEmptyValues(given []string, options ...string) (args []string) {
	for i, arg := range given {
		if args = append(args, arg); slices.Contains(options, arg) && (i+1 == len(given) || strings.HasPrefix(given[i+1], "-")) {
			args = append(args, "")
		}
	}
	return args
}

// parse takes options and operands in any order. The options in optional may be without their value.
func parse[T any](call *kit.Call, table kit.Table[T], into *T, operandNames string, optional ...string) (operands []string, err error) {
	for args := withEmptyValues(call.Args, optional...); len(args) > 0; {
		var options []kit.Given[T]
		if options, args, err = table.Words(args); err != nil {
			return nil, usage(call, table, "[options] "+operandNames, 1, err)
		}
		if err := kit.Apply(call, into, options); err != nil {
			return nil, err
		}
		if len(args) > 0 && operandNames == "" {
			return nil, fmt.Errorf("invalid option argument %.80q", args[0])
		} else if len(args) > 0 {
			operands, args = append(operands, args[0]), args[1:]
		}
	}
	return operands, nil
}

// buffered gives write the standard output, and returns its error or else that of writing.
func buffered(write func(*bufio.Writer) error) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	err := write(out)
	return cmp.Or(out.Flush(), err)
}
