package kit

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Option is a row in the table of a command that gathers its options in a T.
type Option[T any] struct {
	// Name has its dashes, and Values names each word that follows, as in "NAME SLOTS".
	Name, Values string
	// Set takes those words. Without it, one of NoEffect and Refused says why it is ignored, or an error.
	Set               func(into *T, values []string) error
	About             string
	NoEffect, Refused string
}

// NoMail is why the options for that have no effect.
const NoMail = "covey sends no mail"

// Flag makes the Set of an option that turns a field on.
func Flag[T any](field func(*T) *bool) func(*T, []string) error {
	return func(into *T, _ []string) error { *field(into) = true; return nil }
}

// Accepted is the Set of an option that changes nothing, and needs no word said of it.
func Accepted[T any](*T, []string) error { return nil }

// Table is all the options that a command knows.
type Table[T any] []Option[T]

// Find returns the option of that name, or nil.
func (t Table[T]) Find(name string) *Option[T] {
	if at := slices.IndexFunc(t, func(o Option[T]) bool { return o.Name == name }); at >= 0 {
		return &t[at]
	}
	return nil
}

// Given is an option with its values.
type Given[T any] struct {
	*Option[T]
	Words []string
}

// Words splits arguments in which each option is a word of its own, up to the first that is none.
func (t Table[T]) Words(args []string) (given []Given[T], operands []string, err error) {
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' {
		var next Given[T]
		if next, args, err = t.take(args[0], args[1:]); err != nil {
			return given, nil, err
		}
		given = append(given, next)
	}
	return given, args, nil
}

// Getopt splits arguments as GNU's function does: -abc, -nVALUE, --name=VALUE, operands among the options, and -- to end those.
func (t Table[T]) Getopt(args []string) (given []Given[T], operands []string, err error) {
	for len(args) > 0 {
		word, rest := args[0], args[1:]
		name, value, joined := strings.Cut(word, "=")
		switch {
		case word == "--":
			return given, append(operands, rest...), nil
		case len(word) < 2 || word[0] != '-':
			operands, args = append(operands, word), rest
			continue
		case word[1] != '-':
			name, value, joined = word[:2], word[2:], len(word) > 2
		}
		if option := t.Find(name); option != nil && joined {
			if option.Values == "" && word[1] == '-' {
				return given, operands, fmt.Errorf("the option %s takes no value", name)
			} else if option.Values == "" {
				value = "-" + value
			}
			rest = append([]string{value}, rest...)
		}
		var next Given[T]
		if next, args, err = t.take(name, rest); err != nil {
			return given, operands, err
		}
		given = append(given, next)
	}
	return given, operands, nil
}

func (t Table[T]) take(name string, rest []string) (Given[T], []string, error) {
	option := t.Find(name)
	if option == nil {
		return Given[T]{}, nil, fmt.Errorf("unknown option %.80q", name)
	}
	count := len(strings.Fields(option.Values))
	if len(rest) < count {
		return Given[T]{}, nil, fmt.Errorf("the option %s needs %s", name, option.Values)
	}
	return Given[T]{option, rest[:count]}, rest[count:], nil
}

// Apply has each option take effect in turn. Its errors name the option.
func Apply[T any](c *Call, into *T, given []Given[T]) error {
	for _, each := range given {
		switch {
		case each.Set != nil:
			if err := each.Set(into, each.Words); err != nil {
				return fmt.Errorf("%s: %w", each.Name, err)
			}
		case each.NoEffect != "":
			c.NoEffect(each.Name, each.NoEffect)
		default:
			return fmt.Errorf("%s is not supported: %s", each.Name, each.Refused)
		}
	}
	return nil
}

// WriteHelp lists the options.
func (t Table[T]) WriteHelp(w io.Writer, usage string) error {
	columns := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(columns, "usage:", usage)
	for _, o := range t {
		about := o.About
		if o.NoEffect != "" {
			about = "no effect: " + o.NoEffect
		} else if o.Refused != "" {
			about = "refused: " + o.Refused
		}
		fmt.Fprintf(columns, "  %s %s\t%s\n", o.Name, o.Values, about)
	}
	return columns.Flush()
}
