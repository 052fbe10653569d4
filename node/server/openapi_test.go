package server

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"go/ast"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/sched/model"
)

var update = flag.Bool("update", false, "rewrite openapi.json")

type object = map[string]any

// endpoint is what the types do not say about a route.
type endpoint struct {
	id, summary, detail string
	// query names its parameters.
	query string
	// body and answer are values of the JSON types. A string is the media type of one in bytes, and no answer is an upgrade.
	body, answer any
	// security, unless nil, replaces the document's.
	security []object
}

var (
	bearer     = object{"bearer": []string{}}
	socketOnly = []object{}
)

const (
	forAdmins  = "For admins."
	onSocket   = "For root and the node's own user, on the socket and without a token."
	forExec    = "For a task of a parallel job, on its node's socket. What follows the upgrade is private to covey's own commands."
	allOrNone  = "Changes all targets or none, and answers their jobs."
	wholeJobs  = allOrNone + " A target may not name tasks."
	tarFraming = "An array's are in a folder for each task. What cannot be read is named in the `comment` of a global header. A failure midway breaks the connection."
	logFraming = "The answer is a line of JSON for each frame, which is a `LogFrame`, followed by `size` raw bytes if it has that field. " +
		"The first frame has `job`. The last has `done` or `error`; without one the stream was cut."
)

var endpoints = map[string]endpoint{
	"POST /v1/jobs":           {id: "submitJob", summary: "Submit a job", body: api.Submission{}, answer: api.Submitted{}},
	"GET /v1/jobs":            {id: "listJobs", summary: "List jobs, newest first", detail: "An admin sees everybody's. Long commands are cut, and expressions and preferences left out.", query: "state user name limit before", answer: []api.Job{}},
	"GET /v1/jobs/{id}":       {id: "getJob", summary: "Describe a job", query: "wait", answer: api.Job{}},
	"GET /v1/jobs/{id}/tasks": {id: "listTasks", summary: "List a job's tasks", detail: fmt.Sprintf("Answers the first %d of the range.", api.MaxPage), query: "tasks wait", answer: []api.Task{}},
	"GET /v1/jobs/{id}/logs":  {id: "getLogs", summary: "Read a job's output", detail: logFraming, query: "tasks follow from wait", answer: "application/octet-stream"},
	"GET /v1/jobs/{id}/why":   {id: "explainJob", summary: "Say why a job waits", answer: api.Why{}},
	"POST /v1/cancel":         {id: "cancelJobs", summary: "Cancel jobs or tasks", detail: allOrNone, body: api.Targets{}, answer: []api.Job{}},
	"POST /v1/hold":           {id: "holdJobs", summary: "Keep jobs from starting", detail: wholeJobs, body: api.Targets{}, answer: []api.Job{}},
	"POST /v1/release":        {id: "releaseJobs", summary: "Let held jobs run", detail: wholeJobs, body: api.Targets{}, answer: []api.Job{}},
	"POST /v1/edit":           {id: "editJobs", summary: "Change unfinished jobs", detail: wholeJobs, body: api.Edit{}, answer: []api.Job{}},

	"POST /v1/jobs/{id}/retry":       {id: "retryJob", summary: "Run a job's failed tasks again", answer: api.Job{}},
	"GET /v1/activity":               {id: "listActivity", summary: "List unfinished jobs in brief, oldest first", detail: fmt.Sprintf("Answers the first %d.", api.MaxActivity), query: "user after job", answer: []api.Activity{}},
	"POST /v1/objects":               {id: "storeObject", summary: "Store an input's tar archive, or lines, for a job to name", body: "application/octet-stream", answer: api.Stored{}},
	"GET /v1/jobs/{id}/files":        {id: "listFiles", summary: "Say on which nodes finished tasks left files", query: "tasks wait", answer: api.FileList{}},
	"GET /v1/jobs/{id}/files/{name}": {id: "getFiles", summary: "Read the files that finished tasks left on a node", detail: tarFraming, query: "tasks wait", answer: api.TarType},
	"POST /v1/jobs/{id}/fetched":     {id: "markFetched", summary: "Let a finished job's files go", body: api.Fetched{}, answer: api.Empty{}},

	"POST /v1/jobs/{id}/allocate":     {id: "allocate", summary: "Change a master's asks, give containers back, and get news", body: api.Allocation{}, answer: api.News{}},
	"POST /v1/jobs/{id}/heartbeat":    {id: "heartbeat", summary: "Keep a master outside the cluster alive", answer: api.Heartbeat{}},
	"POST /v1/jobs/{id}/finish":       {id: "finishApp", summary: "End an application", body: api.Finish{}, answer: api.Empty{}},
	"POST /v1/containers/{id}/launch": {id: "launchContainer", summary: "Start a process in a granted container", body: api.Launch{}, answer: api.Empty{}},
	"POST /v1/nodes/{name}/attach":    {id: "attachToNode", summary: "Connect `covey exec` to its parallel job's process on a node", detail: forExec, security: []object{bearer}},
	"POST /v1/jobs/{id}/stdin":        {id: "attachToStdin", summary: "Connect `covey run` to its job's standard input or terminal", detail: "For the job's owner. It waits up to a minute for the job to run. What follows the upgrade is private to covey's own commands."},

	"GET /v1/queues":               {id: "listQueues", summary: "List the queues, each before those below it", answer: []api.QueueStatus{}},
	"GET /v1/nodes":                {id: "listNodes", summary: "List the nodes", detail: "Without a leader, a local caller is answered from gossip.", answer: []api.Node{}},
	"DELETE /v1/nodes/{name}":      {id: "removeNode", summary: "Shut a node out of the cluster", detail: forAdmins, answer: api.Empty{}},
	"POST /v1/nodes/{name}/drain":  {id: "drainNode", summary: "Empty a node", detail: forAdmins, body: api.Drain{}, answer: api.Node{}},
	"POST /v1/nodes/{name}/resume": {id: "resumeNode", summary: "End a node's drain", detail: forAdmins, answer: api.Node{}},
	"POST /v1/tokens":              {id: "createToken", summary: "Make a token", body: api.TokenRequest{}, answer: api.TokenInfo{}},
	"GET /v1/tokens":               {id: "listTokens", summary: "List the tokens that still work", detail: "An admin sees everybody's, and the invitations.", answer: []api.TokenInfo{}},
	"DELETE /v1/tokens/{id}":       {id: "revokeToken", summary: "Revoke a token or an invitation", answer: api.Empty{}},
	"POST /v1/invitations":         {id: "createInvitation", summary: "Invite nodes", detail: forAdmins, body: api.TokenRequest{}, answer: api.TokenInfo{}},
	"POST /v1/join":                {id: "joinCluster", summary: "Trade an invitation for a node's certificate", body: api.JoinRequest{}, answer: api.Joined{}, security: []object{bearer}},
	"GET /v1/config":               {id: "getSettings", summary: "Read the cluster's settings", answer: api.Settings{}},
	"PATCH /v1/config":             {id: "changeSettings", summary: "Change settings, all or none", detail: forAdmins, body: api.Settings{}, answer: api.Settings{}},
	"GET /v1/backup":               {id: "getBackup", summary: "Take a backup", detail: forAdmins + " It holds the cluster's keys. A failure midway breaks the connection.", answer: "application/gzip"},
	"POST /v1/down":                {id: "stopNode", summary: "Stop this node and its tasks", detail: onSocket, answer: api.Empty{}, security: socketOnly},
	"POST /v1/recover":             {id: "recoverCluster", summary: "Carry on from this node's log once the majority is gone for good", detail: onSocket, answer: api.Empty{}, security: socketOnly},
	"GET /v1/openapi.json":         {id: "getOpenAPI", summary: "Read this document", answer: object{}},
}

// parameters has those of queries by name, and those of paths with the segment before them.
func parameters(states []string) map[string]object {
	text, jobID := object{"type": "string"}, object{"type": "integer", "format": "int64", "minimum": 0}
	described := func(schema object, description string) object {
		return object{"schema": schema, "description": description}
	}
	states = append(slices.DeleteFunc(slices.Clone(states), func(s string) bool { return s == string(api.Forgotten) }), api.Active, api.Ended)
	return map[string]object{
		"jobs/{id}":       described(jobID, "The job's id."),
		"containers/{id}": described(text, "The id of a grant, such as 42.7."),
		"tokens/{id}":     described(text, "The id under which it is listed."),
		"files/{name}":    described(text, "The node's name."),
		"nodes/{name}":    described(text, "The node's name."),

		"state":  described(object{"type": "string", "enum": states}, "Only jobs in this state, or group of states."),
		"user":   described(text, "Only this user's jobs."),
		"name":   described(text, "Only jobs of this name."),
		"limit":  described(object{"type": "integer", "minimum": 0}, fmt.Sprintf("The most jobs to answer. The default, and the bound, is %d.", api.MaxPage)),
		"before": described(jobID, "Only jobs with a lower id. The last id of a page gives the next."),
		"after":  described(jobID, "Only jobs with a higher id. The last id of a page gives the next."),
		"job":    described(jobID, "Only this job."),
		"tasks":  described(text, "One task or one range, such as 7 or 1-100. The default is all."),
		"wait":   described(text, "How long to wait for the job or the tasks to end, such as 30s, and at most a minute. In followed output, the longest time between `job` frames."),
		"follow": described(object{"type": "boolean", "default": false}, "Sends output as it is written, until the tasks have ended."),
		"from":   described(text, "Resumes a followed stream from the latest `next` of each `node`, as in 1:4096,2:77."),
	}
}

func (e *endpoint) describe(route string, schemas *schemaSet) object {
	known, params := parameters(schemas.enums["State"]), []object{}
	add := func(key, name, in string) {
		param := object{"name": name, "in": in, "required": in == "path"}
		maps.Copy(param, known[key])
		params = append(params, param)
	}
	segments := strings.Split(route, "/")
	for i, segment := range segments {
		if name := strings.Trim(segment, "{}"); name != segment {
			add(segments[i-1]+"/"+segment, name, "path")
		}
	}
	for name := range strings.FieldsSeq(e.query) {
		add(name, name, "query")
	}
	if !strings.HasPrefix(route, http.MethodGet) {
		params = append(params, object{"$ref": "#/components/parameters/IdempotencyKey"})
	}
	responses := object{"default": object{"$ref": "#/components/responses/Failure"}}
	if e.answer == nil {
		responses["101"] = object{"description": "The connection is upgraded."}
	} else {
		responses["200"] = object{"description": "Success.", "content": schemas.answer(e.answer)}
	}
	operation := object{"operationId": e.id, "summary": e.summary, "parameters": params, "responses": responses}
	if e.body != nil {
		operation["requestBody"] = schemas.requestBody(e.body)
	}
	if e.detail != "" {
		operation["description"] = e.detail
	}
	if e.security != nil {
		operation["security"] = e.security
	}
	return operation
}

func document(t *testing.T) object {
	schemas, paths := newSchemaSet(t), map[string]object{}
	for _, e := range endpoints {
		if e.answer != nil {
			schemas.answer(e.answer) // answers come first, since they get the plain names
		}
	}
	schemas.answer(api.LogFrame{})
	for route, e := range endpoints {
		method, path, _ := strings.Cut(route, " ")
		if paths[path] == nil {
			paths[path] = object{}
		}
		paths[path][strings.ToLower(method)] = e.describe(route, schemas)
	}
	var statuses []string
	for _, code := range schemas.enums["Code"] {
		statuses = append(statuses, fmt.Sprintf("`%s` %d", code, api.Status(model.Code(code))))
	}
	return object{
		"openapi": "3.1.0",
		"info": object{
			"title": "covey", "version": "1",
			"description": "Any node answers: over TLS on its port, with a certificate of the cluster's own authority, and on the Unix socket " +
				api.Socket("") + " in its data folder. A request with unknown fields is refused. Later releases may add fields to answers.",
		},
		"servers":  []object{{"url": "https://{node}", "variables": object{"node": object{"default": "localhost:" + api.DefaultPort}}}},
		"security": []object{bearer, {}},
		"paths":    paths,
		"components": object{
			"securitySchemes": object{"bearer": object{
				"type": "http", "scheme": "bearer",
				"description": "From `covey token create`, or a task's COVEY_TOKEN. Only the socket does without, and then acts as the caller's account.",
			}},
			"parameters": object{"IdempotencyKey": object{
				"name": api.RequestIDHeader, "in": "header", "schema": object{"type": "string"},
				"description": "A request that is sent again with the same key, to any node, acts once. One for a token or an invitation makes another.",
			}},
			"responses": object{"Failure": object{
				"description": "The status goes with the code: " + strings.Join(statuses, ", ") + ". After `unavailable` the outcome is unknown.",
				"content":     schemas.answer(api.Failure{}),
			}},
			"schemas": schemas.named,
		},
	}
}

func TestOpenAPIIsCurrent(t *testing.T) {
	generated, err := json.MarshalIndent(document(t), "", "  ")
	check(t, err)
	generated = append(bytes.ReplaceAll(generated, []byte("#/$defs/"), []byte("#/components/schemas/")), '\n')
	parsed, err := openapi3.NewLoader().LoadFromData(generated)
	check(t, err)
	check(t, parsed.Validate(t.Context()))
	if *update {
		check(t, os.WriteFile("openapi.json", generated, 0o644))
	} else if !bytes.Equal(generated, openAPIDocument) {
		t.Error("openapi.json is stale; run `go test ./node/server -update`")
	}
}

func TestOpenAPIHasTheRoutes(t *testing.T) {
	routes := new(Server).routes()
	for route := range routes {
		if _, found := endpoints[route]; !found {
			t.Errorf("%s has a handler, and is not in endpoints", route)
		}
	}
	for route := range endpoints {
		if routes[route] == nil {
			t.Errorf("%s is in endpoints, and has no handler", route)
		}
	}
}

// TestOpenAPIHasTheQueryParameters reads the handlers' source, since no request shows what else they would have taken.
func TestOpenAPIHasTheQueryParameters(t *testing.T) {
	functions, handlers := map[string][]ast.Node{}, map[string]ast.Node{}
	inspect(t, ".", func(node ast.Node) {
		switch node := node.(type) {
		case *ast.FuncDecl:
			functions[node.Name.Name] = append(functions[node.Name.Name], node.Body)
		case *ast.KeyValueExpr:
			handlers[literal(node.Key)] = node.Value
		}
	})
	for route := range new(Server).routes() {
		read, e := queryReads(handlers[route], functions), endpoints[route]
		for name := range read {
			if !slices.Contains(strings.Fields(e.query), name) {
				t.Errorf("%s reads the parameter %s, which endpoints lacks", route, name)
			}
		}
		for name := range strings.FieldsSeq(e.query) {
			if !read[name] {
				t.Errorf("%s does not read the parameter %s", route, name)
			}
		}
	}
}

// queryReads follows a handler's calls by name alone, so it errs towards finding too much.
func queryReads(handler ast.Node, functions map[string][]ast.Node) map[string]bool {
	read, followed := map[string]bool{}, map[string]bool{}
	var visit func(ast.Node) bool
	follow := func(name string) {
		if !followed[name] {
			followed[name] = true
			for _, body := range functions[name] {
				ast.Inspect(body, visit)
			}
		}
	}
	visit = func(node ast.Node) bool {
		if call, ok := node.(*ast.CallExpr); ok {
			name := lastName(call.Fun)
			if method, ok := call.Fun.(*ast.SelectorExpr); ok && slices.Contains([]string{"Get", "Has", "FormValue"}, name) && lastName(method.X) != "Header" {
				read[literal(call.Args[0])] = true
			}
			follow(name)
		}
		return true
	}
	follow(lastName(handler))
	ast.Inspect(handler, visit)
	delete(read, "")
	return read
}
