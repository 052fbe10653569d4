//go:build linux

package master_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"testing"

	"github.com/covey-sched/covey/cmd/covey/testcluster"
	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/client/master"
)

func TestMain(m *testing.M) { os.Exit(testcluster.MainWithNode(m)) }

// A program outside the cluster runs a command in a container, and prints its output.
func ExampleRegister() {
	ctx := context.Background()
	c, err := client.FromEnvironment()
	if err != nil {
		log.Fatal(err)
	}
	m, err := master.Register(ctx, c, api.Submission{Name: "greeter"})
	if err != nil {
		log.Fatal(err)
	}
	m.Add(api.Ask{Key: "greet", Memory: new("64M")})
	for done := false; !done && err == nil; {
		var news api.News
		news, err = m.Next(ctx)
		for _, grant := range news.Granted {
			err = m.Launch(ctx, grant, api.Launch{Command: []string{"sh", "-c", "echo hello $WHO"}, Env: map[string]string{"WHO": "world"}})
		}
		for _, end := range news.Completed {
			done, err = true, m.Logs(ctx, end.ID, os.Stdout, os.Stderr)
		}
	}
	if err := m.Finish(ctx, err); err != nil {
		log.Fatal(err)
	}
	// Output: hello world
}

// A container never runs again, so a master retries by asking for one more.
func ExampleMaster_Add() {
	ctx := context.Background()
	m, err := master.Register(ctx, client.Local(client.FindDir(), ""), api.Submission{})
	if err != nil {
		log.Fatal(err)
	}
	m.Add(api.Ask{Key: "flaky", CPUs: new(0.5)})
	for try, done := 0, false; !done && err == nil; {
		var news api.News
		news, err = m.Next(ctx)
		for _, grant := range news.Granted {
			try++
			err = m.Launch(ctx, grant, api.Launch{Command: []string{"test", fmt.Sprint(try), "-eq", "3"}})
		}
		for _, end := range news.Completed {
			fmt.Println("try", try, "ended with", end.ExitCode)
			if done = end.ExitCode == 0; !done {
				m.Add(api.Ask{Key: end.Key})
			}
		}
	}
	if err := m.Finish(ctx, err); err != nil {
		log.Fatal(err)
	}
	// Output:
	// try 1 ended with 1
	// try 2 ended with 1
	// try 3 ended with 0
}
