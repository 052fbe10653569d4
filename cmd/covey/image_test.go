//go:build linux

package main_test

import (
	"archive/tar"
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// The tests that run images are in the folder of that name.
func TestImageRefusals(t *testing.T) {
	t.Parallel()
	digest := "sha256:" + strings.Repeat("1", 64)
	var asked atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		asked.Add(1)
		w.Header()["Docker-Content-Digest"], w.Header()["Content-Type"], w.Header()["Content-Length"] = []string{digest}, []string{"application/json"}, []string{"0"}
	}))
	defer registry.Close()
	image := registry.Listener.Addr().String() + "/tools:v1"
	c := testcluster.New(t)
	n := c.NewNode()
	n.Wrapper = []string{"env", "PATH=/nowhere"}
	n.Enter()

	token := n.Must("token", "create")
	n.Must("token", "revoke", token)
	submission := &api.Submission{Image: image, WaitForNodes: true}
	_, err := client.Local(n.Dir, token).Submit(t.Context(), submission)
	expectEqual(t, "a stranger's submission", model.CodeOf(err), model.Unauthenticated)
	expectEqual(t, "calls to the registry for it", asked.Load(), 0)
	_, err = n.Client().Submit(t.Context(), submission)
	testcluster.Check(t, err)
	expectEqual(t, "the digest", n.Job("1").ImageDigest, digest)
	expectContains(t, n.Must("why", "1"), "container runtime")
	n.Expect(n.Covey("submit", "--image", image), 1, "no node has a container runtime for its image: neither crun nor runc is installed (n1)")
	n.Must(args("run -- /bin/true")...)

	var exported bytes.Buffer
	testcluster.Check(t, tar.NewWriter(&exported).WriteHeader(&tar.Header{Name: "etc/", Typeflag: tar.TypeDir}))
	c.Write("exported.tar", exported.String())
	c.Write("text.tar", "text")
	for flags, complaint := range map[string]string{
		"--image missing.tar":                 "no such file",
		"--image .":                           "is not a file",
		"--image text.tar":                    "no tar file",
		"--image exported.tar":                "docker export",
		"--image " + image + "!":              "is not an image such as",
		"--image " + image + " --memory 8M":   "too little to start an image",
		"--image " + image + " --mount /a:/b": "takes one path",
		"--mount /data":                       "for a job with --image",
	} {
		n.Expect(n.Covey(args("submit "+flags+" -- true")...), 2, complaint)
	}
}
