package torque

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/dropin/kit"
)

// foreignValues reports whether a word is an option of Grid Engine that getopt would take for letters, and how many values it has.
func foreignValues(word string) (count int, foreign bool) {
	switch word {
	case "-cwd", "-terse", "-notify", "-hard", "-soft", "-clear", "-verify", "-verbose", "-help", "-inherit", "-nostdin", "-noshell":
		return 0, true
	case "-wd", "-sync", "-now", "-shell", "-hold_jid", "-hold_jid_ad", "-tc", "-js", "-jsv", "-dl", "-display", "-ac", "-dc", "-sc",
		"-ar", "-ckpt", "-masterq", "-binding", "-pty", "-ot", "-@":
		return 1, true
	}
	return 2, word == "-pe"
}

func refuseForeign(words []string) error {
	for i := 0; i < len(words); i++ {
		if _, foreign := foreignValues(words[i]); foreign {
			return fmt.Errorf("%s is an option of Grid Engine, and this call is read as Torque's; COVEY_DIALECT settles which it is", words[i])
		} else if option := submitOptions().Find(words[i]); option != nil && option.Values != "" {
			i++
		}
	}
	return nil
}

func evidence(command string, args []string) (word, script string) {
	switch command {
	case "qsub":
		return submitEvidence(args)
	case "qstat":
		return statusEvidence(args), ""
	case "qselect":
		if at := slices.IndexFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "-") && strings.IndexAny(arg, "aAeNrsu") == 1 }); at >= 0 {
			return args[at], ""
		}
	case "qalter":
		word, _ = submitEvidence(args)
	}
	for _, arg := range args {
		if target, isID := kit.ParseJobID(arg); isID && (strings.Contains(arg, "[") || target.Tasks == "" && strings.Contains(arg, ".")) ||
			command == "qdel" && (arg == "-W" || arg == "-p") {
			return arg, ""
		}
	}
	return word, ""
}

// submitEvidence counts little of what follows the script, which for Grid Engine is the script's own.
func submitEvidence(args []string) (word, script string) {
	table, binary, settled := submitOptions(), false, false
	for ; len(args) > 0 && args[0] != "--"; args = args[1:] {
		arg := args[0]
		if count, foreign := foreignValues(arg); foreign {
			args, settled = args[min(count, len(args)-1):], true
			continue
		}
		if len(arg) < 2 || arg[0] != '-' {
			if script = cmp.Or(script, arg); settled {
				break
			}
			continue
		}
		name, value := arg[:2], arg[2:]
		if option := table.Find(name); option != nil && option.Values != "" && value == "" && len(args) > 1 {
			value, args = args[1], args[1:]
		}
		if binary = binary || name == "-b" && strings.HasPrefix(value, "y"); word == "" && isOwnOption(name, value, script != "") && (script == "" || !binary) {
			word = strings.TrimSpace(name + " " + value)
		}
		if name == "-I" && script == "" || name == "--" {
			return word, ""
		}
	}
	if script == "" && len(args) == 0 {
		script = kit.Stdin
	}
	return word, script
}

func isOwnOption(name, value string, afterScript bool) bool {
	switch name {
	case "-l":
		return slices.ContainsFunc(strings.Split(value, ","), func(item string) bool {
			key, _, _ := strings.Cut(item, "=")
			return slices.Contains([]string{"nodes", "walltime", "select", "procs", "pmem", "pvmem", "cput"}, key)
		})
	case "-j":
		return value == "oe" || value == "eo"
	case "-W":
		return !afterScript || strings.HasPrefix(value, "depend=")
	case "-t":
		return !afterScript && strings.Contains(value, "%")
	}
	return !afterScript && slices.Contains([]string{"-d", "-k", "-F", "-I", "-J", "-z"}, name)
}

// statusEvidence finds an operand, which Grid Engine's qstat never has, or a letter that it lacks.
func statusEvidence(args []string) string {
	if slices.Contains(args, "-j") {
		return ""
	}
	for i := 0; i < len(args); i++ {
		switch arg := args[i]; arg {
		case "-u", "-s", "-q", "-l", "-g", "-F", "-U", "-pe", "-qs", "-explain":
			if i++; arg == "-q" && i == len(args) {
				return arg
			}
		case "-ne", "-ext":
		default:
			if letters, isOption := strings.CutPrefix(arg, "-"); !isOption || strings.Trim(letters, "aefinrstuwx1BGMQ") == "" && strings.ContainsAny(letters, "ainx1BQ") {
				return arg
			}
		}
	}
	return ""
}
