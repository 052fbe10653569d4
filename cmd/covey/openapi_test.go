//go:build linux

package main_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/trust"
	"github.com/covey-sched/covey/sched/model"
)

func init() {
	openapi3filter.RegisterBodyDecoder("application/gzip", openapi3filter.FileBodyDecoder)
	openapi3filter.RegisterBodyDecoder(api.TarType, openapi3filter.FileBodyDecoder)
}

// apiCaller sends requests to a node, and holds them and their answers to the document that it serves.
type apiCaller struct {
	t        *testing.T
	node     *testcluster.Node
	document *openapi3.T
	// token, if given, sends requests over TLS instead of the socket.
	token string
	// mux finds the route of a request, and unanswered has those that have yet to succeed.
	mux        *http.ServeMux
	unanswered map[string]bool
}

func newAPICaller(t *testing.T, node *testcluster.Node) apiCaller {
	a := apiCaller{t: t, node: node, mux: http.NewServeMux(), unanswered: map[string]bool{}}
	_, served := a.send(a.request("GET /v1/openapi.json", ""))
	var err error
	a.document, err = openapi3.NewLoader().LoadFromData(served)
	testcluster.Check(t, err)
	testcluster.Check(t, a.document.Validate(t.Context()))
	for _, schema := range a.document.Components.Schemas {
		schema.Value.AdditionalProperties.Has = new(false) // answers are open only to the fields of later releases
	}
	for path, item := range a.document.Paths.Map() {
		for method := range item.Operations() {
			a.unanswered[method+" "+path] = true
			a.mux.HandleFunc(method+" "+path, func(http.ResponseWriter, *http.Request) {})
		}
	}
	return a
}

func (a apiCaller) with(token string) apiCaller {
	a.token = token
	return a
}

func (a apiCaller) request(line, body string) *http.Request {
	method, target, _ := strings.Cut(line, " ")
	request, err := http.NewRequestWithContext(a.t.Context(), method, "http://covey"+target, strings.NewReader(body))
	testcluster.Check(a.t, err)
	if target == "/v1/objects" {
		request.Header.Set("Content-Type", "application/octet-stream")
	} else if body != "" {
		request.Header.Set("Content-Type", "application/json")
	}
	request.Header.Set(api.RequestIDHeader, rand.Text())
	if a.token != "" {
		request.Header.Set("Authorization", "Bearer "+a.token)
	}
	return request
}

func (a apiCaller) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	if a.token == "" {
		return new(net.Dialer).DialContext(ctx, "unix", api.Socket(a.node.Dir))
	}
	token, err := api.ParseToken(a.token)
	if err != nil {
		return nil, err
	}
	return (&tls.Dialer{Config: token.TLS()}).DialContext(ctx, "tcp", a.node.Address)
}

func (a apiCaller) send(request *http.Request) (*openapi3filter.ResponseValidationInput, []byte) {
	a.t.Helper()
	client := http.Client{Timeout: testcluster.Patience, Transport: &http.Transport{DialContext: a.dial, DisableKeepAlives: true}}
	response, err := client.Do(request)
	testcluster.Check(a.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	testcluster.Check(a.t, err)
	return (&openapi3filter.ResponseValidationInput{Status: response.StatusCode, Header: response.Header}).SetBodyBytes(body), body
}

// exchange expects an error code, or success if there is none. It returns the answer, and the document's objection to the request.
func (a apiCaller) exchange(want model.Code, line, body string) (answer []byte, objection error) {
	a.t.Helper()
	request := a.request(line, body)
	a.mux.ServeHTTP(nil, request) // sets its Pattern and path values
	_, path, _ := strings.Cut(request.Pattern, " ")
	item := a.document.Paths.Value(path)
	input := &openapi3filter.RequestValidationInput{
		Request: request, PathParams: map[string]string{"id": request.PathValue("id"), "name": request.PathValue("name")},
		Route:   &routers.Route{Spec: a.document, PathItem: item, Operation: item.GetOperation(request.Method)},
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true},
	}
	objection = openapi3filter.ValidateRequest(a.t.Context(), input)
	for name := range request.URL.Query() {
		if input.Route.Operation.Parameters.GetByInAndName("query", name) == nil {
			objection = fmt.Errorf("it has no parameter %s", name)
		}
	}
	if body != "" && input.Route.Operation.RequestBody == nil {
		objection = fmt.Errorf("it has no body, such as %s", body)
	}
	response, answer := a.send(a.request(line, body))
	response.RequestValidationInput = input
	if err := openapi3filter.ValidateResponse(a.t.Context(), response); err != nil {
		a.t.Errorf("%s: %v", line, err)
	}
	if want == "" && response.Status == http.StatusOK {
		delete(a.unanswered, request.Pattern)
	} else if want == "" || response.Status != api.Status(want) || decoded[api.Failure](a.t, answer).Error.Code != want {
		a.t.Fatalf("%s %s: got %d %s, want the code %q", line, body, response.Status, answer, want)
	}
	return answer, objection
}

// fails sends a request that the document allows.
func (a apiCaller) fails(want model.Code, line, body string) []byte {
	a.t.Helper()
	answer, objection := a.exchange(want, line, body)
	if objection != nil {
		a.t.Errorf("%s: the document refuses it: %v", line, objection)
	}
	return answer
}

func (a apiCaller) ok(line, body string) []byte {
	a.t.Helper()
	return a.fails("", line, body)
}

// malformed sends a request that both the node and the document must refuse.
func (a apiCaller) malformed(line, body string) {
	a.t.Helper()
	if _, objection := a.exchange(model.Invalid, line, body); objection == nil {
		a.t.Errorf("%s %s: the document allows it", line, body)
	}
}

// output checks each frame of a log stream, and returns the bytes between them.
func (a apiCaller) output(line string) string {
	a.t.Helper()
	var output strings.Builder
	stream := bufio.NewReader(bytes.NewReader(a.ok(line, "")))
	for {
		text, err := stream.ReadBytes('\n')
		testcluster.Check(a.t, err)
		testcluster.Check(a.t, a.document.Components.Schemas["LogFrame"].Value.VisitJSON(decoded[any](a.t, text), openapi3.EnableJSONSchema2020()))
		frame := decoded[api.LogFrame](a.t, text)
		if frame.Done {
			return output.String()
		}
		_, err = io.CopyN(&output, stream, int64(frame.Size))
		testcluster.Check(a.t, err)
	}
}

func decoded[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	testcluster.Check(t, json.Unmarshal(text, &value))
	return value
}

// TestOpenAPI has every operation succeed, through a node that does not lead.
func TestOpenAPI(t *testing.T) {
	t.Parallel()
	c := testcluster.New(t)
	founder := c.Add("--memory", "8G", "--label", "disk=ssd", "--resource", "gpu=1")
	a := newAPICaller(t, c.Add())
	c.Settle(1)
	callSettings(a)
	callJobs(a)
	callFiles(a)
	callMasters(a)
	callGangs(a, c)
	callStdin(a)
	callTokens(a)
	callNodes(a)

	founder.Kill()
	a.ok("GET /v1/openapi.json", "")
	a.ok("POST /v1/recover", "")
	c.Members("the recovery", func([]api.Node) bool { return true })
	a.ok("POST /v1/down", "")
	for route := range a.unanswered {
		t.Errorf("%s never succeeded; call it in this test", route)
	}
}

func callSettings(a apiCaller) {
	a.ok("PATCH /v1/config", string(a.ok("GET /v1/config", "")))
	a.ok("PATCH /v1/config", "")
	a.ok("PATCH /v1/config", `{"retention": {"jobs": 500}, "queues": {"lab": {"guarantee": "30%", "queues": {"closed": {"users": [], "limit": "cpus=1"}}}}}`)
	a.malformed("PATCH /v1/config", `{"queues": {"lab": {"wieght": 2}}}`)
	a.ok("GET /v1/backup", "")
}

func callJobs(a apiCaller) {
	a.ok("GET /v1/jobs", "")
	a.ok("POST /v1/jobs", `{"command": ["greet"], "script": "IyEvYmluL3NoCmVjaG8gJFdPUkQK", "env": {"WORD": "hello"}, "array": "1-2", "hold": true,
		"cpus": 0.5, "memory": "3G", "resources": {"gpu": 1}, "time": "1h", "preemptible": true, "prefer_nodes": ["n1"]}`)
	a.ok("POST /v1/jobs", `{"command": ["true"], "cpus": 64, "wait_for_nodes": true}`)
	for _, line := range []string{"/1", "/1/tasks", "/1/why", "/2/why", "?state=active&limit=1&before=2&name=greet", "?user=nobody"} {
		a.ok("GET /v1/jobs"+line, "")
	}
	a.ok("GET /v1/queues", "")
	a.ok("GET /v1/activity?user=&after=0&job=1", "")
	a.ok("POST /v1/edit", `{"targets": [{"job": 1}], "changes": {"name": "hello", "priority": 3, "prefer_nodes": []}}`)
	a.ok("POST /v1/release", `{"targets": [{"job": 1}]}`)
	expectEqual(a.t, "the output", a.output("GET /v1/jobs/1/logs?follow=true&wait=1s"), "hello\nhello\n")
	expectEqual(a.t, "a task's output", a.output("GET /v1/jobs/1/logs?tasks=2&from=1:0"), "hello\n")
	a.ok("POST /v1/hold", `{"targets": [{"job": 2}]}`)
	a.ok("POST /v1/cancel", `{"targets": [{"job": 2, "tasks": "1"}]}`)
	for _, line := range []string{"/1?wait=30s", "/1/tasks?tasks=1-2&wait=30s", "/1/why", "/2/tasks", ""} {
		a.ok("GET /v1/jobs"+line, "")
	}

	a.fails(model.NotFound, "GET /v1/jobs/99/logs", "")
	a.fails(model.TooLarge, "POST /v1/jobs", `{"command": ["true"], "array": "1-2000000000"}`)
	for _, body := range []string{"", `{"app": true}`, `{"external": true}`, `{"command": "true"}`, `{"command": ["true"], "cpu": 1}`} {
		a.malformed("POST /v1/jobs", body)
	}
	a.malformed("GET /v1/jobs?state=forgotten", "")
	a.malformed("GET /v1/jobs/first", "")
}

func callFiles(a apiCaller) {
	lines := decoded[api.Stored](a.t, a.ok("POST /v1/objects", "a\nb\n")).ID
	job := fmt.Sprint("/v1/jobs/", decoded[api.Submitted](a.t, a.ok("POST /v1/jobs", fmt.Sprintf(
		`{"command": ["sh", "-c", "touch $COVEY_LINE; [ $COVEY_ATTEMPT = 2 ]"], "lines": %q, "array": "1-2", "after_ok": [1], "require": "name == 'n1'"}`, lines))).ID)
	a.ok("GET "+job+"?wait=1m", "")
	a.ok("POST "+job+"/retry", "")
	expectEqual(a.t, "the files", decoded[api.FileList](a.t, a.ok("GET "+job+"/files?wait=1m", "")).Nodes[0].Files, 2)
	expectContains(a.t, string(a.ok("GET "+job+"/files/n1?tasks=2", "")), "2/b")
	a.ok("POST "+job+"/fetched", "")
	a.ok("GET "+job, "")
	a.fails(model.Conflict, "POST "+job+"/retry", "")
	a.fails(model.Invalid, "POST /v1/jobs", `{"command": ["true"], "inputs": [{"name": "key", "archive": "../identity.json"}]}`)
	a.fails(model.NotFound, "POST /v1/jobs", fmt.Sprintf(`{"command": ["true"], "inputs": [{"name": "absent", "archive": "%s0"}]}`, lines))
}

func callMasters(a apiCaller) {
	job := fmt.Sprint("/v1/jobs/", decoded[api.Submitted](a.t, a.ok("POST /v1/jobs", `{"app": true, "external": true}`)).ID)
	a.ok("POST "+job+"/heartbeat", "")
	a.ok("GET "+job+"/tasks", "")
	news := a.ok("POST "+job+"/allocate", `{"sequence": 1, "wait": "1m", "asks": [{"key": "one", "count": 1, "memory": "64M", "nodes": ["n2"]}]}`)
	grant := decoded[api.News](a.t, news).Granted[0]
	a.ok("GET "+job, "")
	a.malformed("POST /v1/containers/"+grant.ID+"/launch", fmt.Sprintf(`{"token": %q}`, grant.Token))
	a.ok("POST /v1/containers/"+grant.ID+"/launch", fmt.Sprintf(`{"token": %q, "command": ["true"]}`, grant.Token))
	news = a.ok("POST "+job+"/allocate", `{"sequence": 2, "received": 1, "wait": "1m"}`)
	expectEqual(a.t, "completions", len(decoded[api.News](a.t, news).Completed), 1)
	a.malformed("POST "+job+"/allocate", `{}`)
	a.malformed("POST "+job+"/allocate", `{"sequence": 3, "asks": [{"count": 1}]}`)
	a.ok("POST "+job+"/finish", "")
	a.ok("GET "+job+"?wait=30s", "")
	a.fails(model.Conflict, "POST "+job+"/heartbeat", "")
}

func callGangs(a apiCaller, c *testcluster.Cluster) {
	a.ok("PATCH /v1/config", `{"environments": {"mpi": {"spread": "1", "slots": 8, "exclude": ["eve"]}}}`)
	job := decoded[api.Submitted](a.t, a.ok("POST /v1/jobs", fmt.Sprintf(
		`{"command": ["sh", "-c", "echo $COVEY_TOKEN >token; sleep 600"], "workdir": %q, "slots": "2", "pe": "mpi", "master_cpus": 0.5}`, c.Dir))).ID
	conn, err := client.Local(a.node.Dir, c.AwaitLines("token", 1)[0]).Attach(a.t.Context(), "n1")
	testcluster.Check(a.t, err)
	testcluster.Check(a.t, conn.Close())
	delete(a.unanswered, "POST /v1/nodes/{name}/attach")
	a.fails(model.Forbidden, "POST /v1/nodes/n1/attach", "")
	a.ok(fmt.Sprint("GET /v1/jobs/", job), "")
	a.ok("POST /v1/cancel", fmt.Sprintf(`{"targets": [{"job": %d}]}`, job))
}

func callTokens(a apiCaller) {
	made := decoded[api.TokenInfo](a.t, a.ok("POST /v1/tokens", `{"note": "laptop", "expires": "1h"}`))
	remote := a.with(made.Token)
	remote.ok("GET /v1/openapi.json", "")
	remote.ok("GET /v1/tokens", "")
	remote.fails(model.Forbidden, "GET /v1/backup", "")
	remote.fails(model.Forbidden, "POST /v1/down", "")
	a.ok("DELETE /v1/tokens/"+made.ID, "")
	a.ok("GET /v1/tokens", "")
	remote.fails(model.Unauthenticated, "GET /v1/openapi.json", "")
}

func callNodes(a apiCaller) {
	key, err := trust.NewKey()
	testcluster.Check(a.t, err)
	signing, err := (&trust.Identity{Key: key}).Request()
	testcluster.Check(a.t, err)
	join, err := json.Marshal(api.JoinRequest{Request: signing, Name: "absent", Address: testcluster.NewAddress(), Root: os.Geteuid() == 0, Format: model.Format})
	testcluster.Check(a.t, err)
	invitation := decoded[api.TokenInfo](a.t, a.ok("POST /v1/invitations", ""))
	a.with(invitation.Token).ok("POST /v1/join", string(join))
	a.ok("GET /v1/nodes", "")
	a.ok("DELETE /v1/nodes/absent", "")
	a.ok("POST /v1/nodes/n1/drain", `{"by": "2h"}`)
	a.ok("POST /v1/nodes/n1/resume", "")
}
