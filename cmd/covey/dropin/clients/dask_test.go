//go:build linux && outside

package clients

import (
	"flag"
	"fmt"
	"testing"
)

var daskPython = flag.String("dask-python", "", "a Python that has dask-jobqueue")

func TestDaskJobqueue(t *testing.T) {
	t.Parallel()
	const sum = 999_999 * 1_000_000 * 1_999_999 / 6
	for _, class := range []string{"SGECluster", "PBSCluster"} {
		t.Run(class, func(t *testing.T) {
			s := newSite(t, *daskPython)
			s.expect("what Dask said", s.run(0, "", *daskPython, "scale.py", class), fmt.Sprintf("jobs qw r r r on n1 n2 n3: %d\n1 worker: %[1]d", sum))
			states := s.states() // a worker may end by itself before its qdel
			s.expect(fmt.Sprint("the jobs that ended well, of ", states), states["cancelled"]+states["succeeded"], "4")
			s.expect("whether a job was deleted", states["cancelled"] > 0, "true")
			s.expect("processes left", s.Tasks(), "[]")
		})
	}
}
