//go:build linux && outside

package images

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
)

// A private registry lets ali in with the password sesame.
const passwords = "ali:$2b$04$abcdefghijklmnopqrstuuinwY/tkBVrn3xrxQI/TgnMHhkvl85RW\n"

type registry struct {
	cluster      *testcluster.Cluster
	address, log string
	stop         func()
}

// ports are free, since the network namespace is the tests' own.
var ports atomic.Int32

func startRegistry(c *testcluster.Cluster, private bool) *registry {
	port := 5000 + ports.Add(1)
	r := &registry{cluster: c, address: fmt.Sprint("127.0.0.1:", port), log: fmt.Sprint("registry-", port, ".log")}
	config := fmt.Sprintf("version: 0.1\nlog: {level: error}\nhttp: {addr: %q, secret: none}\nstorage: {filesystem: {rootdirectory: %s/registry-%d}}\n", r.address, c.Dir, port)
	if private {
		config += fmt.Sprintf("auth: {htpasswd: {realm: test, path: %s}}\n", c.Write("passwords", passwords))
	}
	log, err := os.Create(c.Write(r.log, ""))
	testcluster.Check(c.T, err)
	defer log.Close()
	server := exec.Command("docker-registry", "serve", c.Write(fmt.Sprint("registry-", port, ".yaml"), config))
	server.Stdout = log
	testcluster.Check(c.T, server.Start())
	r.stop = func() { _, _ = server.Process.Kill(), server.Wait() }
	c.T.Cleanup(r.stop)
	c.Eventually("the registry", func() bool {
		conn, err := net.Dial("tcp", r.address)
		return err == nil && conn.Close() == nil
	})
	return r
}

// push returns the reference of an image or index.
func (r *registry) push(tag string, content remote.Taggable) string {
	reference, err := name.NewTag(r.address + "/" + tag)
	testcluster.Check(r.cluster.T, err)
	testcluster.Check(r.cluster.T, remote.Push(reference, content, remote.WithAuth(&authn.Basic{Username: "ali", Password: "sesame"})))
	return reference.String()
}

// downloads counts those of layers and configurations.
func (r *registry) downloads() (count int) {
	for _, line := range r.cluster.Lines(r.log) {
		if strings.Contains(line, `"GET /v2/`) && strings.Contains(line, "/blobs/") {
			count++
		}
	}
	return count
}

// with adds a layer of executable files. A name such as "a -> b" is a link.
func with(t testing.TB, base v1.Image, files map[string]string) v1.Image {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for path, text := range files {
		header := &tar.Header{Name: path, Mode: 0o755, Size: int64(len(text))}
		if from, to, isLink := strings.Cut(path, " -> "); isLink {
			header.Name, header.Linkname, header.Typeflag = from, to, tar.TypeSymlink
		}
		testcluster.Check(t, archive.WriteHeader(header))
		_, _ = io.WriteString(archive, text)
	}
	testcluster.Check(t, archive.Close())
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content.Bytes())), nil })
	testcluster.Check(t, err)
	image, err := mutate.AppendLayers(base, layer)
	testcluster.Check(t, err)
	return image
}

func configured(t testing.TB, base v1.Image, change func(*v1.ConfigFile)) v1.Image {
	config, err := base.ConfigFile()
	testcluster.Check(t, err)
	config = config.DeepCopy()
	change(config)
	image, err := mutate.ConfigFile(base, config)
	testcluster.Check(t, err)
	return image
}

// busybox has two layers, and no C library.
func busybox(t testing.TB) v1.Image {
	program, err := os.ReadFile("/bin/busybox")
	applets, listErr := exec.Command("/bin/busybox", "--list").Output()
	testcluster.Check(t, errors.Join(err, listErr))
	files := map[string]string{"bin/busybox": string(program), "etc/passwd": "root:x:0:0::/root:/bin/sh\nother:x:1:1::/:/bin/sh\n", "etc/removed": ""}
	for applet := range strings.FieldsSeq(strings.ReplaceAll(string(applets), "busybox", "")) {
		files["bin/"+applet+" -> busybox"] = ""
	}
	image := with(t, with(t, empty.Image, files), map[string]string{
		"etc/.wh.removed": "", "etc/release": "one", "app/bin/greet": "#!/bin/sh\necho \"$GREETING $1 from $PWD\"\n",
		"app/bin/bare": "echo no first line\n", "app/bin/orphan": "#!/bin/missing\n",
	})
	return configured(t, image, func(c *v1.ConfigFile) {
		c.OS, c.Architecture = "linux", runtime.GOARCH
		c.Config = v1.Config{Entrypoint: []string{"greet"}, Cmd: []string{"world"}, WorkingDir: "/app", User: "root", Env: []string{"PATH=/app/bin:/bin", "GREETING=hello"}}
	})
}
