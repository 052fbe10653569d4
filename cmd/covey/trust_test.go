//go:build linux

package main_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/port"
	"github.com/covey-sched/covey/node/trust"
)

// Two accounts that every Linux has.
const alice, bob = "daemon", "nobody"

func TestUsersAreKeptApart(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	c := testcluster.Start(t, 3)
	n := c.Nodes[2]
	as := func(user string, code int, complaint string, words ...string) string {
		t.Helper()
		return n.Expect(n.As(user, words...), code, complaint)
	}
	expectEqual(t, "who runs the job", as(alice, 0, "", args("run", shell("id -un; id -Gn; echo hi >/dev/stdout")...)...), "daemon\ndaemon\nhi")
	id := as(alice, 0, "", args("submit --env SECRET=swordfish", shell("echo $COVEY_TOKEN >$TMPDIR/token; echo $TMPDIR >>tmpdir; sleep 600")...)...)
	tmpdir := c.AwaitLines("tmpdir", 1)[0]

	for _, verb := range []string{"show", "status", "logs", "wait", "cancel", "hold", "release", "why"} {
		as(bob, 1, "belongs to another user", verb, id)
	}
	as(bob, 1, "belongs to another user", "edit", id, "--priority", "1")
	as(bob, 1, "matches", "cancel", "--user", alice)
	expectEqual(t, "bob's list", as(bob, 0, "", "jobs", "--json"), "[]")
	as(bob, 1, "denied", args("run -- cat "+tmpdir+"/token")...)
	for _, adminOnly := range []string{"invite", "token create --admin", "token create --user root", "remove n1", "drain n1", "resume n1", "backup -", "apply " + c.Write("s.yaml", "lease: 9s")} {
		as(bob, 1, "only an admin", args(adminOnly)...)
	}
	as(bob, 1, "only root", "down")
	as(bob, 1, "only root", "recover")

	// Paths are opened as the user, even through a link.
	private := filepath.Join(c.Dir, "private")
	testcluster.Check(t, os.WriteFile(private, nil, 0o660))
	testcluster.Check(t, os.Symlink(private, filepath.Join(c.Dir, "link")))
	as(bob, 1, "permission denied", args("run --output link -- echo overwritten")...)
	as(bob, 1, "cannot be entered", args("run --workdir "+filepath.Join(n.Dir, "logs")+" -- true")...)
	expectEqual(t, "root's file", len(c.Lines("private")), 0)

	// A task's token acts as the owner, without an admin's rights, until the task ends.
	token, err := os.ReadFile(tmpdir + "/token")
	testcluster.Check(t, err)
	withToken := func(words ...string) *testcluster.Command {
		command := n.As(bob, words...)
		command.Env = append(command.Env, "COVEY_TOKEN="+string(token))
		return command
	}
	expectEqual(t, "who a task's token is", n.Expect(withToken(args("run -- id -un")...), 0, ""), alice)
	n.Expect(withToken("token", "create"), 1, "only an admin's token")
	n.Expect(n.Covey(args("run -- covey invite")...), 1, "only an admin")
	n.Must("cancel", id)
	n.Expect(n.Covey("wait", id), 1, "")
	n.Expect(withToken("jobs"), 1, "task has ended")

	testcluster.Check(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		info, infoErr := entry.Info()
		if err != nil || infoErr != nil || path == api.Socket(n.Dir) {
			return err
		}
		if info.Mode()&0o066 != 0 {
			t.Errorf("others can read or write %s", path)
		}
		if info.Mode()&0o011 == 0 && entry.IsDir() {
			return filepath.SkipDir
		}
		return nil
	}))
}

func TestTheTwoKindsOfClusterDoNotMix(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	personal := testcluster.New(t)
	personal.User = bob
	n := personal.Add()
	expectEqual(t, "who runs the job", n.Must(args("run -- id -un")...), bob)
	n.Expect(n.As(alice, "jobs"), 1, "personal cluster")
	n.Expect(n.As("root", args("submit -- true")...), 1, "personal cluster")
	guest := n.As(alice, args("run -- id -un")...)
	guest.Env = append(guest.Env, "COVEY_TOKEN="+n.Must(args("token create --user guest")...))
	expectEqual(t, "who runs a guest's job", n.Expect(guest, 0, ""), bob)

	multiUser := testcluster.Start(t, 1)
	said, _ := multiUser.NewNode().Try("up", "--join", n.Must("invite"))
	expectContains(t, said, "no node may run as root")
	said, _ = personal.NewNode().Try("up", "--join", multiUser.Nodes[0].Must("invite"))
	expectContains(t, said, "every node must run as root")
}

func TestNodesThatLackTheAccountOrFolderArePassedOver(t *testing.T) {
	t.Parallel()
	testcluster.NeedRoot(t)
	c := testcluster.New(t)
	testcluster.Check(t, os.MkdirAll(filepath.Join(c.Dir, "project", "src"), 0o755))
	poor := c.NewNode()
	hide := fmt.Sprintf(`mount --bind %s /etc/passwd; mount -t tmpfs none %s/project; exec "$@"`, c.Write("passwd", "root:x:0:0::/:/bin/sh\n"), c.Dir)
	poor.Wrapper = []string{"unshare", "--mount", "sh", "-ec", hide, "sh"}
	poor.Enter("--cpus", "1")
	n := c.Add()
	where := shell("echo $COVEY_NODE $COVEY_ATTEMPT")
	expectEqual(t, "without the account", n.Expect(n.As(alice, args("run --no-requeue", where...)...), 0, `there is no account "daemon" (n1)`), "n2 1")
	expectEqual(t, "without the folder", n.Expect(n.Covey(args("run --workdir project/src", where...)...), 0, "does not exist (n1)"), "n2 1")
}

func TestThePortAsksEveryoneWhoTheyAre(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	n := c.Nodes[1]
	text := n.Must("token", "create")
	token, err := api.ParseToken(text)
	testcluster.Check(t, err)
	web := &http.Client{Transport: &http.Transport{TLSClientConfig: token.TLS()}}
	defer web.CloseIdleConnections()
	send := func(route, bearer, requestID, body string) (int, string) {
		method, path, _ := strings.Cut(route, " ")
		request, err := http.NewRequestWithContext(t.Context(), method, "https://"+n.Address+"/v1/"+path, strings.NewReader(body))
		testcluster.Check(t, err)
		if request.Header.Set(api.RequestIDHeader, requestID); bearer != "" {
			request.Header.Set("Authorization", "Bearer "+bearer)
		}
		response, err := web.Do(request)
		testcluster.Check(t, err)
		defer response.Body.Close()
		answer, _ := io.ReadAll(response.Body)
		return response.StatusCode, string(answer)
	}
	const job = `{"command": ["true"]}`
	forged, forgedTask := token, token
	forged.Secret[0]++
	forgedTask.Kind = api.ContainerToken
	for route, body := range map[string]string{
		"POST jobs": job, "GET jobs": "", "GET jobs/1": "", "GET jobs/1/tasks": "", "GET jobs/1/logs": "", "POST cancel": "", "POST release": "",
		"GET nodes": "", "DELETE nodes/n1": "", "POST join": "", "POST invitations": "", "POST tokens": "", "GET tokens": "", "DELETE tokens/1": "",
		"GET config": "", "PATCH config": "", "GET backup": "",
	} {
		for _, bearer := range []string{"", "nonsense", forged.String(), forgedTask.String()} {
			status, _ := send(route, bearer, "", body)
			expectEqual(t, fmt.Sprintf("%s with %.12q", route, bearer), status, http.StatusUnauthorized)
		}
	}
	for _, route := range []string{"POST down", "POST recover", "GET nowhere"} {
		status, _ := send(route, "", "", "")
		expectEqual(t, route, status, http.StatusUnauthorized)
	}
	for body, want := range map[string]int{
		`{"command": ["true"], "cpu": 2}`: http.StatusBadRequest, `{`: http.StatusBadRequest, `{"command": ["true"], "cpus": 0}`: http.StatusBadRequest,
		`{"name": "` + strings.Repeat("x", 4<<20) + `"}`: http.StatusRequestEntityTooLarge,
	} {
		status, _ := send("POST jobs", text, "", body)
		expectEqual(t, fmt.Sprintf("%.40s", body), status, want)
	}
	for _, want := range []struct{ requestID, answer string }{{"a", `{"id":1}`}, {"b", `{"id":2}`}, {"a", `{"id":1}`}} {
		_, answer := send("POST jobs", text, want.requestID, job)
		expectContains(t, answer, want.answer)
	}

	// A key that is not on the roster gets no further than the handshake.
	secrets, err := trust.NewSecrets()
	testcluster.Check(t, err)
	stranger, err := (&trust.Identity{Key: secrets.AuthorityKey, Certificate: secrets.Authority, Authority: secrets.Authority}).TLS()
	testcluster.Check(t, err)
	for _, protocol := range []port.Protocol{port.Raft, port.Link, port.Gossip, port.Calls} {
		config := token.TLS()
		config.NextProtos, config.Certificates = []string{string(protocol)}, []tls.Certificate{*stranger}
		conn, err := (&tls.Dialer{Config: config}).DialContext(t.Context(), "tcp", n.Address)
		testcluster.Check(t, err)
		_ = conn.SetReadDeadline(time.Now().Add(3 * time.Second)) // a member would be waited for longer than this
		if _, err := conn.Read(make([]byte, 1)); err == nil || os.IsTimeout(err) {
			t.Errorf("%s let a stranger in: %v", protocol, err)
		}
		_ = conn.Close()
	}
}

func TestGossipIsEncrypted(t *testing.T) {
	t.Parallel()
	c := testcluster.Start(t, 2)
	c.Nodes[1].Kill()
	listener, err := new(net.ListenConfig).ListenPacket(context.Background(), "udp", c.Nodes[1].Address)
	testcluster.Check(t, err)
	defer listener.Close()
	_ = listener.SetReadDeadline(time.Now().Add(testcluster.Patience))
	packet := make([]byte, 2000)
	size, _, err := listener.ReadFrom(packet)
	testcluster.Check(t, err)
	if strings.Contains(string(packet[:size]), "@127.") { // every plain message names a member
		t.Errorf("a packet is readable: %q", packet[:size])
	}
}
