package slurm

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

func parseCount(text string) (int64, error) {
	count, err := strconv.ParseInt(text, 10, 21)
	if err != nil || count < 1 {
		return 0, fmt.Errorf("%.40q is not a positive whole number of ordinary size", text)
	}
	return count, nil
}

// parseSize takes a bare number for megabytes.
func parseSize(text string) (model.Bytes, error) {
	if strings.Trim(text, "0123456789") == "" {
		text += "M"
	}
	size, err := model.ParseBytes(text)
	if err == nil && size == 0 {
		err = errors.New("0, for all of a node's memory, is not supported; give a size")
	}
	return size, err
}

// setNodes takes the least of a range.
func (r *request) setNodes(text string) (err error) {
	least, most, isRange := strings.Cut(text, "-")
	if r.nodes, err = parseCount(least); err == nil && isRange {
		_, err = parseCount(most)
	}
	return err
}

// setTime takes M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
func (r *request) setTime(text string) error {
	if r.job.Time = ""; strings.EqualFold(text, "unlimited") || strings.EqualFold(text, "infinite") || text == "-1" {
		return nil
	}
	parts := strings.Split(strings.Replace(text, "-", ":", 1), ":")
	units := []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second}
	if days, _, hasDays := strings.Cut(text, "-"); !hasDays {
		units = units[min(2, max(1, 4-len(parts))):]
	} else if days != parts[0] {
		units = nil
	}
	var limit time.Duration
	for i, part := range parts {
		count, err := strconv.ParseUint(part, 10, 32)
		if err != nil || i >= len(units) || count > uint64(50*365*24*time.Hour/units[i]) {
			return fmt.Errorf("%.40q is not a time such as 30, 2:00:00 or 1-12", text)
		}
		limit += time.Duration(count) * units[i]
	}
	if limit > 0 {
		r.job.Time = model.FormatDuration(limit)
	}
	return nil
}

// setSignal takes [B:]NAME[@SECONDS], where B means the script's shell alone.
func (r *request) setSignal(text string) error {
	text, shellOnly := strings.CutPrefix(text, "B:")
	name, before, _ := strings.Cut(text, "@")
	seconds, err := strconv.ParseUint(cmp.Or(before, "60"), 10, 16)
	if err != nil {
		return fmt.Errorf("%.40q is not like B:USR1@60", text)
	}
	if !shellOnly {
		r.call.NoEffect("--signal without B:", "it is for the steps that srun starts")
		return nil
	}
	byNumber := map[string]string{"1": "HUP", "2": "INT", "3": "QUIT", "10": "USR1", "12": "USR2", "14": "ALRM", "15": "TERM"}
	r.warning, r.warnBefore = &api.Warning{Signal: cmp.Or(byNumber[name], name), FirstOnly: true}, time.Duration(seconds)*time.Second
	return nil
}

func (r *request) setOpenMode(mode string) error {
	if r.appends = mode == "append"; !r.appends && mode != "truncate" {
		return fmt.Errorf("it is append or truncate, not %.40q", mode)
	}
	return nil
}

// setExport takes ALL or NONE, and variables with or without a value.
func (r *request) setExport(list string) error {
	r.export, r.job.Env = "none", map[string]string{}
	for item := range strings.SplitSeq(list, ",") {
		name, value, set := strings.Cut(item, "=")
		if !set {
			value, set = os.LookupEnv(name)
		}
		if strings.EqualFold(item, "all") {
			r.export = ""
		} else if set {
			r.job.Env[name] = value
		}
	}
	return nil
}

// setDependencies takes lists such as afterok:7:8,afterany:9.
func (r *request) setDependencies(list string) error {
	r.job.Order = api.Order{}
	kinds := map[string]*[]model.JobID{
		"after": &r.job.AfterStart, "afterok": &r.job.AfterOK, "afternotok": &r.job.AfterFail, "afterany": &r.job.AfterAny, "aftercorr": &r.job.AfterEach,
	}
	for item := range strings.SplitSeq(list, ",") {
		kind, ids, _ := strings.Cut(item, ":")
		for word := range strings.SplitSeq(ids, ":") {
			id, err := strconv.ParseUint(word, 10, 63)
			if kinds[kind] == nil || err != nil {
				return fmt.Errorf("%.40q is not supported; give after, afterok, afternotok, afterany or aftercorr with the ids of whole jobs", item)
			}
			*kinds[kind] = append(*kinds[kind], model.JobID(id))
		}
	}
	return nil
}

// setBegin takes now+COUNT[UNIT], a date with or without a time, or a time of day.
func (r *request) setBegin(text string) error {
	now := time.Now()
	if delay, relative := strings.CutPrefix(strings.ToLower(text), "now"); relative {
		number := strings.TrimRight(delay, "abcdefghijklmnopqrstuvwxyz")
		count, err := strconv.ParseInt(cmp.Or(number, "0"), 10, 32)
		seconds := map[string]int64{"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 7 * 86400}[strings.TrimSuffix(delay[len(number):], "s")]
		if r.job.Begin = time.Unix(now.Unix()+count*seconds, 0); err == nil && seconds > 0 {
			return nil
		}
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly, time.TimeOnly, "15:04"} {
		at, err := time.ParseInLocation(layout, text, time.Local)
		if err != nil {
			continue
		}
		if r.job.Begin = at; at.Year() == 0 {
			if r.job.Begin = time.Date(now.Year(), now.Month(), now.Day(), at.Hour(), at.Minute(), at.Second(), 0, time.Local); r.job.Begin.Before(now) {
				r.job.Begin = r.job.Begin.AddDate(0, 0, 1)
			}
		}
		return nil
	}
	return fmt.Errorf("%.40q is not like now+2hours, 18:00 or 2030-01-31T18:00", text)
}
