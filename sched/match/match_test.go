package match_test

import (
	"strings"
	"testing"

	"github.com/covey-sched/covey/sched/match"
	"github.com/covey-sched/covey/sched/model"
)

var node = &match.Node{
	Name: "n4G", CPUs: 8, Memory: float64(64 * model.GiB), Load: 1.5,
	Labels: map[string]string{"disk": "ssd", "size": "4G", "cores": "12", "my-key": "x"}, Resources: map[string]float64{"gpu": 2},
}

func TestValues(t *testing.T) {
	for text, want := range map[string]float64{
		`memory >= 64G && labels.disk == "ssd"`: 1,
		`memory > 64GiB or memory < 65536m`:     0,
		`memory / 0.5g`:                         128,
		`labels.size == '4G' && name == "n4G"`:  1,
		`sensors.absent < 20`:                   0,
		`labels.absent == ""`:                   1,
		`int(labels.cores) + resources.gpu`:     14,
		`int(labels.disk) >= 0`:                 0,
		`labels["my-key"] in ["x", "y"]`:        1,
		`name matches "^n[0-9]G$" ? -load : 0`:  -1.5,
		"cpus >= 8\r\n  and\tcpus < 9":          1,
		`0 / 0`:                                 0,
	} {
		expression, err := match.Score[match.Node](text)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := expression.Value(node); got != want {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		`memory >= 64`:                       "write 64M or 64G",
		`memory >= 64X`:                      "is not a size",
		`cpu > 2`:                            `did you mean "cpus"`,
		`labels.disk == ssd`:                 "text needs quotes",
		`labels.disk = "ssd"`:                "write == to compare",
		`labels.cores > 4`:                   "a label is text",
		`labels.disk != nil`:                 "not nil",
		`labels.my-key == "x"`:               `labels["my-key"]`,
		`cpus`:                               "must give true or false",
		`len(1..1000000000) > 0`:             "ranges are not allowed",
		`all([1], {# > 0})`:                  "the only functions are",
		`repeat("x", 1000000000) == ""`:      "the only functions are",
		`exec("true")`:                       "the only functions are",
		`let a = name + name; a + a == name`: "one expression",
		`name matches name`:                  "must be quoted text",
		`$env.name == ""`:                    "is not one of",
		strings.Repeat("(", 5000):            "the limit is 4096",
	} {
		if _, err := match.Condition[match.Node](text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %q", text, err, want)
		}
	}
}

func TestAnOwnerSeesTimes(t *testing.T) {
	accept, err := match.Condition[match.Offered](`job.time <= 1h30min && job.time > 90s && job.memory < 512M`)
	if err != nil {
		t.Fatal(err)
	}
	for seconds, want := range map[float64]float64{90: 0, 91: 1, 5400: 1, 5401: 0} {
		if got := accept.Value(&match.Offered{Job: match.Job{Time: seconds}}); got != want {
			t.Errorf("a limit of %v s: got %v, want %v", seconds, got, want)
		}
	}
	for text, want := range map[string]string{`job.time < 30m`: "30min for minutes or 30M", `job.time < 30`: "ambiguous", `cpus > 1`: "job.cpus", `job.usr == ""`: `"job.user"?`} {
		if err := match.CheckOwner(text, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
