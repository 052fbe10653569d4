package model

import (
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The names of the two resources that every node has.
const (
	CPUs   = "cpus"
	Memory = "memory"
)

// Quota is a share of the cluster, or amounts of some resources. The zero value is none.
type Quota struct {
	Share float64
	// Amounts are in Bytes for memory, and otherwise in Milli.
	Amounts map[string]int64
}

// IsZero reports whether no quota is set.
func (q Quota) IsZero() bool { return q.Share == 0 && len(q.Amounts) == 0 }

// ParseShare reads a percentage.
func ParseShare(text string) (float64, error) {
	number, isShare := strings.CutSuffix(strings.TrimSpace(text), "%")
	percent, ok := decimal(strings.TrimSpace(number))
	if !ok || !isShare || percent > 100 {
		return 0, Errorf(Invalid, "%.40q is not a share from 0%% to 100%%; write it like 25%%", text)
	}
	return percent / 100, nil
}

// FormatShare returns what ParseShare reads.
func FormatShare(share float64) string {
	return strconv.FormatFloat(math.Round(share*1e10)/1e8, 'f', -1, 64) + "%"
}

// ParseQuota reads a share such as 30%, or amounts such as "cpus=16 memory=64G gpu=2".
func ParseQuota(text string) (quota Quota, err error) {
	if !strings.Contains(text, "=") {
		if quota.Share, err = ParseShare(text); err != nil {
			return quota, Errorf(Invalid, "%.40q is neither a share up to 100%% nor amounts; write it like 30%% or {cpus: 16, memory: 64G}", text)
		}
		return quota, nil
	}
	quota.Amounts = map[string]int64{}
	for pair := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		given, amount, _ := strings.Cut(pair, "=")
		name := strings.ToLower(given)
		if _, twice := quota.Amounts[name]; twice || len(quota.Amounts) == MaxNamed {
			return quota, Errorf(Invalid, "%.80q is given twice, or is one of more than %d resources", given, MaxNamed)
		}
		if quota.Amounts[name], err = parseAmount(name, amount); err != nil {
			return quota, err
		}
	}
	return quota, nil
}

func parseAmount(resource, text string) (int64, error) {
	if resource == Memory {
		size, err := ParseBytes(text)
		return int64(size), err
	}
	if _, err := ResourceName(resource); err != nil && resource != CPUs {
		return 0, Errorf(Invalid, "%.80q is not a resource; write cpus, memory or the name of one", resource)
	}
	if text == "0" {
		return 0, nil
	}
	amount, err := ParseMilli(text)
	return int64(amount), err
}

// FormatAmount writes an amount of a resource as users do.
func FormatAmount(resource string, amount int64) string {
	if resource == Memory {
		return resource + "=" + Bytes(amount).Exact()
	}
	return resource + "=" + Milli(amount).String()
}

// String returns what ParseQuota reads, or nothing for no quota.
func (q Quota) String() string {
	if q.Share > 0 {
		return FormatShare(q.Share)
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(q.Amounts)) {
		parts = append(parts, FormatAmount(name, q.Amounts[name]))
	}
	return strings.Join(parts, " ")
}
