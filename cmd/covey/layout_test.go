package main_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/covey-sched/covey/"

type layer struct {
	pkg     string
	imports []string
}

// layers says what each package, with those below it, may import. The first that matches counts.
var layers = []layer{
	{"sched/model", nil},
	{"sched/ledger", []string{"sched/model"}},
	{"sched", []string{"sched"}},
	{"gossip", []string{"sched/model"}},
	{"consensus", nil},
	{"agent", []string{"agent", "sched/model"}},
	{"node/api", []string{"sched/model"}},
	{"node/client", []string{"node/api", "node/client", "sched/model"}},
	{"docs/examples", []string{"node/api", "node/client"}},
	{"node", []string{"node", "agent", "consensus", "gossip", "sched"}},
	{"cmd/covey/cli", []string{"cmd/covey/script", "cmd/covey/stdin", "cmd/covey/yamlfile", "node/api", "node/client", "sched/model"}},
	{"cmd/covey/private", []string{"cmd/covey/cli", "cmd/covey/private", "cmd/covey/yamlfile", "node/api", "node/client", "sched/model"}},
	{"cmd/covey/dropin", []string{"cmd/covey/cli", "cmd/covey/dropin", "cmd/covey/gang", "cmd/covey/script", "node/api", "node/client", "sched/model"}},
	{"cmd", []string{"cmd", "node", "agent", "sched"}},
}

func within(path, root string) bool { return path == root || strings.HasPrefix(path, root+"/") }

func TestImportRules(t *testing.T) {
	listing, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Fields(line)
		pkg := strings.TrimPrefix(fields[0], module)
		at := slices.IndexFunc(layers, func(l layer) bool { return within(pkg, l.pkg) })
		if at < 0 {
			t.Errorf("%s is in no layer", pkg)
			continue
		}
		for _, imported := range fields[1:] {
			ours, isOurs := strings.CutPrefix(imported, module)
			impure := pkg == "sched" && slices.Contains([]string{"os", "net", "time", "sync", "math/rand/v2"}, imported)
			if impure || isOurs && !slices.ContainsFunc(layers[at].imports, func(root string) bool { return within(ours, root) }) {
				t.Errorf("%s must not import %s", pkg, imported)
			}
		}
	}
}
