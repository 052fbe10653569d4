package main

import (
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/rpc"
	"os"
	"path/filepath"
	"time"
)

// Covey only starts and watches tasks. They get their work from the master, and hand in their output, over net/rpc.

// masterPatience is how long a task waits for a master that is being restarted.
const masterPatience = 5 * time.Minute

// contact is how tasks find the latest master. Only the job's owner can read it.
type contact struct{ Address, Secret string }

func contactPath(workDir string) string { return filepath.Join(workDir, "master") }

// Call is what a task says to the master. Folder is for Commit.
type Call struct{ Secret, Key, Folder string }

// Channel is the master's end.
type Channel struct {
	secret string
	tasks  map[string]*task
}

func serveTasks(host, workDir string, tasks map[string]*task) error {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return err
	}
	channel := &Channel{secret: rand.Text(), tasks: tasks}
	if err := rpc.Register(channel); err != nil {
		return err
	}
	go rpc.Accept(listener)
	text, err := json.Marshal(contact{listener.Addr().String(), channel.secret})
	return errors.Join(err, os.WriteFile(contactPath(workDir), text, 0o600))
}

// Work says what a task is to do.
func (c *Channel) Work(call Call, work *Work) error {
	if subtle.ConstantTimeCompare([]byte(call.Secret), []byte(c.secret)) != 1 || c.tasks[call.Key] == nil {
		return errors.New("that is no task of this job")
	}
	*work = c.tasks[call.Key].work
	return nil
}

// Commit makes a task's output count, whole and once.
func (c *Channel) Commit(call Call, work *Work) error {
	if err := c.Work(call, work); err != nil {
		return err
	}
	if _, err := os.Stat(work.Output); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Rename(call.Folder, work.Output)
}

func callMaster(workDir, method string, call Call) (work Work, err error) {
	for deadline := time.Now().Add(masterPatience); ; time.Sleep(100 * time.Millisecond) {
		err = callOnce(workDir, method, call, &work)
		if _, refused := errors.AsType[rpc.ServerError](err); err == nil || refused || time.Now().After(deadline) {
			return work, err
		}
	}
}

func callOnce(workDir, method string, call Call, work *Work) error {
	var master contact
	text, err := os.ReadFile(contactPath(workDir))
	if err := errors.Join(err, json.Unmarshal(text, &master)); err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", master.Address, 5*time.Second)
	if err != nil {
		return err
	}
	_ = conn.SetDeadline(time.Now().Add(10 * time.Second))
	client := rpc.NewClient(conn)
	defer client.Close()
	call.Secret = master.Secret
	return client.Call("Channel."+method, call, work)
}
