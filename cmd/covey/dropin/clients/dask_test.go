//go:build linux && outside

package clients

import (
	"flag"
	"strings"
	"testing"
)

var daskPython = flag.String("dask-python", "", "a Python that has dask-jobqueue")

func TestDaskJobqueue(t *testing.T) {
	t.Parallel()
	for _, class := range []string{"SGECluster", "PBSCluster"} {
		t.Run(class, func(t *testing.T) {
			s := newSite(t, *daskPython)
			said := strings.Split(s.run(0, "", *daskPython, "scale.py", class), "\n")
			s.expect("what Dask said", strings.Join(said, "; "), "3 workers on n1 n2 n3: 333332833333500000; 1 worker: 333332833333500000")
			s.expect("the jobs", len(s.states()) > 0, "true")
			t.Log(s.states())
			s.expect("processes left", s.Tasks(), "[]")
		})
	}
}
