package model

import (
	"math"
	"strconv"
	"strings"
	"time"
)

// Bytes is an amount of memory or disk.
type Bytes int64

// Sizes are powers of 1024.
const (
	KiB Bytes = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
	PiB
)

const sizeLetters = "KMGTP"

// decimal reads digits with an optional fraction, and none of ParseFloat's other forms.
func decimal(text string) (float64, bool) {
	value, err := strconv.ParseFloat(text, 64)
	return value, err == nil && strings.Trim(text, "0123456789.") == ""
}

// ParseBytes reads a size such as 512M, 4GiB, 4gb or 1.5G.
func ParseBytes(text string) (Bytes, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	number := strings.TrimRight(upper, sizeLetters+"IB")
	unit := upper[len(number):]
	value, ok := decimal(strings.TrimSpace(number))
	if ok && unit == "" {
		return 0, Errorf(Invalid, "size %q is ambiguous without a unit; write %sM or %sG", text, number, number)
	}
	scale := Bytes(1)
	if ok && unit != "B" {
		power := strings.IndexByte(sizeLetters, unit[0])
		ok = power >= 0 && (unit[1:] == "" || unit[1:] == "B" || unit[1:] == "IB")
		scale <<= 10 * (power + 1)
	}
	if !ok {
		return 0, Errorf(Invalid, "%.40q is not a size; write it like 512M, 4G or 1.5GiB", text)
	}
	if value*float64(scale) > float64(PiB) {
		return 0, Errorf(Invalid, "size %.40q is above the limit of 1P", text)
	}
	return Bytes(math.Ceil(value * float64(scale))), nil
}

// String rounds to one decimal of the largest unit that fits.
func (b Bytes) String() string {
	value, unit := float64(b), "B"
	for i := 0; value >= 1024 && i < len(sizeLetters); i++ {
		value, unit = value/1024, sizeLetters[i:i+1]
	}
	return strconv.FormatFloat(math.Round(value*10)/10, 'f', -1, 64) + unit
}

// Exact returns a form that ParseBytes reads back as b.
func (b Bytes) Exact() string {
	unit := "B"
	for i := 0; b != 0 && b%1024 == 0 && i < len(sizeLetters); i++ {
		b, unit = b/1024, sizeLetters[i:i+1]
	}
	return strconv.FormatInt(int64(b), 10) + unit
}

// Milli counts CPUs and named resources in thousandths.
type Milli int64

// Whole is one CPU, device or unit.
const Whole Milli = 1000

// MilliOf converts a positive amount with at most three decimals.
func MilliOf(amount float64) (Milli, error) {
	milli := math.Round(amount * float64(Whole))
	if !(milli >= 1 && amount <= 1e9) || math.Abs(milli-amount*float64(Whole)) > 1e-3 {
		return 0, Errorf(Invalid, "%v must be from 0.001 to 1000000000, with at most three decimals", amount)
	}
	return Milli(milli), nil
}

// ParseMilli reads an amount such as 2 or 0.5.
func ParseMilli(text string) (Milli, error) {
	amount, ok := decimal(strings.TrimSpace(text))
	if !ok {
		return 0, Errorf(Invalid, "%.40q is not a positive number such as 2 or 0.5", text)
	}
	return MilliOf(amount)
}

// Float returns the amount in whole units.
func (m Milli) Float() float64 { return float64(m) / float64(Whole) }

// Ceil rounds up to whole units.
func (m Milli) Ceil() int64 { return int64((m + Whole - 1) / Whole) }

func (m Milli) String() string { return strconv.FormatFloat(m.Float(), 'f', -1, 64) }

const (
	day         = 24 * time.Hour
	maxDuration = 36500 * day
)

var clockForm = Pattern(`^(\d+):([0-5]?\d):([0-5]?\d)$`)

// ParseDuration reads a positive time such as 90s, 2h30m, 2d or 01:30:00.
func ParseDuration(text string) (time.Duration, error) {
	rest := clockForm().ReplaceAllString(strings.Replace(strings.ToLower(strings.TrimSpace(text)), "min", "m", 1), "${1}h${2}m${3}s")
	if _, bare := decimal(strings.Replace(rest, ":", "", 1)); bare {
		return 0, Errorf(Invalid, "time %q is ambiguous; give units, as in 90s, 30m or 2h30m, or write HH:MM:SS", text)
	}
	days, ok := 0.0, true
	if before, after, found := strings.Cut(rest, "d"); found {
		days, ok = decimal(before)
		rest = "0s" + after
	}
	duration, err := time.ParseDuration(rest)
	if err != nil || !ok {
		return 0, Errorf(Invalid, "%.40q is not a time; write it like 90s, 2h30m, 2d or 01:30:00", text)
	}
	if total := days*float64(day) + float64(duration); total <= 0 || total > float64(maxDuration) {
		return 0, Errorf(Invalid, "time %.40q must be above zero and at most 36500d", text)
	}
	return time.Duration(days*float64(day)) + duration, nil
}

// FormatDuration returns the shortest form that ParseDuration reads back.
func FormatDuration(duration time.Duration) string {
	var text string
	for _, unit := range []struct {
		length time.Duration
		letter string
	}{{day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if duration >= unit.length {
			text += strconv.FormatInt(int64(duration/unit.length), 10) + unit.letter
			duration %= unit.length
		}
	}
	if duration > 0 || text == "" {
		text += duration.String()
	}
	return text
}

// Time is an instant in Unix nanoseconds; zero means never.
type Time int64

// TimeOf converts from the standard type.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// Add returns the instant d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Std converts to the standard type, keeping zero as zero.
func (t Time) Std() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.Unix(0, int64(t)).UTC()
}
