package client_test

import (
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/sched/model"
)

// vector is a case of testdata/wire, which the Python client passes too. Each file says how to read it.
type vector struct {
	Name, Call, Token string
	Arguments         struct {
		Job                    model.JobID
		Tasks, Container, Text string
		Follow                 bool
		Targets                []api.Target
		Submission             api.Submission
		Allocation             api.Allocation
		Launch                 api.Launch
		Finish                 api.Finish
	}
	Exchanges []exchange
	Result    any
	Error     *model.Error
}

type exchange struct {
	Request  request
	Response struct {
		Status int
		Body   json.RawMessage
		Stream []struct {
			Frame  any
			Text   string
			Base64 []byte
		}
		Cut bool
	}
}

type request struct {
	Method, Path string
	Query        map[string]string
	Body         map[string]any
}

func TestWireVectors(t *testing.T) {
	paths, _ := filepath.Glob("../../testdata/wire/*.json")
	if len(paths) == 0 {
		t.Fatal("there are no vectors")
	}
	for _, path := range paths {
		var file struct{ Cases []vector }
		text, err := os.ReadFile(path)
		check(t, err)
		check(t, json.Unmarshal(text, &file))
		for _, v := range file.Cases {
			t.Run(filepath.Base(path)+"/"+v.Name, v.run)
		}
	}
}

func (v *vector) run(t *testing.T) {
	c := client.Local(serveScript(t, v), v.Token)
	defer c.Close()
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	answer, err := v.call(ctx, c)
	if v.Error == nil {
		check(t, err)
	} else if codeOf(err) != v.Error.Code || !strings.Contains(err.Error(), v.Error.Message) {
		t.Errorf("the error is %q with the code %q; want %q with %q", err, codeOf(err), v.Error.Message, v.Error.Code)
	}
	var got any
	encoded, err := json.Marshal(answer)
	check(t, err)
	check(t, json.Unmarshal(encoded, &got))
	if v.Result != nil && !holds(got, v.Result) {
		t.Errorf("the answer is %v; want %v", got, v.Result)
	}
}

func (v *vector) call(ctx context.Context, c *client.Client) (any, error) {
	switch given := &v.Arguments; v.Call {
	case "submit":
		return c.Submit(ctx, &given.Submission)
	case "job":
		return c.Job(ctx, given.Job)
	case "wait":
		return c.Wait(ctx, given.Job, 0, nil)
	case "cancel":
		return c.Cancel(ctx, given.Targets...)
	case "logs":
		pieces := []map[string]any{}
		keep := func(frame *api.LogFrame, data []byte) error {
			pieces = append(pieces, map[string]any{"task": frame.Task, "attempt": frame.Attempt, "stream": frame.Stream, "data": slices.Clone(data)})
			return nil
		}
		_, err := c.Logs(ctx, api.Target{Job: given.Job, Tasks: given.Tasks}, client.LogOptions{Follow: given.Follow, Output: keep})
		return pieces, err
	case "allocate":
		return c.Allocate(ctx, given.Job, &given.Allocation)
	case "launch":
		return nil, c.Launch(ctx, given.Container, &given.Launch)
	case "finish":
		return nil, c.Finish(ctx, given.Job, given.Finish)
	case "heartbeat":
		return c.Heartbeat(ctx, given.Job)
	case "parse_token":
		token, err := api.ParseToken(given.Text)
		return map[string]any{
			"kind": token.Kind, "authority": hex.EncodeToString(token.Authority[:]), "secret": hex.EncodeToString(token.Secret[:]), "addresses": token.Addresses,
		}, err
	}
	return nil, fmt.Errorf("there is no call %q", v.Call)
}

func codeOf(err error) model.Code {
	if _, is := errors.AsType[*client.Unreachable](err); is {
		return "unreachable"
	}
	if errors.Is(err, client.ErrOutputMissing) {
		return "output_missing"
	}
	return model.CodeOf(err)
}

// holds reports whether got equals want, but for fields that want leaves out.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, wanted := range want {
			if value, present := fields[name]; !present || !holds(value, wanted) {
				return false
			}
		}
		return fields != nil
	case []any:
		items, isList := got.([]any)
		return isList && slices.EqualFunc(items, want, holds)
	}
	return got == want
}

// script plays the node's part of a vector.
type script struct {
	t      *testing.T
	vector *vector

	mu             sync.Mutex
	played         int
	idempotencyKey string
}

// serveScript returns the data folder of the scripted node.
func serveScript(t *testing.T, v *vector) string {
	dir, err := os.MkdirTemp("", "wire") // t.TempDir is too long for a socket
	check(t, err)
	listener, err := net.Listen("unix", api.Socket(dir))
	check(t, err)
	s := &script{t: t, vector: v}
	server := &http.Server{Handler: s}
	go server.Serve(listener) //nolint:errcheck // returns only at Close
	t.Cleanup(func() {
		check(t, errors.Join(server.Close(), os.RemoveAll(dir)))
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.played != len(v.Exchanges) {
			t.Errorf("%d requests came; want %d", s.played, len(v.Exchanges))
		}
	})
	return dir
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.played++; s.played > len(s.vector.Exchanges) {
		w.WriteHeader(http.StatusTeapot)
		return
	}
	expected := s.vector.Exchanges[s.played-1]
	s.checkRequest(r, expected.Request)
	response := expected.Response
	if response.Body != nil || response.Stream != nil {
		w.WriteHeader(cmp.Or(response.Status, http.StatusOK))
		_, _ = w.Write(response.Body)
		for _, part := range response.Stream {
			if part.Frame != nil {
				_ = json.NewEncoder(w).Encode(part.Frame)
			}
			_, _ = w.Write(append(part.Base64, part.Text...))
		}
		_ = http.NewResponseController(w).Flush()
	}
	if response.Cut {
		panic(http.ErrAbortHandler)
	}
}

func (s *script) checkRequest(r *http.Request, want request) {
	got := request{Method: r.Method, Path: r.URL.Path}
	if r.URL.RawQuery != "" {
		got.Query = map[string]string{}
		for name, values := range r.URL.Query() {
			got.Query[name] = strings.Join(values, "&")
		}
	}
	if err := json.NewDecoder(r.Body).Decode(&got.Body); err != nil && !errors.Is(err, io.EOF) {
		s.t.Error(err)
	}
	if len(got.Body) == 0 {
		got.Body = nil
	}
	if !reflect.DeepEqual(got, want) {
		s.t.Errorf("request %d is %+v; want %+v", s.played, got, want)
	}
	if header := r.Header.Get("Authorization"); header != "Bearer "+s.vector.Token && header+s.vector.Token != "" {
		s.t.Errorf("the authorization is %q; want the token %q", header, s.vector.Token)
	}
	if key := r.Header.Get(api.RequestIDHeader); r.Method == http.MethodPost {
		if s.idempotencyKey = cmp.Or(s.idempotencyKey, key); key == "" || key != s.idempotencyKey {
			s.t.Errorf("request %d has the key %q, and the first had %q", s.played, key, s.idempotencyKey)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
