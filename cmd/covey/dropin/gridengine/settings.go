package gridengine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// clock gives the hours, minutes and seconds of a setting to format.
func clock(setting, format string) string {
	length, _ := model.ParseDuration(setting) // one that is off has none
	return fmt.Sprintf(format, int(length.Hours()), int(length.Minutes())%60, int(length.Seconds())%60)
}

func loadValues(readings map[string]float64) string {
	var values pairs
	for _, name := range slices.Sorted(maps.Keys(readings)) {
		values = append(values, pair{cmp.Or(map[string]string{"load": "load_avg", "load_per_cpu": "np_load_avg"}[name], name), fmt.Sprintf("%.2f", readings[name])})
	}
	return values.String()
}

// schedulerKeys have the values that switch off what covey does not have.
const schedulerKeys = `algorithm=default schedule_interval=0:0:1 maxujobs=0 queue_sort_method job_load_adjustments load_adjustment_decay_time load_formula=np_load_avg
	schedd_job_info=true flush_submit_sec=0 flush_finish_sec=0 params=none reprioritize_interval=0:0:0 halftime usage_weight_list=cpu=1.000000,mem=1.000000,io=0.000000
	compensation_factor=0.000000 weight_user=0.000000 weight_project=0.000000 weight_department=0.000000 weight_job=0.000000 weight_tickets_functional=0
	weight_tickets_share=0 share_override_tickets=FALSE share_functional_shares=FALSE max_functional_jobs_to_schedule=0 report_pjob_tickets=FALSE
	max_pending_tasks_per_job=0 halflife_decay_list=none policy_hierarchy=S weight_ticket=0.000000 weight_waiting_time=0.000000 weight_deadline=0.000000
	weight_urgency=0.000000 weight_priority=0.000000 max_reservation=0 default_duration=INFINITY`

func (s *site) showScheduler([]string) {
	halfLife, _ := model.ParseDuration(*s.settings.HalfLife) // it is zero if it is off
	method := "load"
	if *s.settings.Placement == "node-order" {
		method = "seqno"
	}
	s.show(34, schedulerKeys, map[string]string{
		"queue_sort_method": method, "job_load_adjustments": loadValues(*s.settings.LoadAdjustments),
		"load_adjustment_decay_time": clock(*s.settings.LoadDecay, "%d:%d:%d"), "halftime": fmt.Sprint(int(halfLife.Hours())),
	})
}

func (s *site) showConfiguration([]string) {
	fmt.Fprintln(s.out, "#global:")
	s.show(29, "mailer=none prolog=none epilog=none shell_start_mode=posix_compliant login_shells max_unheard max_aj_instances=0 max_aj_tasks max_u_jobs=0 max_jobs", map[string]string{
		"login_shells": strings.Join(loginShells, ","), "max_unheard": clock(*s.settings.Lease, "%02d:%02d:%02d"),
		"max_aj_tasks": fmt.Sprint(model.MaxArrayTasks), "max_jobs": fmt.Sprint(model.MaxLiveJobs),
	})
}

func (s *site) showResources([]string) {
	all, consumed := slices.Clone(attributes()), strings.Fields("slots h_vmem h_data mem_free virtual_free")
	own := slices.Concat(slices.Collect(maps.Keys(s.settings.Qsub.Resources)), slices.Collect(maps.Keys(*s.settings.Resources)))
	for _, node := range s.nodes {
		own = slices.AppendSeq(slices.AppendSeq(own, maps.Keys(node.Resources)), maps.Keys(node.Labels))
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(own))) {
		meaning, _ := s.Resource(name) // it is one of those that it knows
		kind := "STRING"
		if meaning.Memory || meaning.Counted != "" {
			kind, consumed = map[bool]string{true: memoryType, false: "DOUBLE"}[meaning.Memory], append(consumed, name)
		}
		if _, builtIn := findAttribute(name); !builtIn {
			all = append(all, attribute{name: name, shortcut: name, kind: kind})
		}
	}
	slices.SortFunc(all, func(a, b attribute) int { return strings.Compare(a.name, b.name) })
	const format = "%-19s %-10s %-9s %-5s %-11s %-10s %-8s %s\n"
	fmt.Fprintf(s.out, format+"#%s\n", "#name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency ", strings.Repeat("-", 86))
	for _, a := range all {
		relation, unset := "<=", cmp.Or(map[string]string{"slots": "1"}[a.name], map[string]string{timeType: "0:0:0", "STRING": "NONE", "HOST": "NONE"}[a.kind], "0")
		if unset == "NONE" || a.name == "num_proc" {
			relation = "=="
		}
		fmt.Fprintf(s.out, format, word(a.name), word(a.shortcut), a.kind, relation, "YES", map[bool]string{true: "YES", false: "NO"}[slices.Contains(consumed, a.name)], unset, "0")
	}
}
