package torque

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

func number(text string, least, most int64) (int64, error) {
	value, err := strconv.ParseInt(text, 10, 64)
	if err != nil || value < least || value > most {
		return 0, fmt.Errorf("%.40q is not a whole number from %d to %d", text, least, most)
	}
	return value, nil
}

func truth(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "y", "yes", "t", "true", "1":
		return true, nil
	case "n", "no", "f", "false", "0":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is neither true (y) nor false (n)", text)
}

// parseSize reads bytes, or words of eight, with a multiplier or without.
func parseSize(text string) (model.Bytes, error) {
	amount, inWords := strings.CutSuffix(strings.ToLower(text), "w")
	size, err := model.ParseBytes(strings.TrimSuffix(amount, "b") + "b")
	if err != nil {
		return 0, fmt.Errorf("%.40q is not a size such as 500mb or 4gb, of at most 1pb", text)
	} else if inWords {
		size *= 8
	}
	return size, nil
}

// parseTime turns [[[d:]h:]m:]s[.fraction] into a time for the API, where zero is no limit.
func parseTime(text string) (string, error) {
	whole, fraction, _ := strings.Cut(text, ".")
	fields, units, total := strings.Split(whole, ":"), []uint64{1, 60, 3600, 86400}, uint64(0)
	slices.Reverse(fields)
	for i, field := range fields {
		value, err := strconv.ParseUint(field, 10, 32)
		if err != nil || i >= len(units) || strings.Trim(fraction, "0123456789") != "" {
			return "", fmt.Errorf("%.40q is not a time like [[[DD:]HH:]MM:]SS", text)
		}
		total += value * units[i]
	}
	if total == 0 {
		return "", nil
	}
	return fmt.Sprint(total, "s"), nil
}

func clock(seconds float64) string {
	whole := int64(math.Max(seconds, 0))
	return fmt.Sprintf("%02d:%02d:%02d", whole/3600, whole/60%60, whole%60)
}

func kilobytes(size model.Bytes) string { return fmt.Sprint(int64(size/model.KiB), "kb") }
