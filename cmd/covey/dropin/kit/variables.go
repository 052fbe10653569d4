package kit

import (
	"fmt"
	"os"
	"strings"
	"time"
)

// SplitList cuts text at the commas that are outside quotes, and takes the quotes away. A quote that is never closed is text.
func SplitList(text string) []string { return splitList(text, 0) }

// splitList keeps so many bytes of each quote.
func splitList(text string, kept int) (items []string) {
	var item strings.Builder
	for i := 0; i < len(text); i++ {
		c := text[i]
		if length := strings.IndexByte(text[i+1:], c); (c == '"' || c == '\'') && length >= 0 {
			item.WriteString(text[i+1-kept : i+1+length+kept])
			i += length + 1
		} else if c == ',' {
			items = append(items, item.String())
			item.Reset()
		} else {
			item.WriteByte(c)
		}
	}
	return append(items, item.String())
}

// AddVariables reads a list such as A=1,B="x,y",C. A name alone has its value in this process, or else an empty one.
func AddVariables(into map[string]string, list string) error {
	return addVariables(into, SplitList(list))
}

// AddQuotedVariables is AddVariables, but leaves the quotes in the values.
func AddQuotedVariables(into map[string]string, list string) error {
	return addVariables(into, splitList(list, 1))
}

func addVariables(into map[string]string, items []string) error {
	for _, item := range items {
		name, value, given := strings.Cut(item, "=")
		switch name = strings.TrimSpace(name); {
		case name == "" && given:
			return fmt.Errorf("%.80q lacks the name of a variable", item)
		case given:
			into[name] = value
		case name != "":
			into[name] = os.Getenv(name)
		}
	}
	return nil
}

// ParseDateTime reads [[[[CC]YY]MM]DD]hhmm[.SS] in the zone of now, from which it takes what is left out.
// With ahead, a time that has passed means the next day, month or year that has it.
func ParseDateTime(text string, now time.Time, ahead bool) (time.Time, error) {
	const layout = "200601021504"
	wrong := fmt.Errorf("%.40q is not a time like [[CC]YY]MMDDhhmm[.SS]", text)
	digits, seconds, hasSeconds := strings.Cut(text, ".")
	if !hasSeconds {
		seconds = "00"
	}
	if len(digits) < 4 || len(digits) > len(layout) || len(digits)%2 != 0 || len(seconds) != 2 {
		return time.Time{}, wrong
	}
	base := now
	for range 9 { // as far as the next 29 February
		at, err := time.ParseInLocation(layout+"05", base.Format(layout)[:len(layout)-len(digits)]+digits+seconds, now.Location())
		if err == nil && (!ahead || len(digits) > 8 || at.After(now)) {
			return at, nil
		}
		switch year, month, day := base.Date(); {
		case !ahead:
			return time.Time{}, wrong
		case len(digits) == 4:
			base = time.Date(year, month, day+1, 12, 0, 0, 0, now.Location())
		case len(digits) == 6:
			base = time.Date(year, month+1, 1, 12, 0, 0, 0, now.Location())
		default:
			base = time.Date(year+1, 1, 1, 12, 0, 0, 0, now.Location())
		}
	}
	return time.Time{}, wrong
}
