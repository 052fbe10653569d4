package model

import (
	"regexp"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"
)

// Limits on what users send. docs/limits.md lists them.
const (
	MaxScript      = 1 * MiB
	MaxEnvironment = 1 * MiB
	MaxCommand     = 256 * KiB
	MaxRequest     = 4 * MiB
	// MaxString is the kernel's limit on one argument or variable (MAX_ARG_STRLEN, less its NUL).
	MaxString = 128*KiB - 1
	// MinMemory leaves room for the kernel's own pages while a process starts.
	MinMemory = 4 * MiB

	MaxArrayTasks  = 100_000_000
	MaxArrayRanges = 10_000
	MaxTaskIndex   = 1<<31 - 1
	MaxLiveJobs    = 1_000_000
	MaxNameBytes   = 128
	MaxPathBytes   = 4095
	// MaxNamed bounds labels, named resources and the devices of one resource.
	MaxNamed      = 256
	MaxExpression = 4096
	MaxQueues     = 1000
	MaxQueueDepth = 8
	MaxSlots      = 1024
	MaxGangSlots  = 100_000

	MaxRetries      = 1000
	MaxDependencies = 100_000
	// MaxFollowed bounds the jobs that one follows task by task, and MaxFollowingTasks its own tasks.
	MaxFollowed       = 100
	MaxFollowingTasks = 1_000_000
	// MaxScattered bounds the ranges in which a job lists its failed tasks.
	MaxScattered = 250_000
	MaxInputs    = 1000
	// MaxLine leaves room for its variable's name, and for an argument around it.
	MaxLine       = 64 * KiB
	MaxLinesBytes = 256 * MiB
	MaxLines      = 10_000_000

	// MaxKeys and MaxAskBytes bound the asks of one application, and MaxNews one answer to its master.
	MaxKeys     = 100_000
	MaxAskBytes = 32 * MiB
	MaxNews     = 10_000
	// MaxKinds bounds its outstanding asks that differ in where they fit, each of which costs every pass a little.
	MaxKinds = 2000
)

var identifier = Pattern(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)

// CheckIdentifier accepts the names of nodes, racks, labels, resources and devices.
func CheckIdentifier(what, name string) error {
	if len(name) > 64 || !identifier().MatchString(name) {
		return Errorf(Invalid, "%s %.80q must be 1 to 64 letters, digits, '_', '.' or '-'", what, name)
	}
	return nil
}

// CheckText accepts a short line of printable text, such as a job's name.
func CheckText(what, text string) error {
	if len(text) > MaxNameBytes {
		return Errorf(TooLarge, "%s has %d bytes; the limit is %d", what, len(text), MaxNameBytes)
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl) {
		return Errorf(Invalid, "%s %q must be printable text on one line", what, text)
	}
	return nil
}

// ResourceName returns the one spelling of a named resource.
func ResourceName(given string) (string, error) {
	name := strings.ToLower(given)
	if name == "cpu" || name == "cpus" || name == "memory" || name == "mem" {
		return "", Errorf(Invalid, "%q is not a named resource; use --cpus or --memory", given)
	}
	return name, CheckIdentifier("the resource name", name)
}

// Pattern compiles a regular expression when it is first used, since each command pays for what a package does at its start.
func Pattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}
