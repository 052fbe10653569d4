//go:build linux

package main_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
)

const h100 = "NVIDIA H100 80GB HBM3"

func uuidOf(n *testcluster.Node, number int) string {
	return fmt.Sprintf("GPU-%d0c0ffee-1234-5678-9abc-0000000000%s", number, n.Name)[:40]
}

// equip gives a node an nvidia-smi that lists these models, and returns the path of that script.
func equip(t *testing.T, n *testcluster.Node, models ...string) string {
	dir, script := n.Dir+".bin", "#!/bin/sh\n"
	for i, name := range models {
		script += fmt.Sprintf("echo 'GPU %d: %s (UUID: %s)'\n", i, name, uuidOf(n, i))
	}
	path := filepath.Join(dir, "nvidia-smi")
	testcluster.Check(t, os.MkdirAll(dir, 0o755))
	testcluster.Check(t, os.WriteFile(path, []byte(script), 0o755))
	n.Wrapper = []string{"env", "-u", "CUDA_VISIBLE_DEVICES", "PATH=" + dir + ":" + os.Getenv("PATH")}
	return path
}

const showGPUs = `echo "${CUDA_VISIBLE_DEVICES-unset}"`

func TestEachContainerSeesItsOwnGPUs(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	a, b := c.NewNode(), c.NewNode()
	equip(t, a, h100, h100)
	a.Enter()
	equip(t, b, "Tesla T4")
	b.Enter()
	a0, a1, b0 := uuidOf(a, 0), uuidOf(a, 1), uuidOf(b, 0)
	sorted := func(lines []string) string { return strings.Join(slices.Sorted(slices.Values(lines)), " ") }
	// together runs tasks that each wait for all the others.
	together := func(file string, tasks int, flags ...string) string {
		script := fmt.Sprintf(`%s >>%s; until [ $(wc -l <%[2]s) = %d ]; do sleep 0.05; done`, showGPUs, file, tasks)
		a.Must(slices.Concat(args(fmt.Sprint("run --cpus 0.1 --array 1-", tasks), flags...), shell(script))...)
		return sorted(c.Lines(file))
	}
	onH100 := []string{"--require", `labels.gpu_model == "` + h100 + `"`}
	expectEqual(t, "whole ones", together("whole", 3, "--resource", "gpu=1"), sorted([]string{a0, a1, b0}))
	expectEqual(t, "two at once", together("two", 1, "--resource", "gpu=2"), a0+","+a1)
	expectEqual(t, "halves", together("halves", 4, append(onH100, "--resource", "gpu=0.5")...), sorted([]string{a0, a0, a1, a1}))

	none := a.Covey(args("run", shell("env | grep ^CUDA_")...)...)
	none.Env = append(none.Env, "CUDA_VISIBLE_DEVICES=0", "CUDA_DEVICE_ORDER=FASTEST_FIRST")
	expectEqual(t, "without any", sorted(strings.Fields(a.Expect(none, 0, ""))), "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=")

	gang := a.Must(args("run --slots 3 --resource gpu=1 -- covey each --per-node", shell(showGPUs)...)...)
	expectEqual(t, "a gang's nodes", sorted(strings.Fields(gang)), sorted([]string{a0 + "," + a1, b0}))

	app := outsideApp(t, a, api.Submission{Env: map[string]string{"CUDA_VISIBLE_DEVICES": "0"}})
	grants := append(app.get(api.Ask{Key: "with", Resources: map[string]float64{"gpu": 2}}, 1), app.get(api.Ask{Key: "without"}, 1)...)
	for _, grant := range grants {
		testcluster.Check(t, app.launch(grant, `echo "`+grant.Key+`=$CUDA_VISIBLE_DEVICES" >>`+filepath.Join(c.Dir, "app")))
	}
	expectEqual(t, "an application's", sorted(c.AwaitLines("app", 2)), "with="+a0+","+a1+" without=")
}

func TestWhatANodeOffersOfItsGPUs(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	n := c.NewNode()
	// restart returns the node's label, and the devices of a job that takes all.
	restart := func(flags string) string {
		if n.IsRunning() {
			n.Stop()
		}
		n.Start(args(flags)...)
		member := c.Settle(1)[0]
		if member.Resources["gpu"] == 0 {
			return member.Labels["gpu_model"]
		}
		return member.Labels["gpu_model"] + ": " + n.Must(args(fmt.Sprint("run --resource gpu=", member.Resources["gpu"]), shell(showGPUs)...)...)
	}
	equip(t, n, h100)
	expectEqual(t, "detected", restart(""), h100+": "+uuidOf(n, 0))
	script := equip(t, n, "T4", "T4", "L4")
	expectEqual(t, "other cards", restart(""), "L4 + T4: "+uuidOf(n, 0)+","+uuidOf(n, 1)+","+uuidOf(n, 2))
	expectEqual(t, "a count", restart("--resource gpu=2"), "T4: 0,1")
	expectEqual(t, "a list", restart("--resource GPU=2,"), "L4: 2")
	expectEqual(t, "none", restart("--resource gpu=none"), "")
	expectEqual(t, "none, remembered", restart(""), "")

	n.Wrapper = append(n.Wrapper, "CUDA_VISIBLE_DEVICES=2,1")
	expectEqual(t, "its own variable", restart("--resource gpu=auto"), "L4 + T4: "+uuidOf(n, 2)+","+uuidOf(n, 1))
	expectEqual(t, "a count of those", restart("--resource gpu=1 --label gpu_model=mine"), "mine: 2")

	testcluster.Check(t, os.WriteFile(script, []byte("#!/bin/sh\necho 'Failed to initialize NVML'; exit 18"), 0o755))
	expectEqual(t, "a count without an answer", restart("--label gpu_model="), ": 2")
	expectEqual(t, "no answer", restart("--resource gpu=auto"), "")
	expectContains(t, n.Log(), "Failed to initialize NVML")

	n.Expect(n.Covey("up", "--resource", "gpu=1.5"), 2, "not a whole number")
}
