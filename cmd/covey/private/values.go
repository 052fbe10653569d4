package private

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	mathrand "math/rand/v2"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/cmd/covey/private/recipe"
	"github.com/covey-sched/covey/sched/model"
)

// newKit makes the cluster's secrets, and works out the values that all nodes share.
func (p *plan) newKit(ctx context.Context, nodes int) (*kit, error) {
	values, err := nodeValues(p.Recipe.Ports)
	if err != nil {
		return nil, err
	}
	for _, port := range p.Recipe.Ports {
		values[recipe.FirstPrefix+port] = values[port]
	}
	var secret [32]byte
	_, _ = rand.Read(secret[:])
	maps.Copy(values, recipe.Values{
		"cluster": os.Getenv("COVEY_JOB"), "nodes": fmt.Sprint(nodes), "first": values["address"], "secret": hex.EncodeToString(secret[:]),
	})
	for _, parameter := range p.Recipe.Parameters {
		if values[parameter.Name], err = p.valueOf(ctx, parameter, values); err != nil {
			return nil, err
		}
	}
	k := &kit{Layers: []recipe.Settings{p.Recipe.Settings}, Values: values}
	k.Certificate, k.Key, err = newCredentials()
	return k, err
}

func (p *plan) valueOf(ctx context.Context, parameter recipe.Parameter, values recipe.Values) (string, error) {
	if given := p.Given[parameter.Name]; given != "" {
		return given, nil
	}
	if parameter.Default != nil {
		return values.Fill(*parameter.Default)
	}
	ctx, cancel := context.WithTimeout(ctx, commandPatience)
	defer cancel()
	var complaints bytes.Buffer
	command := (&site{values: values, env: os.Environ()}).shell(ctx, parameter.Find)
	command.Stderr = &complaints
	said, err := command.Output()
	found := strings.TrimSpace(string(said))
	if err != nil || found == "" {
		return "", fmt.Errorf("%w: none was found on %s%s", parameter.Missing(), values["node"], lastLines(complaints.Bytes()))
	}
	return found, recipe.CheckValue(parameter.Name, found)
}

// nodeValues describes this node, and finds it free ports.
func nodeValues(ports []string) (recipe.Values, error) {
	cpus, err := model.ParseMilli(os.Getenv("COVEY_CPUS"))
	memory, memoryErr := strconv.ParseInt(cmp.Or(os.Getenv("COVEY_MEMORY"), "0"), 10, 64)
	if err := cmp.Or(err, memoryErr); err != nil {
		return nil, fmt.Errorf("this runs only in the job of a private cluster: %w", err)
	}
	values := recipe.Values{
		"node": os.Getenv("COVEY_NODE"), "address": os.Getenv("COVEY_NODE_ADDR"),
		"cpus": fmt.Sprint(cpus.Ceil()), "memory_mb": fmt.Sprint(memory >> 20),
	}
	for _, name := range ports {
		listener, err := listenOnFreePort()
		if err != nil {
			return nil, err
		}
		defer listener.Close() // not sooner, so that all differ
		values[name] = fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
	}
	return values, nil
}

// listenOnFreePort keeps below the ports that the kernel hands out, one of
// which any outgoing connection could take before the service has bound it.
func listenOnFreePort() (listener net.Listener, err error) {
	const lowest, highest, tries = 20_000, 32_767, 100
	for range tries {
		if listener, err = net.Listen("tcp", fmt.Sprint(":", lowest+mathrand.IntN(highest-lowest))); err == nil {
			return listener, nil
		}
	}
	return nil, fmt.Errorf("no port is free: %w", err)
}
