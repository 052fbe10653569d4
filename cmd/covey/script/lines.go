package script

import (
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/covey-sched/covey/sched/model"
)

var errUTF16 = model.Errorf(model.Invalid, "it is saved as UTF-16; save it as UTF-8")

func isUTF16(text []byte) bool {
	return bytes.HasPrefix(text, []byte{0xFF, 0xFE}) || bytes.HasPrefix(text, []byte{0xFE, 0xFF})
}

// Lines reads the file of --each-line as people save it, and leaves out the blank lines. Its errors do not name the file.
func Lines(source io.Reader) (lines []string, err error) {
	data, err := io.ReadAll(io.LimitReader(source, int64(model.MaxLinesBytes)+1))
	switch {
	case err != nil:
		return nil, err
	case model.Bytes(len(data)) > model.MaxLinesBytes:
		return nil, model.Errorf(model.TooLarge, "it is larger than the limit of %s", model.MaxLinesBytes)
	case isUTF16(data):
		return nil, errUTF16
	}
	number := 0
	for line := range strings.SplitSeq(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
		number++
		// Files that were joined with cat have a mark in the middle.
		switch line = strings.TrimPrefix(line, "\uFEFF"); {
		case strings.TrimSpace(line) == "":
		case !utf8.ValidString(line) || strings.Contains(line, "\x00"):
			return nil, model.Errorf(model.Invalid, "line %d is not UTF-8 text; save the file as UTF-8", number)
		case model.Bytes(len(line)) > model.MaxLine:
			return nil, model.Errorf(model.TooLarge, "line %d is longer than the limit of %s", number, model.MaxLine)
		case len(lines) == model.MaxLines:
			return nil, model.Errorf(model.TooLarge, "it has more than the limit of %d lines", model.MaxLines)
		default:
			lines = append(lines, line)
		}
	}
	if lines == nil {
		return nil, model.Errorf(model.Invalid, "it has no lines")
	}
	return lines, nil
}
