//go:build linux && outside

package images

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client/master"
)

func digestOf(t *testing.T, content interface{ Digest() (v1.Hash, error) }) string {
	digest, err := content.Digest()
	testcluster.Check(t, err)
	return digest.String()
}

func TestPinningAndCaching(t *testing.T) {
	t.Parallel()
	s, first := newSite(t, "", alice, "crun"), busybox(t)
	s.addNode("runc")
	s.push("tools:v1", first)
	var ids []string
	for range 4 {
		ids = append(ids, s.must("submit --hold --cpus 0.25 --array 1-4 --image IMAGE -- sh -c", "cat /etc/release; echo $COVEY_NODE >>nodes; until [ -e done ]; do sleep 0.05; done"))
	}
	s.expect("the digest", s.n.Job(ids[0]).ImageDigest, digestOf(t, first))
	s.expectIn(s.must("show", ids[0]), digestOf(t, first))
	s.must("edit --priority 1", ids[0])
	s.push("tools:v1", with(t, first, map[string]string{"etc/release": "two"}))
	s.must("release", ids...)
	s.AwaitLines("nodes", 16)
	s.Write("done", "")
	s.must("wait", ids...)
	s.expect("what ran after the tag had moved", s.must("logs", ids[0]+".1"), "one")
	s.expect("downloads of two layers and a configuration, by two nodes", s.downloads(), 6)
	s.expect("what the tag gives now", s.sh("cat /etc/release"), "two")

	s.stop()
	s.expect("a cached digest without its registry", s.must("run --image", s.image+"@"+digestOf(t, first), "--", "cat", "/etc/release"), "one")
	s.n.Expect(s.covey("submit --image IMAGE"), 1, "connection refused")
}

func TestPrunedUnderAJob(t *testing.T) {
	t.Parallel()
	s := newSite(t, bob, bob, "crun")
	s.must("run --array 1-2%1 --image IMAGE -- sh -ec", "cat /etc/release; if [ $COVEY_TASK = 1 ]; then rm $COVEY_DIR/images/*/defaults; fi")
	s.expect("downloads", s.downloads(), 6)
}

func TestPlatformsAndRefusals(t *testing.T) {
	t.Parallel()
	s, own := newSite(t, "", alice, "crun"), busybox(t)
	foreign := configured(t, with(t, own, map[string]string{"etc/release": "foreign"}), func(c *v1.ConfigFile) { c.Architecture = "s390x" })
	on := func(image v1.Image, arch string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: image, Platform: &v1.Platform{OS: "linux", Architecture: arch}}
	}
	index := mutate.AppendManifests(empty.Index, on(foreign, "s390x"), on(own, runtime.GOARCH))
	s.expect("the node's own platform", s.must("run --image", s.push("multi:v1", index), "--", "cat", "/etc/release"), "one")
	s.expect("the digest", s.n.Job("1").ImageDigest, digestOf(t, index))

	for reference, complaint := range map[string]string{
		s.push("foreign:v1", foreign): "it is for linux/s390x",
		s.push("foreign:v2", mutate.AppendManifests(empty.Index, on(foreign, "s390x"))): "platform linux/" + runtime.GOARCH,
		s.push("bad:v1", with(t, own, map[string]string{"../escape": ""})):              `"../escape": it leads out of the image`,
		s.address + "/tools:v2":                                "cannot be used: " + s.address + " has no such image or tag",
		s.address + "/tools@sha256:" + strings.Repeat("0", 64): "has no such image",
	} {
		s.n.Expect(s.covey("run --image", reference, "--", "true"), 1, complaint)
	}
	marked := s.push("marked:v1", configured(t, own, func(c *v1.ConfigFile) { c.Config = v1.Config{Cmd: []string{"sh", "-c", "echo {} $COVEY_LINE"}} }))
	s.expect("a line beside the image's own command", s.must("run --each-line", s.Write("lines", "$(exit)\n"), "--image", marked), "{} $(exit)")
	s.n.Expect(s.covey("run --image", s.push("mute:v1", configured(t, own, func(c *v1.ConfigFile) { c.Config = v1.Config{} }))), 127, "give one after --")
}

func TestPrivateRegistry(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", alice, "runc")
	s.image = startRegistry(s.Cluster, true).push("secret:v1", busybox(t))
	registry, _, _ := strings.Cut(s.image, "/")
	s.Write("config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry, base64.StdEncoding.EncodeToString([]byte("ali:sesame"))))
	s.n.Expect(s.covey("run --image IMAGE -- true"), 1, "docker login "+registry)

	run := s.covey("run --image IMAGE -- sh -c", "cat /etc/release; env")
	run.Env = append(run.Env, "DOCKER_CONFIG="+s.Dir)
	output := s.n.Expect(run, 0, "")
	s.expectIn(output, "one")
	s.expect("the password shows", strings.Contains(output+s.must("show --json 1")+s.n.Log(), "sesame"), false)

	s.user = bob
	s.n.Expect(s.covey("run --image", s.image+"@"+s.n.Job("1").ImageDigest, "--", "true"), 1, "denies access")
	cached, _ := filepath.Glob(s.n.Dir + "/images/*/root/etc/release")
	s.expect("copies", len(cached), 1)
	s.n.Expect(s.covey("run -- /bin/cat", cached[0]), 1, "Permission denied")
}

func TestArchive(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", alice, "")
	s.addNode("crun")
	s.stop()
	var plain, zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	testcluster.Check(t, errors.Join(tarball.Write(name.MustParseReference("localhost/tools:v1"), busybox(t), io.MultiWriter(&plain, writer)), writer.Close()))
	for file, content := range map[string]string{"tools.tar": plain.String(), "tools.tar.gz": zipped.String()} {
		s.Write(file, content)
		s.Write("input", "!")
		id := s.must("submit --hold --input input --image", file, "--", "sh", "-c", "cat /etc/release input; echo $COVEY_NODE >result")
		testcluster.Check(t, os.Remove(filepath.Join(s.Dir, file)))
		s.must("release", id)
		s.must("wait", id)
		s.expect("the output", s.must("logs", id), "one!")
		s.must("fetch --to", id, id)
		s.expect("the node with a runtime", strings.Join(s.Lines(id+"/result"), ""), "n2")
	}
}

func TestApplication(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", "root", "crun")
	m, err := master.Register(t.Context(), s.n.Client(), api.Submission{Image: s.image})
	testcluster.Check(t, err)
	m.Add(api.Ask{Key: "greet"})
	var output strings.Builder
	for done := false; !done; {
		news, err := m.Next(t.Context())
		testcluster.Check(t, err)
		for _, grant := range news.Granted {
			testcluster.Check(t, m.Launch(t.Context(), grant, api.Launch{Command: []string{"greet", "you"}, Env: map[string]string{"GREETING": "launched"}}))
		}
		for _, end := range news.Completed {
			done = true
			testcluster.Check(t, m.Logs(t.Context(), end.ID, &output, &output))
		}
	}
	testcluster.Check(t, m.Finish(t.Context(), nil))
	s.expectIn(output.String(), "launched you from ")
}

func TestRuntimeThatFails(t *testing.T) {
	t.Parallel()
	s := newSite(t, "", alice, "runc")
	broken := s.n.Dir + "-path/runc"
	testcluster.Check(t, errors.Join(os.Remove(broken), os.WriteFile(broken, []byte("#!/bin/sh\necho it is broken >&2; exit 1\n"), 0o755)))
	s.n.Expect(s.covey("run --image IMAGE -- true"), 1, "runc cannot start the image: it is broken (n1)")
	s.addNode("crun")
	s.expect("the node that is left", s.must("run --no-requeue --prefer-node n1 --image IMAGE -- sh -c", "echo $COVEY_NODE"), "n2")
}
