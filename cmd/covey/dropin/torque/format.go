package torque

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/covey-sched/covey/cmd/covey/cli"
)

// attribute is a line of a full listing. Its value may be a time, which XML has in seconds.
type attribute struct {
	name  string
	value any
}

type attributes []attribute

// add leaves out what is empty.
func (a *attributes) add(name string, value any) {
	if at, isTime := value.(time.Time); value != "" && (!isTime || !at.IsZero()) {
		*a = append(*a, attribute{name, value})
	}
}

// writeAttributes folds a long value onto lines that begin with a tab.
func writeAttributes(out io.Writer, title string, all attributes, fold bool) {
	fmt.Fprintln(out, title)
	for _, a := range all {
		if at, isTime := a.value.(time.Time); isTime {
			a.value = at.Local().Format(time.ANSIC)
		}
		line := cli.Printable(fmt.Sprint("    ", a.name, " = ", a.value))
		if fold && len(line) > 78 {
			letters := []rune(line)
			line = string(letters[:min(78, len(letters))])
			for piece := range slices.Chunk(letters[min(78, len(letters)):], 70) {
				line += "\n\t" + string(piece)
			}
		}
		fmt.Fprintln(out, line)
	}
	fmt.Fprintln(out)
}

func writeXML(out io.Writer, entries []entry) {
	fmt.Fprint(out, `<?xml version="1.0"?>`+"\n<Data>")
	for _, e := range entries {
		writeElement(out, "Job", append(attributes{{"Job_Id", e.id()}}, e.attributes()...))
	}
	fmt.Fprintln(out, "</Data>")
}

// writeElement nests the attributes whose names have a dot.
func writeElement(out io.Writer, element string, all attributes) {
	fmt.Fprint(out, "<", element, ">")
	for len(all) > 0 {
		a := all[0]
		if group, _, nested := strings.Cut(a.name, "."); nested {
			var members attributes
			for ; len(all) > 0 && strings.HasPrefix(all[0].name, group+"."); all = all[1:] {
				members.add(elementName(all[0].name[len(group)+1:]), all[0].value)
			}
			writeElement(out, group, members)
			continue
		}
		if at, isTime := a.value.(time.Time); isTime {
			a.value = at.Unix()
		}
		fmt.Fprint(out, "<", a.name, ">")
		_ = xml.EscapeText(out, fmt.Append(nil, a.value)) // the writer keeps its error
		fmt.Fprint(out, "</", a.name, ">")
		all = all[1:]
	}
	fmt.Fprint(out, "</", element, ">")
}

// elementName makes one of a resource's name, which a user chose.
func elementName(name string) string {
	name = strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
	if name < "_" {
		return "_" + name
	}
	return name
}
