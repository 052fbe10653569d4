package cli

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/covey-sched/covey/sched/model"
)

// IsTerminal reports whether a person is reading file.
func IsTerminal(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Sayf writes a line for the user to standard error.
func Sayf(format string, args ...any) {
	lines := strings.Split(fmt.Sprintf(format, args...), "\n")
	for i, line := range lines {
		lines[i] = Printable(line)
	}
	statusLine.around(func() { fmt.Fprintln(os.Stderr, "covey: "+strings.Join(lines, "\n       ")) })
}

// Printable escapes what would command a terminal, or reorder the text on it.
func Printable(text string) string {
	unsafe := func(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }
	if !strings.ContainsFunc(text, unsafe) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unsafe(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// Reports adds --json to a command.
func Reports(command *cobra.Command) *cobra.Command {
	command.Flags().Bool("json", false, "print JSON")
	return command
}

func wantsJSON(command *cobra.Command) bool {
	wanted, _ := command.Flags().GetBool("json")
	return wanted
}

// Report prints value as JSON if that was asked for, and otherwise the rows that forPeople adds.
func Report(command *cobra.Command, value any, forPeople func(row func(...any))) error {
	out := bufio.NewWriter(os.Stdout)
	if wantsJSON(command) {
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(value); err != nil {
			return err
		}
		return out.Flush()
	}
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	forPeople(func(cells ...any) {
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = Printable(fmt.Sprint(cell))
		}
		fmt.Fprintln(table, strings.Join(texts, "\t"))
	})
	if err := table.Flush(); err != nil {
		return err
	}
	return out.Flush()
}

func silently(func(...any)) {}

func formatTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Local().Format(time.DateTime)
}

// formatSpan rounds to what a person cares about.
func formatSpan(span time.Duration) string {
	switch {
	case span >= time.Minute:
		span = span.Round(time.Second)
	case span >= time.Second:
		span = span.Round(100 * time.Millisecond)
	default:
		span = max(span, 0).Round(time.Millisecond)
	}
	return model.FormatDuration(span)
}

func formatSeconds(seconds float64) string {
	return formatSpan(time.Duration(seconds * float64(time.Second)))
}

func formatElapsed(started, ended time.Time) string {
	switch {
	case started.IsZero():
		return "-"
	case ended.IsZero():
		ended = time.Now()
	}
	return formatSpan(ended.Sub(started))
}

// Count returns "1 node" or "2 nodes".
func Count[N int | int64](count N, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
